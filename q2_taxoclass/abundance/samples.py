"""Feature tables, and the step from counts of features to counts of taxa."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from q2_taxoclass.core.sequences import MIN_BASES, encode, has_ids, offsets_of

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
            ids = table.index
            features = table.columns
            counts = sparse.csr_array(table.to_numpy(float))
        else:
            ids = table.ids()
            features = table.ids("observation")
            counts = sparse.csr_array(table.matrix_data.T)
        if not (np.isfinite(counts.data) & (counts.data >= 0)).all():
            raise ValueError("The feature table has a count that is negative or missing. Use raw read counts.")
        used = np.flatnonzero(counts.sum(axis=0))
        if not len(used):
            raise ValueError("The feature table has no reads. Check that filtering has not emptied it.")
        return cls(list(map(str, ids)), features[used].tolist(), counts[:, used])


def membership(groups: np.ndarray, n_groups: int) -> sparse.csr_array:
    """Return a matrix with a 1 in column groups[i] of row i, unless that is -1."""
    kept = groups[groups >= 0]
    return sparse.csr_array((np.ones(len(kept)), kept, offsets_of(groups >= 0)), (len(groups), n_groups))


def sum_columns(counts: sparse.csr_array, groups: np.ndarray, n_groups: int) -> sparse.csr_array:
    """Add each column to the column of its group. Group -1 is dropped."""
    return counts @ membership(groups, n_groups)


def feature_sequences(features: Sequence[Any], sample_reads: Any) -> list[Any]:
    """Return each feature's sequence: from `sample_reads` if they are given, and otherwise its own ID."""
    if sample_reads is None:
        return [_as_sequence(feature) for feature in features]
    if not has_ids(sample_reads):
        raise TypeError("sample_reads must map feature IDs to sequences, as a dict or read_sequences() does.")
    wanted = set(features)
    known = {name: read for name, read in sample_reads.items() if name in wanted}
    if missing := [feature for feature in features if feature not in known]:
        raise ValueError(
            f"{len(missing):,} of {len(features):,} features of the table are not in sample_reads (first: "
            f"{missing[0]!r:.60}). Use the representative sequences that were made with this table."
        )
    return [known[feature] for feature in features]


def _as_sequence(feature: Any) -> Any:
    try:
        if len(encode(feature)) >= MIN_BASES:
            return feature
    except ValueError:
        pass
    raise ValueError(
        f"The feature ID {feature!r:.60} is not a sequence. Give the table's representative sequences as sample_reads."
    )


def taxon_counts(samples: Samples, taxa: sparse.csr_array, max_lost: float, advice: str = "") -> sparse.csr_array:
    """Return samples x taxa, given each feature's share in each taxon. Refuse if too many reads have none."""
    is_lost = np.diff(taxa.indptr) == 0
    if is_lost.any():
        reads = np.where(is_lost, samples.counts.sum(axis=0), 0)
        lost = reads.sum() / samples.counts.sum()
        problem = f"{is_lost.sum():,} of {len(is_lost):,} features, with {lost:.2%} of the reads, get no taxon"
        example = f"(commonest: {samples.features[reads.argmax()]!r:.60})"
        if lost > max_lost or is_lost.all():
            check = "Check that the samples and the reference are of the same region."
            raise ValueError(f"{problem} {example}. {check} {advice}".strip())
        logger.warning(f"{problem} and are left out {example}.")
    return samples.counts @ taxa
