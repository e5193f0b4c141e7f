"""The groups of species that a marker cannot tell apart, and which member leads each.

The groups depend on the model and the prior alone, so an organism has the same name in every sample and run. They are
found by classifying the reference's own sequences, and only for the species that are asked about.
"""

import threading
from collections.abc import Callable, Iterable
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.calls import Group
from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.sequences import Sequences, offsets_of, rows_of
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.data.well_known import place_among_well_known
from q2_taxoclass.pipeline.reasons import ends_of
from q2_taxoclass.reference.library import Library
from q2_taxoclass.runtime.progress import progress
from q2_taxoclass.runtime.threads import thread_map

BATCH_SIZE = 1024  # sequences that one thread tries at a time
MAX_TRIED = 5  # of a species' distinct sequences, the commonest first
# The copies of a gene in one genome differ by a few bases, so a read this long is seldom an exact copy of a reference.
# An exact copy would get a name where real reads tie, so such a sequence is tried with one inserted base.
LONG_SEQUENCE = 600


class Precedence(NamedTuple):
    """Of several clades, the one with the least of these tuples leads."""

    rarity: float  # minus the greatest share that the prior gives to any of its taxa
    obscurity: int  # its place in the list of well-known species
    is_provisional: bool  # as GTDB's 'Blautia sp900066165' and 'Escherichia coli_D' are
    scarcity: float  # minus its number of reference sequences
    label: str


class TriedSequences(NamedTuple):
    """Species s is tried with sequences[offsets[s]:offsets[s + 1]] of the index, which it has so many `copies` of."""

    offsets: np.ndarray
    sequences: np.ndarray
    copies: np.ndarray


