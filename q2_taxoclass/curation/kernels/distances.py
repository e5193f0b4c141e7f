"""From a record's hits to its distances from its own clades and from others."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.reference.clades import Tree
from q2_taxoclass.reference.library import Owners
from q2_taxoclass.runtime.jit import filling_kernel, inner_kernel
from q2_taxoclass.search.hits import Hits


class NearestRecords(NamedTuple):
    """Each array has a row for each owner that was measured. A depth is a place in that owner's lineage.

    Distances are in edits per base, and are infinite where the search found nothing. A list of distances is ascending,
    has one for each record, and starts with a 0 for each of the owner's own records.
    """

    in_own_clade: np.ndarray  # [row, depth]: a list for the nearest records of the owner's clade at that depth
    in_other_clade: np.ndarray  # [row, depth]: the distance to the nearest record of another clade with a real name
    witnesses: np.ndarray  # [row, depth]: the owner of that record, or -1
    in_any_clade: np.ndarray  # [row]: a list for the nearest records, whatever their labels


@filling_kernel
def fill_nearest(
    nearest: NearestRecords,
    measured: np.ndarray,
    reads: np.ndarray,
    hits: Hits,
    distances: np.ndarray,
    owners: Owners,
    tree: Tree,
) -> None:
    """Fill in the row of each owner in `measured` from the hits of reads[row]. `distances` has one for each hit."""
    for row, owner in enumerate(measured):
        leaf = tree.leaves[owners.taxa[owner]]
        n_depths = tree.n_ancestors[leaf] + 1
        note_record(nearest, row, n_depths, 0.0, owners.copies[owner])

        read = reads[row]
        for hit in range(hits.offsets[read], hits.offsets[read + 1]):
            sequence = hits.table[hit].reference
            for other in range(owners.starts[sequence], owners.starts[sequence + 1]):
                if other == owner:
                    continue
                other_leaf = tree.leaves[owners.taxa[other]]
                n_shared = 0
                while n_shared < n_depths and tree.lineages[other_leaf, n_shared] == tree.lineages[leaf, n_shared]:
                    n_shared += 1
                note_record(nearest, row, n_shared, distances[hit], owners.copies[other])

                # A record with no real name below the shared clades may be of the same clade, and is no witness.
                if tree.n_named[other_leaf] <= n_shared:
                    continue
                for depth in range(n_shared, n_depths):
                    if distances[hit] < nearest.in_other_clade[row, depth]:
                        nearest.in_other_clade[row, depth] = distances[hit]
                        nearest.witnesses[row, depth] = other


@inner_kernel
def note_record(nearest: NearestRecords, row: int, n_shared: int, distance: float, n_copies: int) -> None:
    """Add a record to the row's lists. It is in the first `n_shared` clades of the row's lineage."""
    insert(nearest.in_any_clade[row], distance, n_copies)
    for depth in range(n_shared):
        insert(nearest.in_own_clade[row, depth], distance, n_copies)


@inner_kernel
def insert(ascending: np.ndarray, value: float, n_times: int) -> None:
    """Insert a value so many times, and drop as many of the greatest."""
    if value >= ascending[-1]:
        return
    for _ in range(min(n_times, len(ascending))):
        place = len(ascending) - 1
        while place > 0 and ascending[place - 1] > value:
            ascending[place] = ascending[place - 1]
            place -= 1
        ascending[place] = value
