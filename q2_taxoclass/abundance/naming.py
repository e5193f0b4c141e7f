"""Naming the groups of a sample's reads: those of one template, or else those of one taxon."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from q2_taxoclass.abundance.evidence import Entries, Evidence
from q2_taxoclass.abundance.mixture import LEAST_READS, Mixture
from q2_taxoclass.abundance.settings import AbundanceSettings
from q2_taxoclass.abundance.templates import MIN_EDITS, VARIATION, Templates, noise_per_gap
from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.sequences import Sequences, rows_of
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.pipeline.scoring import Scoring

SPECIES_DIVERGENCE = 0.015  # Whole 16S genes of one species differ by less.
TIED_WEIGHT = 0.1  # of a read that is equally near to several taxa, in naming its group. It says little about which.
LIKELY = 0.5  # times a group's best entry. Tied taxa are well above that.


class Groups(NamedTuple):
    """The templates come first."""

    labels: np.ndarray
    sizes: np.ndarray  # the expected reads of each
    shares: sparse.csr_array  # of each row of the evidence in each group, for the reads without a template


def name_groups(
    evidence: Evidence,
    mixture: Mixture,
    templates: Templates,
    copies: np.ndarray,
    scoring: Scoring,
    settings: AbundanceSettings,
) -> Groups:
    """`copies` has the number of each distinct read, and 0 for junk and chimeras."""
    taxonomy, n_templates, is_matched = scoring.taxonomy, len(templates.sequences), templates.of_reads >= 0
    shares, sizes, posterior = _by_taxon(evidence, mixture, copies * ~is_matched, taxonomy)
    if n_templates:
        own = _of_templates(templates.sequences, scoring, mixture.error_rate)
        posterior = Posterior(*Entries.join([Entries(*one[:3]) for one in (own, posterior)]))
        sizes = np.append(np.bincount(templates.of_reads[is_matched], copies[is_matched], n_templates), sizes)
    labels, is_joined = _labels(posterior, scoring, settings)
    if is_joined.any():
        averaging = _overlapping(posterior, is_joined, sizes, len(taxonomy))
        merged = sparse.coo_array(averaging @ sparse.csr_array((posterior.mass, posterior.nodes, posterior.offsets)))
        averages = Posterior.from_entries(len(labels), merged.row, merged.col, merged.data)
        labels = np.where(is_joined, _labels(averages, scoring, settings)[0], labels)
    return Groups(labels, sizes, shares._replace(columns=shares.columns + n_templates).as_matrix(len(labels)))


def _of_templates(sequences: Sequences, scoring: Scoring, error_rate: float) -> Posterior:
    """The consensus of a genome's different genes is none of them, so within their variation it is no new species."""
    batch = scoring.score(sequences)
    assert batch.alignments
    assert batch.alignments.distances
    posterior, is_long = batch.posterior, VARIATION * sequences.lengths >= MIN_EDITS
    *_, divergences, gap_rates = batch.alignments.distances()
    is_known = is_long & (divergences - noise_per_gap(error_rate) * gap_rates <= VARIATION)
    entries = sparse.csr_array((posterior.mass, posterior.nodes, posterior.offsets))
    mass = _without_new_species(entries, is_known[posterior.reads], scoring.taxonomy)
    return posterior._replace(mass=mass + np.finfo(float).tiny)


