"""Kernels on the arrays of a Posterior."""

import numpy as np
from numpy import uint64

from q2_taxoclass.runtime.jit import filling_kernel
from q2_taxoclass.runtime.vectors import load, store, where, zeros

RANKS_AT_ONCE = 8


@filling_kernel
def subtract_best(offsets: np.ndarray, scores: np.ndarray, results: np.ndarray) -> None:
    for read in range(len(offsets) - 1):
        entries, best = range(uint64(offsets[read]), uint64(offsets[read + 1])), -np.inf
        for entry in entries:
            best = scores[entry] if scores[entry] > best else best
        for entry in entries:
            results[entry] = scores[entry] - best


@filling_kernel
def normalise(offsets: np.ndarray, shares: np.ndarray, mass: np.ndarray) -> None:
    for read in range(len(offsets) - 1):
        entries, total = range(uint64(offsets[read]), uint64(offsets[read + 1])), 0.0
        for entry in entries:
            total += shares[entry]
        for entry in entries:
            mass[entry] = shares[entry] / total


@filling_kernel
def rank_support(
    offsets: np.ndarray,
    nodes: np.ndarray,
    mass: np.ndarray,
    follows_majority: bool,
    lineages: np.ndarray,
    n_taxa: int,
    bottom_up: bool,
    totals: np.ndarray,
    chosen: np.ndarray,
    support: np.ndarray,
) -> None:
    """Fill in the two arrays of a `Support`. Ties go to the earlier entry.

    `totals` has a zero for each node, and one more, which takes the padding of short lineages.
    """
    n_reads, n_ranks = chosen.shape
    for read in range(n_reads):
        entries = range(offsets[read], offsets[read + 1])
        for entry in entries:
            for rank in range(n_ranks):
                totals[lineages[nodes[entry], rank]] += mass[entry]
        totals[-1] = 0
        best, most = -1, (-1, 0.0)
        for entry in entries:
            depth = 0  # of its ancestors that have most of the mass
            while follows_majority and depth < n_ranks and totals[lineages[nodes[entry], depth]] > 0.5:
                depth += 1
            if nodes[entry] < n_taxa and (depth, mass[entry]) > most:
                best, most = nodes[entry], (depth, mass[entry])
        for rank in range(n_ranks):
            node = lineages[best, rank] if best >= 0 else -1
            if bottom_up:
                for entry in entries:
                    if totals[lineages[nodes[entry], rank]] > totals[node]:
                        node = lineages[nodes[entry], rank]
            chosen[read, rank] = node
            support[read, rank] = totals[node]
        for entry in entries:
            for rank in range(n_ranks):
                totals[lineages[nodes[entry], rank]] = 0


def ancestor_support(
    offsets: np.ndarray, nodes: np.ndarray, mass: np.ndarray, lineages: np.ndarray, n_taxa: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `Support` of the heaviest taxon's ancestors, for which no other clade needs to be summed."""
    n_ranks = lineages.shape[1]
    best, support = np.empty(len(offsets) - 1, np.int64), np.empty((len(offsets) - 1, n_ranks + RANKS_AT_ONCE))
    padded = np.append(lineages, np.zeros(RANKS_AT_ONCE, lineages.dtype))
    _ancestor_support(offsets, nodes, mass, padded, n_ranks, n_taxa, best, support)
    chosen = np.where(best[:, None] >= 0, lineages[best], -1)
    return chosen, np.where(chosen >= 0, support[:, :n_ranks], 0)


@filling_kernel
def _ancestor_support(
    offsets: np.ndarray,
    nodes: np.ndarray,
    mass: np.ndarray,
    lineages: np.ndarray,
    n_ranks: int,
    n_taxa: int,
    best: np.ndarray,
    support: np.ndarray,
) -> None:
    for read in range(len(best)):
        entries, most, best[read] = range(uint64(offsets[read]), uint64(offsets[read + 1])), -1.0, -1
        for entry in entries:
            if mass[entry] > most and nodes[entry] < n_taxa:
                best[read], most = nodes[entry], mass[entry]
        for rank in range(0, n_ranks, RANKS_AT_ONCE):
            ancestors, totals = (
                load(lineages, max(best[read], 0) * n_ranks + rank, RANKS_AT_ONCE),
                zeros(RANKS_AT_ONCE, np.float64),
            )
            for entry in entries:
                is_within = load(lineages, nodes[entry] * n_ranks + rank, RANKS_AT_ONCE) == ancestors
                totals += where(is_within, mass[entry], zeros(RANKS_AT_ONCE, np.float64))
            store(support[read], rank, totals)
