"""How near the records of a reference are to their own clades, and to others."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.sequences import rows_of
from q2_taxoclass.reference.library import Library
from q2_taxoclass.search.hits import Hits

MAX_GROUP = 6  # records that may share one wrong label, or one wrong gene. More are taken to vouch for each other.
UNRELATED = 0.35  # edits per base. The best of many chance alignments is seldom nearer.
MIN_OVERLAP = 0.5  # of the shorter of two sequences. Less than that is often a conserved flank.
# Each distance gets these edits, and these edits per base, so that a short exact match counts for less than a long one.
SPARE_EDITS, SPARE_DISTANCE = 1, 0.003


class Neighbours(NamedTuple):
    """Row i is of the owner owners[i]. Distances are edits per base, or infinite where the search found nothing."""

    owners: np.ndarray
    own: np.ndarray  # [i, depth]: to the nearest records of its own clade at that depth, ascending, with itself at 0
    other: np.ndarray  # [i, depth]: to the nearest record of another named clade
    witnesses: np.ndarray  # [i, depth]: the owner of that record
    any: np.ndarray  # [i]: to the nearest records of any clade

    @classmethod
    def measure(cls, library: Library, hits: Hits, reads: np.ndarray, owners: np.ndarray) -> "Neighbours":
        """Measure each of the owners by the hits of one of the reads."""
        from q2_taxoclass.curation.kernels.neighbours import measure_neighbours

        shape = len(owners), library.tree.lineages.shape[1]
        own, other, nearest = (
            np.full(one, np.inf, np.float32) for one in ((*shape, MAX_GROUP + 1), shape, (len(owners), MAX_GROUP + 1))
        )
        found = cls(owners, own, other, np.full(shape, -1, np.int32), nearest)
        measure_neighbours(hits, _distances(library, hits), reads, library.owners, library.tree, found)
        return found


def _distances(library: Library, hits: Hits) -> np.ndarray:
    table, offsets = hits.table, library.index.offsets
    compared = (table["read_end"] - table["read_start"]).clip(min=1)
    lengths = offsets[table["reference"] + 1] - offsets[table["reference"]]
    shorter = np.minimum(lengths, np.diff(hits.stretches).ravel()[rows_of(hits.offsets)])
    distances = (table["distance"] + table["n_unknown"] + SPARE_EDITS) / compared + SPARE_DISTANCE
    return np.where(compared >= MIN_OVERLAP * shorter, distances, np.inf).astype(np.float32)


def as_measured(distances: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Take the spare edits off distances between sequences of about these lengths, to show them."""
    return (distances - SPARE_DISTANCE - SPARE_EDITS / lengths).clip(min=0)
