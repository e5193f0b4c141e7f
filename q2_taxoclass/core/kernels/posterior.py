"""Kernels on the arrays of a Posterior."""

import numpy as np

from q2_taxoclass.core.kernels.jit import filling_kernel


@filling_kernel
def softmax(offsets: np.ndarray, scores: np.ndarray) -> None:
    for read in range(len(offsets) - 1):
        row = scores[offsets[read] : offsets[read + 1]]
        best, total = -np.inf, 0.0
        for score in row:
            best = max(best, score)
        for i in range(len(row)):
            row[i] = np.exp(row[i] - best)  # Long reads score below -745, where exp() alone underflows.
            total += row[i]
        for i in range(len(row)):
            row[i] /= total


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


@filling_kernel
def ancestor_support(
    offsets: np.ndarray,
    nodes: np.ndarray,
    mass: np.ndarray,
    lineages: np.ndarray,
    n_taxa: int,
    chosen: np.ndarray,
    support: np.ndarray,
) -> None:
    """Fill in the `Support` of the heaviest taxon's ancestors, for which no other clade needs to be summed."""
    for read in range(len(chosen)):
        entries = range(np.uint64(offsets[read]), np.uint64(offsets[read + 1]))
        best, most = -1, -1.0
        for entry in entries:
            if mass[entry] > most and nodes[entry] < n_taxa:
                best, most = nodes[entry], mass[entry]
        for rank in range(chosen.shape[1]):
            chosen[read, rank], support[read, rank] = lineages[best, rank] if best >= 0 else -1, 0
        for entry in entries:
            for rank in range(chosen.shape[1]):
                if chosen[read, rank] < 0 or lineages[np.uint32(nodes[entry]), rank] != chosen[read, rank]:
                    break
                support[read, rank] += mass[entry]
