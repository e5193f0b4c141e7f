"""Cutting each read's evidence down to what matters."""

import numpy as np
from numpy import uint64

from q2_taxoclass.abundance.evidence import MIN_PROBABILITY, STEPS_PER_EDIT, Entries
from q2_taxoclass.runtime.jit import filling_kernel

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]


@filling_kernel
def condense(
    near: Rows,
    limits: np.ndarray,
    posterior: Rows,
    node_depths: np.ndarray,
    n_taxa: int,
    excess: Entries,
    kept: Entries,
    keys: np.ndarray,
    known_depths: np.ndarray,
    new_at: np.ndarray,
) -> None:
    """Copy each read's taxa within its limit to `excess`, and its probable nodes to `kept`.

    The first two `keys` become a hash of its row of `excess`, in any order. `new_at` has room for each depth.
    """
    for read in range(len(limits)):
        end, one, other = excess.offsets[read], uint64(0), uint64(0)
        for entry in range(near[0][read], near[0][read + 1]):
            if near[2][entry] <= limits[read]:
                taxon, steps = near[1][entry], int(near[2][entry] * STEPS_PER_EDIT + 0.5)
                excess.columns[end], excess.values[end], end = taxon, steps, end + 1
                word = uint64(256 * (taxon + 1) + steps) * uint64(0x9E3779B97F4A7C15)
                word = (word ^ word >> uint64(31)) * uint64(0xBF58476D1CE4E5B9)
                one, other = one + (word ^ word >> uint64(29)), other + (word >> uint64(17)) * word
        excess.offsets[read + 1], keys[read, 0], keys[read, 1] = end, one, other

        nodes, mass = posterior[1][posterior[0][read] : posterior[0][read + 1]], posterior[2][posterior[0][read] :]
        most = most_known = 0.0
        for depth in range(len(new_at)):
            new_at[depth] = 0
        for i, node in enumerate(nodes):
            most, most_known = max(most, mass[i]), max(most_known, mass[i] * (node < n_taxa))
            new_at[node_depths[node]] += mass[i] * (node >= n_taxa)
        end = kept.offsets[read]
        for i, node in enumerate(nodes):
            if mass[i] >= MIN_PROBABILITY * most or (node < n_taxa and mass[i] == most_known):
                kept.columns[end], kept.values[end], end = node, mass[i], end + 1
        depth, new = 1, new_at[1]
        while new <= 0.5 and depth < len(new_at) - 1:
            depth, new = depth + 1, new + new_at[depth + 1]
        kept.offsets[read + 1], known_depths[read] = end, depth