def _by_taxon(
    evidence: Evidence, mixture: Mixture, copies: np.ndarray, taxonomy: Taxonomy
) -> tuple[Entries, np.ndarray, Posterior]:
    """Return each row's share in each group, and each group's reads and mean posterior.

    The reads of one taxon form a group, except that those which look like a new relative of it form their own.
    """
    reads, n_rows, n_depths = evidence.reads, len(evidence.known_depths), taxonomy.n_ranks + 1
    keys = mixture.shares.columns * np.int32(n_depths) + evidence.known_depths.repeat(np.diff(mixture.shares.offsets))
    is_used = np.zeros(len(taxonomy) * n_depths, bool)
    is_used[keys] = True
    shares, taxa = (
        mixture.shares._replace(columns=(np.cumsum(is_used, dtype=np.int32) - 1)[keys]),
        np.flatnonzero(is_used) // n_depths,
    )
    del keys
    of_groups, used = shares.as_matrix(len(taxa)).T, copies > 0
    row_sizes, *moments = (
        np.bincount(reads.rows[used], copies[used] * reads.divergences[used].astype(float) ** power, n_rows)
        for power in range(3)
    )
    sizes, weights = of_groups @ row_sizes, row_sizes * np.where(mixture.is_tied, TIED_WEIGHT, 1) + 1e-9
    posteriors = evidence.posteriors.as_matrix(len(taxonomy.lineages))
    posteriors.data *= weights.astype(np.float32).repeat(np.diff(posteriors.indptr))
    pooled = of_groups.tocsr() @ posteriors
    pooled.sort_indices()

    is_known, is_new = _judge_divergence(sizes, of_groups @ moments[0], of_groups @ moments[1], mixture.error_rate)
    groups, genus_depths = (
        rows_of(pooled.indptr),
        np.append(taxonomy.depths, 0)[taxonomy.ancestors(Rank.SUBGENUS)[taxa]],
    )
    mass = _without_new_species(pooled, is_known[groups], taxonomy)
    posterior = Posterior.from_entries(len(taxa), groups, pooled.indices, mass + np.finfo(float).tiny)
    return shares, sizes, posterior.limited(np.where(is_new, genus_depths, -1), taxonomy)


def _labels(posterior: Posterior, scoring: Scoring, settings: AbundanceSettings) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's label, and whether that joins several taxa."""
    calls = posterior.support(scoring.taxonomy, "bottom-up").cut(settings.confidence)[0]
    joining = settings.confidence if settings.ties == "join" else None
    joined = scoring.explainer.explain(posterior, calls, joining).joined
    return np.where(joined == "", scoring.taxonomy.labels[calls], joined), joined != ""


def _overlapping(posterior: Posterior, is_joined: np.ndarray, sizes: np.ndarray, n_taxa: int) -> sparse.csr_array:
    """Return a matrix that averages each joined group with those that share a likely taxon with it.

    Noisy reads of one organism form several groups, whose lists of species would differ a little.
    """
    from scipy.sparse.csgraph import connected_components

    reads, nodes, mass = posterior.reads, posterior.nodes, posterior.mass
    is_likely = is_joined[reads] & (nodes < n_taxa) & (mass >= LIKELY * posterior.heaviest[reads])
    likely = sparse.csr_array((mass[is_likely], (reads[is_likely], nodes[is_likely])), (len(sizes), n_taxa))
    components = connected_components(likely @ likely.T)[1]
    members = sparse.csr_array((np.ones(len(sizes)), (components, np.arange(len(sizes)))))
    return (members.T @ (members * (sizes + LEAST_READS))).tocsr()


def _without_new_species(pooled: sparse.csr_array, is_known: np.ndarray, taxonomy: Taxonomy) -> np.ndarray:
    """Return the entries' mass after a new species' share has gone to the known ones of its genus, where `is_known`."""
    above_species, nodes = taxonomy.ancestors(Rank.SUBGENUS), pooled.indices
    is_new = is_known & (nodes >= len(taxonomy)) & np.isin(nodes, above_species[taxonomy.ranks == Rank.SPECIES])
    keys = rows_of(pooled.indptr) * (len(above_species) + 1) + above_species[nodes]
    genera = np.unique(keys, return_inverse=True)[1]
    total, known = (np.bincount(genera, mass)[genera] for mass in (pooled.data, pooled.data * ~is_new))
    return np.divide(pooled.data * ~is_new * total, known, out=pooled.data.astype(float), where=known > 0)


def _judge_divergence(
    sizes: np.ndarray, sums: np.ndarray, squares: np.ndarray, error_rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the groups whose distance from their references is explained by errors, and those for which it is not.

    No single noisy read shows that. Accurate reads do, so that their groups get neither mark.
    """
    sizes = sizes + 1e-9
    means = sums / sizes
    spread = max(np.sqrt(max((squares - sums * means).sum(), 0) / sizes.sum()), error_rate / 10)
    surplus, doubt, is_noisy = means - error_rate, 2 * spread / np.sqrt(sizes), error_rate > SPECIES_DIVERGENCE
    return is_noisy & (surplus + doubt < SPECIES_DIVERGENCE), is_noisy & (surplus - doubt > SPECIES_DIVERGENCE)
