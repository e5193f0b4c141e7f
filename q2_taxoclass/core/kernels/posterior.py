"""Kernels on the arrays of a Posterior."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel
from q2_taxoclass.runtime.vectors import load, store, where, zeros

RANKS_AT_ONCE = 8


class SparseRows(NamedTuple):
    """The three arrays of a Posterior."""

    offsets: np.ndarray
    nodes: np.ndarray
    mass: np.ndarray


class SupportRule(NamedTuple):
    n_taxa: int  # Only the nodes below this number are taxa.
    follows_majority: bool
    is_bottom_up: bool


@filling_kernel
def subtract_best(offsets: np.ndarray, scores: np.ndarray, results: np.ndarray) -> None:
    for read in range(len(offsets) - 1):
        entries = range(uint64(offsets[read]), uint64(offsets[read + 1]))
        best = -np.inf
        for entry in entries:
            best = scores[entry] if scores[entry] > best else best
        for entry in entries:
            results[entry] = scores[entry] - best


@filling_kernel
def normalise(offsets: np.ndarray, shares: np.ndarray, mass: np.ndarray) -> None:
    for read in range(len(offsets) - 1):
        entries = range(uint64(offsets[read]), uint64(offsets[read + 1]))
        total = 0.0
        for entry in entries:
            total += shares[entry]
        for entry in entries:
            mass[entry] = shares[entry] / total


def rank_support(rows: SparseRows, lineages: np.ndarray, rule: SupportRule) -> tuple[np.ndarray, np.ndarray]:
    """Return the two arrays of a `Support`. Ties go to the earlier entry."""
    chosen, support = _heaviest_taxons_support(rows, lineages, rule.n_taxa)
    if rule.follows_majority or rule.is_bottom_up:
        _rank_support(rows, lineages, rule, np.zeros(len(lineages) + 1), chosen, support)
    return chosen, support


@filling_kernel
def _rank_support(
    rows: SparseRows,
    lineages: np.ndarray,
    rule: SupportRule,
    totals: np.ndarray,
    chosen: np.ndarray,
    support: np.ndarray,
) -> None:
    """Correct the support of the heaviest taxon's ancestors, for the reads that the rule may lead elsewhere.

    `totals` has a zero for each node, and one more, which takes the padding of short lineages.
    """
    n_reads, n_ranks = chosen.shape
    for read in range(n_reads):
        nodes = rows.nodes[rows.offsets[read] : rows.offsets[read + 1]]
        mass = rows.mass[rows.offsets[read] : rows.offsets[read + 1]]
        if not rule.is_bottom_up and is_in_majority(nodes, mass, chosen[read], support[read]):
            continue
        for entry, node in enumerate(nodes):
            for rank in range(n_ranks):
                totals[lineages[node, rank]] += mass[entry]
        totals[-1] = 0

        best = best_taxon(nodes, mass, lineages, totals, rule)
        for rank in range(n_ranks):
            clade = lineages[best, rank] if best >= 0 else -1
            if rule.is_bottom_up:
                for node in nodes:
                    if totals[lineages[node, rank]] > totals[clade]:
                        clade = lineages[node, rank]
            chosen[read, rank] = clade
            support[read, rank] = totals[clade]

        for node in nodes:
            for rank in range(n_ranks):
                totals[lineages[node, rank]] = 0


@inlined_kernel
def is_in_majority(nodes: np.ndarray, mass: np.ndarray, ancestors: np.ndarray, support: np.ndarray) -> bool:
    """Tell whether the taxon with these ancestors surely lies in the deepest clade that has most of the read's mass."""
    depth = 0
    while depth < len(support) and support[depth] > 0.5:
        depth += 1
    if depth == len(support):
        return True
    if depth == 0:
        return False
    # Its ancestor at this depth has no majority. Nor has any sibling, if they all have less than half together.
    in_siblings = support[depth - 1] - support[depth]
    for entry, node in enumerate(nodes):
        if node == ancestors[depth - 1]:
            in_siblings -= mass[entry]
    return in_siblings < 0.49  # It leaves room for rounding.


@inlined_kernel
def best_taxon(nodes: np.ndarray, mass: np.ndarray, lineages: np.ndarray, totals: np.ndarray, rule: SupportRule) -> int:
    """Return a read's heaviest taxon, or -1. To follow the majority, it must be in the deepest clade that has one."""
    best = -1
    best_merit = (-1, 0.0)
    for entry, node in enumerate(nodes):
        n_majorities = 0  # the number of its ancestors that have most of the mass
        while rule.follows_majority and n_majorities < lineages.shape[1] and totals[lineages[node, n_majorities]] > 0.5:
            n_majorities += 1
        if node < rule.n_taxa and (n_majorities, mass[entry]) > best_merit:
            best = node
            best_merit = (n_majorities, mass[entry])
    return best


def _heaviest_taxons_support(rows: SparseRows, lineages: np.ndarray, n_taxa: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `Support` of the heaviest taxon's ancestors, for which no other clade needs to be summed."""
    n_reads = len(rows.offsets) - 1
    n_ranks = lineages.shape[1]
    best = np.empty(n_reads, np.int64)
    # Ranks are read and written a vector at a time, which may reach past the last.
    support = np.empty((n_reads, n_ranks + RANKS_AT_ONCE))
    flat_lineages = np.append(lineages, np.zeros(RANKS_AT_ONCE, lineages.dtype))
    _ancestor_support(rows, flat_lineages, n_ranks, n_taxa, best, support)
    chosen = np.where(best[:, None] >= 0, lineages[best], -1)
    return chosen, np.where(chosen >= 0, support[:, :n_ranks], 0)


@filling_kernel
def _ancestor_support(
    rows: SparseRows, flat_lineages: np.ndarray, n_ranks: int, n_taxa: int, best: np.ndarray, support: np.ndarray
) -> None:
    for read in range(len(best)):
        entries = range(uint64(rows.offsets[read]), uint64(rows.offsets[read + 1]))
        best[read] = -1
        most = -1.0
        for entry in entries:
            if rows.mass[entry] > most and rows.nodes[entry] < n_taxa:
                best[read] = rows.nodes[entry]
                most = rows.mass[entry]
        for rank in range(0, n_ranks, RANKS_AT_ONCE):
            ancestors = load(flat_lineages, max(best[read], 0) * n_ranks + rank, RANKS_AT_ONCE)
            totals = zeros(RANKS_AT_ONCE, np.float64)
            for entry in entries:
                is_within = load(flat_lineages, rows.nodes[entry] * n_ranks + rank, RANKS_AT_ONCE) == ancestors
                totals += where(is_within, rows.mass[entry], zeros(RANKS_AT_ONCE, np.float64))
            store(support[read], rank, totals)
