"""Class weights from the samples of a habitat: which taxa have clear matches, and how much is new to the reference."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from q2_taxoclass.abundance.estimate import estimate_samples
from q2_taxoclass.abundance.samples import Samples, feature_sequences, membership, taxon_counts
from q2_taxoclass.abundance.settings import PoolingSettings, WeightSettings
from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.core.calls import Reason
from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.prior import sum_within, weights_of_new_taxa
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.pipeline.decision import call_posteriors
from q2_taxoclass.pipeline.scoring import Batch, Scoring
from q2_taxoclass.pipeline.settings import DEFAULT_CONFIDENCE, ClassifySettings

MIN_RIVAL = 0.1  # times the best taxon's probability, as for the candidates of a call
NO_TAXON = "the reads that get no row"  # They become one feature without a sequence, which max_unassigned then counts.


class Features(NamedTuple):
    """What each feature is by itself. A row is a feature, and a column a taxon or a node of the taxonomy."""

    taxa: sparse.csr_array  # its share in each taxon that it may be, if it is of a known one
    new_in: sparse.csr_array  # and otherwise a 1 for the clade in which it is new
    ties: sparse.csr_array  # the taxa that it cannot tell apart
    elsewhere: sparse.csr_array  # One column, with a 1 if it is of the marker and of no clade, as an organelle may be


def generate_class_weights(
    samples: Any, classifier: Classifier, sample_reads: Any = None, **settings: Any
) -> pd.Series:
    """Return a weight for each taxon of a classifier, from the reads of your own samples.

    Taxa that some read cannot tell apart get equal weights, so the weights leave that tie open. With neighbors, a row
    that ends in 'unclassified' has the weight of the members of its clade that the reference lacks.

    Parameters
    ----------
    samples : biom.Table, or pandas.DataFrame with a row for each sample; or raw reads, as for `estimate_abundance`
    classifier : a fitted classifier. Any weights of its own are not used.
    sample_reads : mapping of feature IDs to sequences, optional
        Not needed if the feature IDs are the sequences.
    **settings
        `unobserved_weight`, `normalise`, `new_taxa`, `max_unassigned` and `n_jobs`.
    """
    checked = WeightSettings(**settings).checked()
    classifier = classifier.without_prior()
    scoring = classifier.scoring()
    taxonomy = scoring.taxonomy
    if isinstance(samples, Mapping):
        if sample_reads is not None:
            raise ValueError("sample_reads belong to a feature table, and the samples are raw reads. Leave them out.")
        samples, sample_reads = _features_of_raw_reads(samples, classifier, checked)
    table = Samples.of(samples)
    reads = feature_sequences(table.features, sample_reads)
    parts = scoring.map(partial(_describe, scoring=scoring, new_taxa=checked.new_taxa), reads, checked.n_jobs)
    features = Features(*(sparse.csr_array(sparse.vstack(rows)) for rows in zip(*parts, strict=True)))

    shares = sparse.csr_array(sparse.hstack([features.taxa, features.new_in, features.elsewhere]))
    advice = "If they are off target, as host DNA is, raise max_unassigned."
    pooled = _pooled_shares(taxon_counts(table, shares, checked.max_unassigned, advice), checked.normalise)
    known, new = np.split(pooled[:-1], [len(taxonomy)])
    if not known.any():
        raise ValueError("No feature is of a taxon that the reference has, so there is nothing to give a weight to.")
    known = _levelled(known, features.ties)
    if checked.new_taxa and scoring.scorer.weighs_new_taxa:
        new = np.maximum(new, _least_new(new, known, features.ties, taxonomy))
    total = known.sum() + new.sum()
    known_shares = _with_unobserved(known / total, checked)
    new_shares = (1 - checked.unobserved_weight) * new / total
    return _as_table(known_shares, new_shares, taxonomy)


def _features_of_raw_reads(
    samples: Mapping[Any, Any], classifier: Classifier, settings: WeightSettings
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return a feature table and its sequences: the consensus of each row of each sample's abundances."""
    counts = {}
    sequences: dict[str, str] = {}
    for sample in estimate_samples(samples, classifier, consensus=True, n_jobs=settings.n_jobs).samples:
        if sample.is_negative_control:
            continue
        rows = {f"{sample.name}: {row.label}": row for row in sample.rows if row.sequence}
        counts[sample.name] = {feature: row.n_reads for feature, row in rows.items()}
        sequences |= {feature: str(row.sequence) for feature, row in rows.items()}
        n_in_rows = sum(row.n_reads for row in sample.rows)
        counts[sample.name][NO_TAXON] = sample.n_reads - sample.n_chimeras - n_in_rows
    if not sequences:
        raise ValueError("No read of the samples gets a taxon. Check that they are of the reference's marker.")
    return pd.DataFrame.from_dict(counts, orient="index").fillna(0), sequences | {NO_TAXON: ""}