class MarkerGroups:
    """Threads may share it. Where a lineage ends above the species, its last clade counts as one.

    Two species are inseparable if at least half of the sequences of each tie with the other. In order of precedence,
    each species that is in no group yet leads one, which takes all the free species that are inseparable from it. Every
    member is thus inseparable from its leader, and a chain of near relatives does not become one large group.
    """

    def __init__(
        self,
        taxonomy: Taxonomy,
        weights: np.ndarray | None,
        library: Library | None,
        ties_of: Callable[[Sequences], Iterable[tuple[int, ...]]],
    ) -> None:
        """`ties_of` classifies sequences, and gives the species that tie for each."""
        self.taxonomy = taxonomy
        self.weights = weights
        self.library = library
        self.ties_of = ties_of
        self.precedence = cache(self._precedence)
        self.gather = lru_cache(1 << 16)(self._gather)
        self._lock = threading.Lock()
        self._ties: dict[int, frozenset[int]] = {}  # of each sequence of the index that has been tried
        self._is_settled = np.zeros(len(taxonomy.lineages), bool)
        self._leaders = np.full(len(taxonomy.lineages) + 1, -1)
        self._groups: dict[int, Group] = {}  # by leader

    def leaders_of(self, clades: Iterable[int] | np.ndarray) -> np.ndarray:
        """Return the leader of the group that each species or strain is in. It is -1 for any other clade."""
        species = self._species[np.fromiter(clades, np.int64)]
        if self.library is not None:
            with self._lock:
                wanted = np.unique(species[species >= 0])
                self._settle(wanted[~self._is_settled[wanted]].tolist())
        return self._leaders[species]

    def of(self, clades: Iterable[int] | np.ndarray) -> list[Group | None]:
        """Return the group that each species or strain is in, or None."""
        return [self._groups.get(leader) for leader in self.leaders_of(clades).tolist()]

    def all(self, n_jobs: int | str = 1) -> list[Group]:
        """Return every group of the reference, in the order of their leaders' labels."""
        if self.library is None:
            return []
        with self._lock, progress("Finding ties", "sequences") as advance:
            untried = sorted(set(self._tried.sequences.tolist()) - self._ties.keys())
            batches = [untried[start : start + BATCH_SIZE] for start in range(0, len(untried), BATCH_SIZE)]
            for ties in thread_map(self._try, batches, n_jobs):
                self._ties.update(ties)
                advance(len(ties))
        self.leaders_of(np.arange(len(self.taxonomy)))
        return sorted(self._groups.values(), key=lambda group: self.taxonomy.labels[group.leader])

    def own_ties(self, species: int) -> list[tuple[frozenset[int], int]]:
        """After `all`, return the species that tie for each sequence that a species was tried with, and its copies.

        A sequence that gets a name has that one species, and one that stops for another reason than a tie has none.
        """
        return [(self._ties[sequence], n) for sequence, n in self._copies_of(species).items()]

    def _gather(self, clades: tuple[int, ...]) -> Group:
        """Return any clades as a group, with its leader."""
        members = sorted(clades, key=self.precedence)
        lineages = self.taxonomy.lineages[members]
        shared = lineages[0][(lineages == lineages[0]).all(axis=0) & (lineages[0] >= 0)]
        return Group(int(shared[-1]) if len(shared) else -1, tuple(members))

    def _settle(self, species: list[int]) -> None:
        """Find the groups of these species, and of all that they tie with."""
        free = self._reach(species)
        reached = list(free)
        for leader in sorted(free, key=self.precedence):
            if leader not in free:
                continue
            free.remove(leader)
            rivals = free.intersection(frozenset().union(*map(self._ties.__getitem__, self._copies_of(leader))))
            members = [one for one in rivals if self._mostly_ties(leader, one) and self._mostly_ties(one, leader)]
            if members:
                free.difference_update(members)
                self._groups[leader] = self._gather((leader, *members))
                self._leaders[[leader, *members]] = leader
        self._is_settled[reached] = True

    def _reach(self, species: list[int]) -> set[int]:
        """Try the sequences of these species, then of those that tie with them, and so on. Return all the species."""
        reached = set(species)
        while species:
            sequences = {sequence for one in species for sequence in self._copies_of(one)}
            self._ties.update(self._try(sorted(sequence for sequence in sequences if sequence not in self._ties)))
            found: set[int] = set().union(*{self._ties[sequence] for sequence in sequences})
            species = [one for one in found - reached if not self._is_settled[one]]
            reached.update(species)
        return reached

    def _try(self, sequences: list[int]) -> dict[int, frozenset[int]]:
        """Classify some sequences of the index, and return the species that tie for each."""
        return dict(zip(sequences, map(_shared_set, self.ties_of(self._as_reads(sequences))), strict=True))

    def _mostly_ties(self, species: int, other: int) -> bool:
        copies = self._copies_of(species)
        n_tied = sum(n for sequence, n in copies.items() if other in self._ties[sequence])
        return 2 * n_tied >= sum(copies.values())

    def _copies_of(self, species: int) -> dict[int, int]:
        """Return the sequences with which a species is tried, and how often it has each."""
        own = slice(self._tried.offsets[species], self._tried.offsets[species + 1])
        return dict(zip(self._tried.sequences[own].tolist(), self._tried.copies[own].tolist(), strict=True))

    def _as_reads(self, sequences: list[int]) -> Sequences:
        assert self.library is not None
        references = self.library.index.sequences(np.array(sequences, np.int64))
        is_long = references.lengths >= LONG_SEQUENCE
        middles = (references.offsets[:-1] + references.lengths // 2)[is_long]
        bases = np.insert(references.bases, middles, references.bases[middles])
        return Sequences(bases, offsets_of(references.lengths + is_long))

    @cached_property
    def _species(self) -> np.ndarray:
        """The named species that each node is in, or -1. The last value is for node -1."""
        return np.append(ends_of(self.taxonomy).clip(min=-1), -1)

    @cached_property
    def _tried(self) -> TriedSequences:
        assert self.library is not None
        owners = self.library.owners
        sequences = rows_of(owners.starts)
        species = self._species[owners.taxa]
        lengths = np.diff(self.library.index.offsets)[sequences]
        order = np.lexsort((-lengths, -owners.copies, species))
        order = order[species[order] >= 0]
        places = np.arange(len(order)) - np.searchsorted(species[order], species[order])
        kept = order[places < MAX_TRIED]
        n_kept = np.bincount(species[kept], minlength=len(self.taxonomy.lineages))
        return TriedSequences(offsets_of(n_kept), sequences[kept], owners.copies[kept])

    @cached_property
    def _shares(self) -> np.ndarray:
        return self._over_clades(np.maximum, np.zeros(len(self.taxonomy)) if self.weights is None else self.weights)

    @cached_property
    def _sizes(self) -> np.ndarray:
        return self._over_clades(np.add, np.ones(len(self.taxonomy)) if self.library is None else self.library.sizes)

    def _over_clades(self, combine: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Combine the values of the taxa in each clade."""
        results = np.zeros(len(self.taxonomy.lineages) + 1)  # The last takes the padding of short lineages.
        for clades in self.taxonomy.lineages[: len(self.taxonomy)].T:
            combine.at(results, clades, values)
        return results

    def _precedence(self, clade: int) -> Precedence:
        taxonomy = self.taxonomy
        name = taxonomy.name_of(clade)
        if taxonomy.ranks[clade] == Rank.SPECIES:
            parent = taxonomy.parents[clade]
            genus = name.genus or (taxonomy.name_of(parent).bare if parent >= 0 else "")
        else:
            genus = name.bare
        return Precedence(
            rarity=-self._shares[clade],
            obscurity=place_among_well_known(genus, name.epithet),
            is_provisional=not name.epithet.isalpha(),
            scarcity=-self._sizes[clade],
            label=taxonomy.labels[clade],
        )


@lru_cache(1 << 10)
def _shared_set(species: tuple[int, ...]) -> frozenset[int]:
    """The sequences of one large group have the same ties, and so share the memory for them."""
    return frozenset(species)
