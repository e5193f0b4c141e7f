"""The one pass over a whole reference, in which each sequence is searched for among the other records."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from q2_taxoclass.core.names import Kind
from q2_taxoclass.core.sequences import ranges
from q2_taxoclass.curation.neighbours import MAX_GROUP, UNRELATED, Neighbours, as_measured
from q2_taxoclass.pipeline.chimeras import ChimeraRule, Chimeras
from q2_taxoclass.reference.clades import SPECIES
from q2_taxoclass.reference.leaving_out import RECORD, leave_out
from q2_taxoclass.reference.library import Library
from q2_taxoclass.runtime.progress import progress
from q2_taxoclass.runtime.threads import thread_map

N_HITS, N_OWN_HITS = 48, 16
THOROUGH = 16  # times the usual budget. A suspect's own clade is far, and shares only common seeds with it.
LARGE = 2 * MAX_GROUP  # A clade of more records outnumbers any group within it.
BATCH_SIZE = 512
MIN_SEPARATION = 0.1  # A record that is nearer to another clade by less than a tenth is no misfit.
# Each doubling of a group makes it this much less likely to be chosen as the records that share a wrong label.
GROUP_COST = 0.4

Rows = TypeVar("Rows")


class Misfits(NamedTuple):
    """Each row is an owner and a clade of its label, from most of which it may be further than from another clade."""

    owners: np.ndarray
    clades: np.ndarray
    own: np.ndarray  # as in Neighbours
    other: np.ndarray
    witnesses: np.ndarray
    may_miss: np.ndarray  # whether its sequence and the clade's are so short that they may not overlap

    def take(self, rows: np.ndarray) -> "Misfits":
        return Misfits(*(column[rows] for column in self))

    def groups(self, library: Library) -> tuple[np.ndarray, np.ndarray]:
        """Return the number of records that lie apart with each owner's, and the log of how much further the rest is.

        The rest of the clade is compared with the nearest other clade, or with the group's width if that is more.
        """
        sizes, own = np.arange(1, MAX_GROUP + 1), self.own.clip(1e-9, UNRELATED)
        separations = np.log(own[:, 1:] / np.maximum(self.other.clip(max=UNRELATED)[:, None], own[:, :-1]))
        separations[sizes >= library.tree.sizes[self.clades, None]] = -np.inf
        separations[np.isnan(separations)] = -np.inf
        chosen = (separations - GROUP_COST * np.log(sizes)).argmax(axis=1)
        return sizes[chosen], separations[np.arange(len(chosen)), chosen]


class Survey(NamedTuple):
    """The arrays have a value for each owner, and `chimeras` has one for each sequence."""

    misfits: Misfits
    chimeras: Chimeras
    nearest: np.ndarray  # the owner of the nearest record of another taxon, or -1
    remoteness: np.ndarray  # the distance to the nearest record beyond a group of MAX_GROUP
    strays: Misfits  # the owners whose hits hold few records of their deepest large clade
    within_species: np.ndarray  # the distance to the nearest other record of its species, or infinity
    between_species: np.ndarray  # and to the nearest of another


def survey(library: Library, n_jobs: int | str) -> Survey:
    library.tree_order  # noqa: B018  # Each thread would otherwise work it out for itself.
    (starts, _, copies), lengths = library.owners, np.diff(library.index.offsets)
    mean_lengths = library.sum_by_clade(lengths.repeat(np.diff(starts)) * copies) / library.tree.sizes
    work = partial(_survey, library, np.percentile(lengths, 95) - mean_lengths)
    return joined(in_batches(work, len(lengths), n_jobs, "Comparing the records"))


def in_batches(work: Callable[[np.ndarray], Rows], n_rows: int, n_jobs: int | str, task: str) -> list[Rows]:
    batches, parts = np.array_split(np.arange(n_rows), 1 + n_rows // BATCH_SIZE), []
    with progress(task, "sequences", n_rows) as advance:
        for batch, part in zip(batches, thread_map(work, batches, n_jobs), strict=True):
            parts.append(part)
            advance(len(batch))
    return parts


def joined(parts: Any) -> Any:
    """Join arrays, or named tuples of them."""
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return parts[0]._make(map(joined, zip(*parts, strict=True)))


def search_own(library: Library, misfits: Misfits, n_jobs: int | str, budget: float = 1) -> Misfits:
    """Return the misfits with what a search of their own clades alone adds to `own`."""
    index = library.index.with_fixed_budget(budget)

    def search(rows: np.ndarray) -> Misfits:
        some, every = misfits.take(rows), np.arange(len(rows))
        only_own = leave_out(library, some.owners, some.clades).hidden._replace(is_inverted=True)
        hits = index.search(library.sequences_of(some.owners), N_OWN_HITS, hidden=only_own)
        own = Neighbours.measure(library, hits, every, some.owners).own[every, library.tree.n_ancestors[some.clades]]
        return some._replace(own=np.minimum(some.own, own))

    return joined(in_batches(search, len(misfits.owners), n_jobs, "Searching the suspects' own clades"))


def _survey(library: Library, uncovered: np.ndarray, sequences: np.ndarray) -> Survey:
    """`uncovered` has, for each clade, how many bases of the whole marker its records usually lack."""
    tree, starts = library.tree, library.owners.starts
    left_out = leave_out(library, starts[sequences], np.full(len(sequences), RECORD))
    hits = library.index.search(library.index.sequences(sequences), N_HITS, compare=True, hidden=left_out.hidden)
    reads, owners = ranges(starts[sequences], starts[sequences + 1])
    near = Neighbours.measure(library, hits, reads, owners)

    leaves, every = tree.leaves[library.owners.taxa[owners]], np.arange(len(owners))
    lineages, lengths = tree.lineages[leaves], np.diff(hits.stretches).ravel()[reads]
    is_judged = (lineages >= 0) & (tree.kinds[lineages] <= Kind.STRAIN) & (tree.levels[lineages] <= SPECIES)

    def at(rows: np.ndarray, depths: np.ndarray) -> Misfits:
        clades, *columns = (one[rows, depths] for one in (lineages, near.own, near.other, near.witnesses))
        may_miss = lengths[rows] < uncovered[clades]
        return Misfits._make([owners[rows], clades, *columns, may_miss])

    misfits = at(*np.nonzero(is_judged))
    in_large = at(every, (((lineages >= 0) & (tree.sizes[lineages] > LARGE)).sum(axis=1) - 1).clip(min=0))
    is_species = is_judged & (tree.levels[lineages] == SPECIES)
    within, between = (np.where(is_species, one, np.inf).min(axis=1) for one in (near.own[:, :, 1], near.other))
    return Survey(
        misfits.take(misfits.groups(library)[1] > MIN_SEPARATION),
        Chimeras.find(hits, library, ChimeraRule()),
        near.witnesses[every, tree.n_ancestors[leaves]],
        near.any[:, -1],
        in_large.take(in_large.own[:, -1] >= UNRELATED),
        as_measured(within, lengths),
        as_measured(between, lengths),
    )
