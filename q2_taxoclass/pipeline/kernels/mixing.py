"""Mixing two posteriors of the same reads, in time that is proportional to their entries."""

import numpy as np

from q2_taxoclass.core.kernels.posterior import SparseRows
from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel

NO_ENTRY = -1


def mix(first: SparseRows, second: SparseRows, shares: np.ndarray) -> SparseRows:
    """Return shares[i] of read i's mass in the first rows, plus the rest of its mass in the second.

    A node has one entry, in the order in which it first has any mass.
    """
    n_nodes = max(first.nodes.max(initial=0), second.nodes.max(initial=0)) + 1
    entry_of_node = np.full(n_nodes, NO_ENTRY)
    # There is room for both, but only the pages that are written take memory.
    most = len(first.nodes) + len(second.nodes)
    mixed = SparseRows(np.zeros(len(shares) + 1, np.int64), np.empty(most, np.int32), np.empty(most))
    _mix(first, second, shares, entry_of_node, mixed)
    n_entries = mixed.offsets[-1]
    return SparseRows(mixed.offsets, mixed.nodes[:n_entries], mixed.mass[:n_entries])


@filling_kernel
def _mix(
    first: SparseRows, second: SparseRows, shares: np.ndarray, entry_of_node: np.ndarray, mixed: SparseRows
) -> None:
    for read in range(len(shares)):
        mixed.offsets[read + 1] = mixed.offsets[read]
        _add_row(first, read, shares[read], entry_of_node, mixed)
        _add_row(second, read, 1 - shares[read], entry_of_node, mixed)


@inlined_kernel
def _add_row(rows: SparseRows, read: int, share: float, entry_of_node: np.ndarray, mixed: SparseRows) -> None:
    """Add a share of a read's row to the last row of `mixed`. A node's entry before that row is another read's."""
    start = mixed.offsets[read]
    end = mixed.offsets[read + 1]
    for entry in range(rows.offsets[read], rows.offsets[read + 1]):
        node = rows.nodes[entry]
        mass = rows.mass[entry] * share
        if entry_of_node[node] >= start:
            mixed.mass[entry_of_node[node]] += mass
        elif mass > 0:
            entry_of_node[node] = end
            mixed.nodes[end] = node
            mixed.mass[end] = mass
            end += 1
    mixed.offsets[read + 1] = end
