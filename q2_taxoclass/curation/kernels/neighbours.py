"""From a record's hits to its distances from its own clades and from others."""

import numpy as np

from q2_taxoclass.curation.neighbours import Neighbours
from q2_taxoclass.reference.clades import Tree
from q2_taxoclass.reference.library import Owners
from q2_taxoclass.runtime.jit import filling_kernel, inner_kernel
from q2_taxoclass.search.hits import Hits


@filling_kernel
def measure_neighbours(
    hits: Hits,
    distances: np.ndarray,
    reads: np.ndarray,
    owners: Owners,
    tree: Tree,
    found: Neighbours,
) -> None:
    """Fill in row i of `found`, whose distances start at infinity, from the hits of read reads[i]."""
    for i, query in enumerate(found.owners):
        lineage = tree.lineages[tree.leaves[owners.taxa[query]]]
        n_depths = tree.n_ancestors[tree.leaves[owners.taxa[query]]] + 1
        for depth in range(n_depths):
            insert(found.own[i, depth], 0, owners.copies[query])
        insert(found.any[i], 0, owners.copies[query])
        for hit in range(hits.offsets[reads[i]], hits.offsets[reads[i] + 1]):
            reference, distance = hits.table[hit].reference, distances[hit]
            for owner in range(owners.starts[reference], owners.starts[reference + 1]):
                if owner == query:
                    continue
                leaf, fork = tree.leaves[owners.taxa[owner]], 0
                insert(found.any[i], distance, owners.copies[owner])
                while fork < n_depths and tree.lineages[leaf, fork] == lineage[fork]:
                    insert(found.own[i, fork], distance, owners.copies[owner])
                    fork += 1
                if tree.named_depths[leaf] > fork:
                    for depth in range(fork, n_depths):
                        if distance < found.other[i, depth]:
                            found.other[i, depth], found.witnesses[i, depth] = distance, owner


@inner_kernel
def insert(ascending: np.ndarray, value: float, n_times: int) -> None:
    """Insert a value so many times, and drop as many of the greatest."""
    for _ in range(min(n_times, len(ascending)) if value < ascending[-1] else 0):
        at = len(ascending) - 1
        while at and ascending[at - 1] > value:
            ascending[at], at = ascending[at - 1], at - 1
        ascending[at] = value
