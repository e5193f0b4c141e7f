"""The rivals of each call: the clades of the next rank within it, and the likely species within or outside it."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.pipeline.rival_rule import RivalRule
from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel, inner_kernel

# The values of `RankTables.end_of` for a node that is in no named species or other end
NO_END = -1  # The node has children, so probability on it stands for a new clade.
UNNAMED_END = -2


class RankTables(NamedTuple):
    """Each array has a row for each node of the taxonomy."""

    lineages: np.ndarray
    depths: np.ndarray
    is_step: np.ndarray  # whether a call may go on to it: it has a name, and is of a major rank or has no children
    end_of: np.ndarray  # the species that it is in, or itself if its lineage ends above the species


class Rivals(NamedTuple):
    """The likely clades of read i are clades[offsets[i]:offsets[i + 1]], and have the probability mass[i] together."""

    offsets: np.ndarray
    clades: np.ndarray
    clade_mass: np.ndarray  # the probability of each of `clades`
    mass: np.ndarray  # It is kept even if a read's list is emptied, for having under `least_total`.

    @classmethod
    def with_room_for(cls, posterior: Posterior) -> "Rivals":
        n_reads = len(posterior.offsets) - 1
        n_entries = len(posterior.nodes)
        return cls(
            offsets=np.zeros(n_reads + 1, np.int64),
            clades=np.empty(n_entries, np.int32),
            clade_mass=np.empty(n_entries),
            mass=np.zeros(n_reads),
        )

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)


class BelowCalls(NamedTuple):
    """What each read may be, beyond its call."""

    steps: Rivals  # among the clades of the next rank below the call
    ends: Rivals  # among the ends of lineages, also those outside the call unless that is nearly sure
    call_mass: np.ndarray  # the probability of the call
    unnamed_mass: np.ndarray  # and of the ends within it that have no name
    new_mass: np.ndarray  # and of a clade of the next rank that the reference lacks


def look_below(posterior: Posterior, calls: np.ndarray, tables: RankTables, rule: RivalRule) -> BelowCalls:
    """Share out the probability of each read whose call is not -1."""
    below = BelowCalls(
        steps=Rivals.with_room_for(posterior),
        ends=Rivals.with_room_for(posterior),
        call_mass=np.zeros(len(calls)),
        unnamed_mass=np.zeros(len(calls)),
        new_mass=np.zeros(len(calls)),
    )
    _look_below(posterior, calls.astype(np.int64), tables, rule, np.zeros(len(tables.end_of)), below)
    return below


@filling_kernel
def _look_below(
    posterior: Posterior, calls: np.ndarray, tables: RankTables, rule: RivalRule, totals: np.ndarray, below: BelowCalls
) -> None:
    """`totals` has a zero for each node, and has so again after each list."""
    for read, call in enumerate(calls):
        n_entries = posterior.offsets[read + 1] - posterior.offsets[read] if call >= 0 else 0
        first = posterior.offsets[read]
        nodes = posterior.nodes[first : first + n_entries]
        mass = posterior.mass[first : first + n_entries]

        n_listed = below.steps.offsets[read]
        for entry, node in enumerate(nodes):
            if not is_within(tables, node, call):
                continue
            below.call_mass[read] += mass[entry]
            if tables.end_of[node] == UNNAMED_END:
                below.unnamed_mass[read] += mass[entry]
            step = next_step(tables, node, tables.depths[call])
            if step < 0 and tables.end_of[node] == NO_END:
                below.new_mass[read] += mass[entry]
            n_listed = add_mass(step, mass[entry], totals, below.steps.clades, n_listed)
        keep_rivals(below.steps, read, n_listed, rule, totals)

        n_listed = below.ends.offsets[read]
        is_sure = 1 - below.call_mass[read] < rule.least_outside
        for entry, node in enumerate(nodes):
            if not is_sure or is_within(tables, node, call):
                n_listed = add_mass(tables.end_of[node], mass[entry], totals, below.ends.clades, n_listed)
        keep_rivals(below.ends, read, n_listed, rule, totals)


@inlined_kernel
def is_within(tables: RankTables, node: int, clade: int) -> bool:
    return tables.lineages[node, tables.depths[clade] - 1] == clade


@inlined_kernel
def next_step(tables: RankTables, node: int, depth: int) -> int:
    """Return the first step in a node's lineage that lies below so many ranks, or -1."""
    for clade in tables.lineages[node, depth : tables.depths[node]]:
        if tables.is_step[clade]:
            return clade
    return -1


@inlined_kernel
def add_mass(clade: int, mass: float, totals: np.ndarray, listed: np.ndarray, n_listed: int) -> int:
    """Add to a clade's total, list the clade if this is its first mass, and return the length of the list."""
    if clade < 0 or mass <= 0:
        return n_listed
    if totals[clade] == 0:
        listed[n_listed] = clade
        n_listed += 1
    totals[clade] += mass
    return n_listed


@inner_kernel
def keep_rivals(rivals: Rivals, read: int, n_listed: int, rule: RivalRule, totals: np.ndarray) -> None:
    """Cut the clades that were listed for a read down to its rivals, and clear their totals."""
    clades = rivals.clades[rivals.offsets[read] : n_listed]
    most = 0.0
    for clade in clades:
        most = max(most, totals[clade])
    n_kept = 0
    for clade in clades:
        if totals[clade] >= rule.least_ratio * most:
            clades[n_kept] = clade
            rivals.clade_mass[rivals.offsets[read] + n_kept] = totals[clade]
            n_kept += 1
            rivals.mass[read] += totals[clade]
        totals[clade] = 0
    if rivals.mass[read] < rule.least_total:
        n_kept = 0
    rivals.offsets[read + 1] = rivals.offsets[read] + n_kept
