"""Choosing the reference that the result table shows for a read."""

import numpy as np

from q2_taxoclass.reference.library import Owners
from q2_taxoclass.runtime.jit import filling_kernel
from q2_taxoclass.search.hits import Hits


@filling_kernel
def nearest_owners(
    hits: Hits,
    costs: np.ndarray,
    owners: Owners,
    lineages: np.ndarray,
    best: np.ndarray,
    nearest: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Write each read's hit of least cost and its owner, preferring the closest relative of the read's best taxon."""
    for read in range(len(best)):
        least, most_shared = np.inf, -1
        for hit in range(hits.offsets[read], hits.offsets[read + 1]):
            least = min(least, costs[hit])
        for hit in range(hits.offsets[read], hits.offsets[read + 1]):
            reference = hits.table[hit].reference
            for owner in range(owners.starts[reference], owners.starts[reference + 1] if costs[hit] == least else 0):
                n_shared, taxon = 0, owners.taxa[owner]
                while n_shared < lineages.shape[1] and lineages[taxon, n_shared] == lineages[best[read], n_shared]:
                    n_shared += 1
                if n_shared > most_shared:
                    most_shared, nearest[read], chosen[read] = n_shared, hit, owner
