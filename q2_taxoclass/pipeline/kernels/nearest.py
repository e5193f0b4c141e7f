"""Choosing the reference that the result table shows for a read."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.reference.library import Owners
from q2_taxoclass.runtime.jit import filling_kernel, inner_kernel
from q2_taxoclass.search.hits import Hits


class Nearest(NamedTuple):
    """For each read, a row of the hits' table and one of the owners of that hit's sequence; or -1 and -1."""

    hits: np.ndarray
    owners: np.ndarray


@filling_kernel
def find_nearest(
    hits: Hits,
    costs: np.ndarray,
    owners: Owners,
    lineages: np.ndarray,
    best: np.ndarray,
    least_shared: np.ndarray,
    nearest: Nearest,
) -> None:
    """Find each read's hit of least cost, among those whose taxon has `least_shared` ranks in common with its best.

    Of equally near ones, the closest relative of the best taxon is taken.
    """
    for read in range(len(best)):
        least_cost = np.inf
        most_shared = -1
        for hit in range(hits.offsets[read], hits.offsets[read + 1]):
            if costs[hit] > least_cost:
                continue
            reference = hits.table[hit].reference
            for owner in range(owners.starts[reference], owners.starts[reference + 1]):
                n_shared = count_shared_ranks(lineages, owners.taxa[owner], best[read])
                if n_shared >= least_shared[read] and (costs[hit] < least_cost or n_shared > most_shared):
                    least_cost = costs[hit]
                    most_shared = n_shared
                    nearest.hits[read] = hit
                    nearest.owners[read] = owner


@inner_kernel
def count_shared_ranks(lineages: np.ndarray, one: int, other: int) -> int:
    n_shared = 0
    while n_shared < lineages.shape[1] and lineages[one, n_shared] == lineages[other, n_shared]:
        n_shared += 1
    return n_shared
