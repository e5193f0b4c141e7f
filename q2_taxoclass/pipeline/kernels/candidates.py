"""What is left of a read's probability below its call."""

import numpy as np

from q2_taxoclass.runtime.jit import filling_kernel, inner_kernel

RIVAL = 0.1  # times the likeliest candidate's probability. A less likely one is not listed.
LEAST_TOTAL = 0.05  # If the known taxa have less probability together, none is a candidate.


@filling_kernel
def find_candidates(
    posterior: tuple[np.ndarray, np.ndarray, np.ndarray],
    calls: np.ndarray,
    lineages: np.ndarray,
    depths: np.ndarray,
    is_step: np.ndarray,
    ends: np.ndarray,
    totals: np.ndarray,
    offsets: np.ndarray,
    listed: np.ndarray,
    shares: np.ndarray,
) -> None:
    """List two sets of candidates for read i: listed[offsets[2 i]:offsets[2 i + 1]], and the next run after that.

    The first are the clades of the next rank below the call, for which `is_step` is set. The second are the `ends`
    of all lineages, which are species where there are any. An unnamed end is -2, and none is -1.
    shares[i] becomes the probability of the first set, of the second, of the unnamed ends, and of the call.
    `totals` has a zero for each node.
    """
    starts, nodes, mass = posterior
    for read, call in enumerate(calls):
        for side in range(2):
            first = end = offsets[2 * read + side]
            for entry in range(starts[read], starts[read + 1] if call >= 0 else 0):
                node, depth = nodes[entry], depths[call]
                is_within = lineages[node, depth - 1] == call
                if side:
                    group = ends[node]
                    shares[read, 2] += mass[entry] * is_within * (group == -2)
                    shares[read, 3] += mass[entry] * is_within
                elif not is_within:
                    continue
                else:
                    while depth < depths[node] and not is_step[lineages[node, depth]]:
                        depth += 1
                    group = lineages[node, depth] if depth < depths[node] else -1
                if group >= 0 and mass[entry] > 0:
                    listed[end], end = group, end + (totals[group] == 0)
                    totals[group] += mass[entry]
            n_kept, shares[read, side] = keep_rivals(listed[first:end], totals)
            offsets[2 * read + side + 1] = first + n_kept * (shares[read, side] >= LEAST_TOTAL)


@inner_kernel
def keep_rivals(groups: np.ndarray, totals: np.ndarray) -> tuple[int, float]:
    """Move the likely groups to the front, clear all their totals, and return the number and the sum of those kept."""
    most, n_kept, total = 0.0, 0, 0.0
    for group in groups:
        most = max(most, totals[group])
    for group in groups:
        if totals[group] >= RIVAL * most:
            groups[n_kept], n_kept, total = group, n_kept + 1, total + totals[group]
        totals[group] = 0
    return n_kept, total
