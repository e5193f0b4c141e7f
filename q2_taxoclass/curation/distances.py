"""How near the records of a reference are to their own clades, and to others."""

from typing import TYPE_CHECKING

import numpy as np

from q2_taxoclass.core.sequences import rows_of
from q2_taxoclass.reference.library import Library
from q2_taxoclass.search.hits import Hits

if TYPE_CHECKING:
    from q2_taxoclass.curation.kernels.distances import NearestRecords

# So many records may share one wrong label, or one wrong gene. More are taken to vouch for each other.
MAX_CLUSTER = 6
# In edits per base. Random sequences seldom align more closely, so all greater distances count alike.
CHANCE_DISTANCE = 0.35
MIN_OVERLAP = 0.5  # of the shorter of two sequences. A shorter overlap is often only a conserved flank.
# Every distance is padded with one edit and with 0.3% of its length. So a short exact match counts for less than a long
# one, and the ratio of two distances is finite.
PADDING_EDITS = 1
PADDING_DISTANCE = 0.003


def measure_nearest(
    library: Library, hits: Hits, owners: np.ndarray, reads: np.ndarray | None = None
) -> "NearestRecords":
    """Return a row for each owner, from the hits of its sequence. `reads` says which read that is, if not the row's."""
    from q2_taxoclass.curation.kernels.distances import NearestRecords, fill_nearest

    n_rows = len(owners)
    n_depths = library.tree.lineages.shape[1]
    n_listed = MAX_CLUSTER + 1  # a cluster, and the first record beyond it
    nearest = NearestRecords(
        in_own_clade=np.full((n_rows, n_depths, n_listed), np.inf, np.float32),
        in_other_clade=np.full((n_rows, n_depths), np.inf, np.float32),
        witnesses=np.full((n_rows, n_depths), -1, np.int32),
        in_any_clade=np.full((n_rows, n_listed), np.inf, np.float32),
    )
    reads = np.arange(n_rows) if reads is None else reads
    fill_nearest(nearest, owners, reads, hits, hit_distances(library, hits), library.owners, library.tree)
    return nearest


def hit_distances(library: Library, hits: Hits) -> np.ndarray:
    """Return the padded distance of each hit, which is infinite if the two sequences overlap too little."""
    table = hits.table
    offsets = library.index.offsets
    n_compared = (table["read_end"] - table["read_start"]).clip(min=1)
    distances = (table["distance"] + table["n_unknown"] + PADDING_EDITS) / n_compared + PADDING_DISTANCE

    reference_lengths = offsets[table["reference"] + 1] - offsets[table["reference"]]
    read_lengths = aligned_lengths(hits)[rows_of(hits.offsets)]
    overlaps_enough = n_compared >= MIN_OVERLAP * np.minimum(reference_lengths, read_lengths)
    return np.where(overlaps_enough, distances, np.inf).astype(np.float32)


def aligned_lengths(hits: Hits) -> np.ndarray:
    """Return the length of the stretch of each read that was aligned."""
    return np.diff(hits.stretches).ravel()


def owner_lengths(library: Library) -> np.ndarray:
    """Return the length of each owner's sequence."""
    return np.diff(library.index.offsets).repeat(np.diff(library.owners.starts))


def without_padding(distances: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return distances between sequences of about these lengths as a user would measure them."""
    return (distances - PADDING_DISTANCE - PADDING_EDITS / lengths).clip(min=0)
