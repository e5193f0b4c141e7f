"""Feature tables: from counts of features to counts of taxa, and from those to class weights."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from q2_taxoclass.core.scoring import Batch, Scoring
from q2_taxoclass.core.sequences import MIN_BASES, encode, has_ids, records
from q2_taxoclass.evaluation.settings import WeightSettings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Samples:
    """``counts[i, j]`` is the number of reads of ``features[j]`` in sample ``ids[i]``."""

    ids: list[str]
    features: list[Any]
    counts: sparse.csr_array

    @classmethod
    def of(cls, table: Any) -> "Samples":
        """Take a biom.Table, or a DataFrame with a row for each sample. Features without reads are left out."""
        if isinstance(table, pd.DataFrame):
            ids, features, counts = table.index, table.columns, sparse.csr_array(table.to_numpy(float))
        else:
            ids, features, counts = table.ids(), table.ids("observation"), sparse.csr_array(table.matrix_data.T)
        if not (np.isfinite(counts.data) & (counts.data >= 0)).all():
            raise ValueError("The feature table has a count that is negative or missing. Use raw read counts.")
        used = np.flatnonzero(counts.sum(axis=0))
        if not len(used):
            raise ValueError("The feature table has no reads. Check that filtering has not emptied it.")
        return cls(list(map(str, ids)), features[used].tolist(), counts[:, used])


def sum_columns(counts: sparse.csr_array, groups: np.ndarray, n_groups: int) -> sparse.csr_array:
    """Add each column to the column of its group. Group -1 is dropped."""
    kept = np.flatnonzero(groups >= 0)
    return counts @ sparse.csr_array((np.ones(len(kept)), (kept, groups[kept])), (len(groups), n_groups))


def feature_sequences(features: Sequence[Any], sample_reads: Any) -> list[bytes]:
    """Return each feature's sequence: from `sample_reads` if they are given, and otherwise its own ID."""
    if sample_reads is None:
        return [_as_sequence(feature) for feature in features]
    if not has_ids(sample_reads):
        raise TypeError("sample_reads must map feature IDs to sequences, as a dict or read_sequences() does.")
    wanted = set(features)
    known = {name: codes for name, codes in records(sample_reads) if name in wanted}
    if missing := [feature for feature in features if feature not in known]:
        raise ValueError(
            f"{len(missing):,} of {len(features):,} features of the table are not in sample_reads (first: "
            f"{missing[0]!r:.60}). Use the representative sequences that were made with this table."
        )
    return [known[feature] for feature in features]


def _as_sequence(feature: Any) -> bytes:
    try:
        if len(codes := encode(feature)) >= MIN_BASES:
            return codes
    except ValueError:
        pass
    raise ValueError(
        f"The feature ID {feature!r:.60} is not a sequence. Give the table's representative sequences as sample_reads."
    )


def most_probable_taxa(scoring: Scoring, reads: list[bytes], n_jobs: int | str) -> np.ndarray:
    """Return each read's single most probable taxon, or -1 if it is Unassigned."""

    def best(batch: Batch) -> np.ndarray:
        return batch.posterior.best(scoring.taxonomy)

    return np.concatenate(list(scoring.map(best, reads, n_jobs)))


def taxon_counts(samples: Samples, taxa: np.ndarray, n_taxa: int) -> sparse.csr_array:
    """Sum the counts by the taxon of each feature, and say how many reads have none."""
    counts = sum_columns(samples.counts, taxa, n_taxa)
    lost = 1 - counts.sum() / samples.counts.sum()
    if (taxa < 0).any():
        problem = f"{(taxa < 0).sum():,} of {len(taxa):,} features, with {lost:.2%} of the reads, get no taxon"
        example = f"(first: {samples.features[taxa.argmin()]!r:.60})"
        if lost > 0.5:
            raise ValueError(f"{problem} {example}. Check that the samples and the reference are of the same region.")
        logger.warning(f"{problem} and are left out {example}.")
    return counts


def class_weights(counts: sparse.csr_array, settings: WeightSettings) -> np.ndarray:
    """Return (1 - u) n_t / N + u / T, for the reads n_t of each of T taxa pooled over samples."""
    depths = counts.sum(axis=1)
    scale = np.divide(1, depths, out=np.zeros(len(depths)), where=depths > 0) if settings.normalise else depths > 0
    pooled = counts.T @ scale.astype(float)
    return (1 - settings.unobserved_weight) * pooled / pooled.sum() + settings.unobserved_weight / len(pooled)


def habitat_weights(samples: Samples, scoring: Scoring, sample_reads: Any, settings: WeightSettings) -> pd.Series:
    taxa = most_probable_taxa(scoring, feature_sequences(samples.features, sample_reads), settings.n_jobs)
    weights = class_weights(taxon_counts(samples, taxa, len(scoring.taxonomy)), settings)
    return pd.Series(weights, pd.Index(scoring.taxonomy.taxa, name="Taxon"), name="Weight")