def _describe(batch: Batch, scoring: Scoring, new_taxa: bool) -> Features:
    """Without `new_taxa`, a feature that is new counts for its nearest taxa."""
    taxonomy = scoring.taxonomy
    posterior = batch.posterior
    calls = call_posteriors(posterior, scoring, ClassifySettings())
    n_features = len(calls.clades)
    is_taxon = posterior.nodes < len(taxonomy)
    known_mass = np.bincount(posterior.reads[is_taxon], posterior.mass[is_taxon], n_features)
    is_new = (known_mass < 0.5) & new_taxa & scoring.scorer.weighs_new_taxa

    rivals = _rivals(posterior.among_taxa(taxonomy), len(taxonomy))
    is_open = ~is_new | (calls.reasons == Reason.TIE)
    new_in = membership(np.where(is_new, calls.clades, -1), len(taxonomy.parents))
    is_elsewhere = (batch.outgroups > 0) | (is_new & (calls.clades < 0) & (known_mass > 0))
    elsewhere = membership(np.where(is_elsewhere, 0, -1), 1)
    return Features(_rows_where(~is_new, rivals), new_in, _rows_where(is_open, rivals), elsewhere)


def _rivals(among_taxa: Posterior, n_taxa: int) -> sparse.csr_array:
    """Return each feature's best taxon if that is clear, and else its shares in all that come near to it."""
    reads = among_taxa.reads
    best_mass = among_taxa.heaviest[reads]
    least_mass = np.where(best_mass >= DEFAULT_CONFIDENCE, best_mass, MIN_RIVAL * best_mass)
    is_kept = among_taxa.mass >= least_mass
    n_features = len(among_taxa.offsets) - 1
    kept = Posterior.from_entries(n_features, reads[is_kept], among_taxa.nodes[is_kept], among_taxa.mass[is_kept])
    return sparse.csr_array((kept.mass, kept.nodes, kept.offsets), (n_features, n_taxa))


def _rows_where(is_kept: np.ndarray, matrix: sparse.csr_array) -> sparse.csr_array:
    """Return the matrix with its other rows empty."""
    return membership(np.where(is_kept, np.arange(len(is_kept)), -1), len(is_kept)) @ matrix


def _levelled(weights: np.ndarray, ties: sparse.csr_array) -> np.ndarray:
    """Give the taxa that are linked by ties their mean weight. The reads that tie say nothing of which it is."""
    n_features = ties.shape[0]
    features_and_taxa = sparse.bmat([[sparse.csr_array((n_features, n_features)), ties], [ties.T, None]])
    groups = connected_components(features_and_taxa, directed=False)[1][n_features:]
    return np.bincount(groups, weights)[groups] / np.bincount(groups)[groups]


def _least_new(new: np.ndarray, known: np.ndarray, ties: sparse.csr_array, taxonomy: Taxonomy) -> np.ndarray:
    """Return the least weight of each genus's new species, so that no feature vouches for itself.

    Every genus gets the odds of a new species that the whole study has. One that has a tie gets even odds, at which
    the weights make none of its species likelier than a new one.
    """
    is_in_tie = _rows_where(np.diff(ties.indptr) > 1, ties).sum(axis=0) > 0
    has_tie = sum_within(is_in_tie.astype(float), taxonomy) > 0
    study_odds = new.sum() / known.sum()
    odds = np.where(has_tie, max(study_odds, 1), study_odds)
    is_genus = (taxonomy.ranks == Rank.GENUS) & taxonomy.has_children
    return np.where(is_genus, odds * sum_within(known, taxonomy), 0)


def _as_table(known: np.ndarray, new: np.ndarray, taxonomy: Taxonomy) -> pd.Series:
    weights: dict[str, float] = {}
    for taxon, weight in zip(taxonomy.taxa, known.tolist(), strict=True):
        # q2-feature-classifier needs a weight for each of the reference's labels, also where we have merged some.
        spellings = taxonomy.spellings(taxon)
        weights |= dict.fromkeys(spellings, weight / len(spellings))
    for label, weight in weights_of_new_taxa(new, taxonomy).items():
        weights[label] = weights.get(label, 0) + weight
    return pd.Series(weights, name="Weight").rename_axis("Taxon")


def pool_counts(counts: sparse.csr_array, settings: PoolingSettings) -> np.ndarray:
    """Return (1 - u) n_t / N + u / T, for the reads n_t of each of T taxa pooled over samples."""
    return _with_unobserved(_pooled_shares(counts, settings.normalise), settings)


def _pooled_shares(counts: sparse.csr_array, normalise: bool) -> np.ndarray:
    depths = counts.sum(axis=1)
    scales = np.ones(len(depths))
    if normalise:
        np.divide(1, depths, out=scales, where=depths > 0)
    pooled = counts.T @ scales
    return pooled / pooled.sum()


def _with_unobserved(shares: np.ndarray, settings: PoolingSettings) -> np.ndarray:
    return (1 - settings.unobserved_weight) * shares + settings.unobserved_weight / len(shares)
