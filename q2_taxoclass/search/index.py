"""Reference sequences, ready to be searched."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from q2_taxoclass.core.sequences import MAX_LENGTH, Sequences, offsets_of, rows_of
from q2_taxoclass.runtime.arrays import Arrays, as_record, check_array, check_constants, check_offsets, require
from q2_taxoclass.search.hits import HIT, MAX_HITS, Hidden, Hits, SearchConstants

K = 11
# In a reference of more bases, every 11-mer occurs hundreds of times by chance, so k-mers are a base longer.
LARGE = 1e8
FULLY_INDEXED = 3e6  # bases. A larger reference indexes fewer of its k-mers, since its reads find near relatives.
MAX_STEP = 8
SEEDS = ("seed_starts", "seed_references", "seed_positions")
BUCKETS_PER_BASE = 2  # In a small reference k-mers share buckets. That costs a few chance votes, and keeps it small.


@dataclass(frozen=True)
class Index:
    """Its fields are the arrays of the model file. `Seeds` and `kernels.planes` explain them."""

    sizes: np.ndarray  # k, the step between indexed k-mers, and the median length of a reference
    search_constants: np.ndarray
    offsets: np.ndarray  # Reference r is bases offsets[r]:offsets[r + 1] of the planes.
    planes: np.ndarray
    seed_starts: np.ndarray
    seed_references: np.ndarray
    seed_positions: np.ndarray

    @classmethod
    def build(cls, sequences: Sequences, members: np.ndarray) -> "Index":
        """Index sequences[members[r]] as reference r."""
        from q2_taxoclass.search.kernels.planes import n_words, write_planes

        lengths = sequences.lengths[members]
        offsets = offsets_of(lengths)
        planes = np.zeros((n_words(offsets[-1]), 4), np.uint64)
        write_planes(*sequences.arrays, members, offsets, planes)

        k = K + int(offsets[-1] > LARGE)
        step = int(np.clip(round(np.cbrt(offsets[-1] / FULLY_INDEXED)), 1, MAX_STEP))
        sizes = np.array([k, step, np.median(lengths)], np.int64)
        return cls(
            sizes, as_record(SearchConstants()), offsets, planes.ravel(), *_list_seeds(sequences, members, k, step)
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Index":
        return cls(**{field.name: arrays[field.name] for field in fields(cls)})

    @property
    def arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def check(self) -> None:
        """Raise DamagedModel unless the arrays are safe to search."""
        self._check_sequences()
        arrays, k = self.arrays, int(self.sizes[0])
        n_entries = len(check_array(arrays, "seed_references", np.uint32, below=len(self)))
        check_array(arrays, "seed_positions", np.uint16, n_entries, below=MAX_LENGTH)
        require(1 < len(check_offsets(arrays, "seed_starts", None, n_entries)) <= 4**k + 1, "seed_starts")

    def _check_sequences(self) -> None:
        from q2_taxoclass.search.kernels.planes import n_words

        arrays = self.arrays
        k, step, _ = check_array(arrays, "sizes", np.int64, 3, 1, MAX_LENGTH + 1).tolist()
        require(k <= 15 and step <= 64, "sizes")
        require(1 <= self.constants.n_end_hits <= MAX_HITS and 0 <= self.constants.covering <= 1, "search_constants")
        require(len(self.offsets) > 1, "offsets")
        lengths = np.diff(check_offsets(arrays, "offsets", None, self.offsets[-1]))
        require(lengths.max() <= MAX_LENGTH, "offsets")
        check_array(arrays, "planes", np.uint64, 4 * n_words(self.offsets[-1]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def median_length(self) -> int:
        return int(self.sizes[2])

    @cached_property
    def constants(self) -> SearchConstants:
        return check_constants(self.arrays, "search_constants", SearchConstants)

    def sequences(self, references: np.ndarray) -> Sequences:
        from q2_taxoclass.search.kernels.planes import read_planes

        starts = self.offsets[references]
        offsets = offsets_of(self.offsets[references + 1] - starts)
        sequences = Sequences(np.empty(offsets[-1], np.uint8), offsets)
        read_planes(self.planes.reshape(-1, 4), starts, *sequences.arrays)
        return sequences

    def with_fixed_budget(self, times: float = 1) -> "Index":
        """Return an index whose search reads so many times the entries that it would among 100,000 references."""
        constants = self.constants._replace(budget=times * SearchConstants().budget / self._budget_factor)
        return replace(self, search_constants=as_record(constants))

    @property
    def _budget_factor(self) -> float:
        return max(len(self) / 100_000, 1)

    def search(
        self,
        reads: Sequences,
        n_hits: int,
        compare: bool = False,
        hidden: Hidden | None = None,
    ) -> Hits:
        """Align each read, as it lies, to the `n_hits` references that share most seeds with it.

        A whole gene gets half as many, and a read for which many tie gets more.

        `compare` prepares the hits for comparing with each other. The ends of a read that some of its near references
        lack are then left out for all, and an end that they match poorly gets further hits of its own.
        """
        from q2_taxoclass.search.kernels.alignment import align
        from q2_taxoclass.search.kernels.stretches import find_poor_ends, narrow_stretches

        lengths, every, planes = reads.lengths, np.arange(len(reads)), self.planes.reshape(-1, 4)
        n_hits, longest = min(n_hits, MAX_HITS), lengths.max(initial=0)
        n_wanted = np.where(lengths > self.constants.long_read, (n_hits + 1) // 2, n_hits)
        stretches = np.column_stack([np.zeros_like(lengths), lengths]).astype(np.int32)
        hits = Hits.unaligned(reads, stretches, *self._propose(reads, n_wanted, hidden))
        align(reads, every, planes, self.offsets, hits)
        if not compare:
            return hits

        room = np.empty(MAX_HITS), np.empty((2, longest + 1), np.int32)
        narrow_stretches(hits.offsets, hits.table, stretches, self.median_length, self.constants, *room)
        align(reads, every[np.diff(stretches).ravel() < lengths], planes, self.offsets, hits)

        ends = np.zeros((len(reads), 2), np.int64)
        find_poor_ends(*reads.arrays, hits, self.constants, np.empty((longest, 2), np.int64), ends)
        if not ends.any():
            return hits
        offsets, table = self._propose(
            reads.slices(*ends.T), np.full(len(reads), int(self.constants.n_end_hits)), hidden, hits
        )
        table["diagonal"] -= ends[rows_of(offsets), 0]
        table["votes"] = 0  # They cannot be compared with those of the whole read.
        others = Hits.unaligned(reads, stretches, offsets, table)
        align(reads, every[np.diff(offsets) > 0], planes, self.offsets, others)
        return hits.followed_by(others)

    def _propose(
        self, reads: Sequences, n_wanted: np.ndarray, hidden: Hidden | None, known: Hits | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the offsets and the table of the hits that seeds propose, apart from any that are known."""
        from q2_taxoclass.search.kernels.seeds import Seeds
        from q2_taxoclass.search.kernels.voting import References, Request, propose

        (k, step, _), (budget, short_read, long_read, *_) = self.sizes.tolist(), self.constants
        seeds = Seeds(k, step, self.seed_starts, self.seed_references, self.seed_positions)
        budgets = (budget * self._budget_factor * reads.lengths.clip(short_read, long_read)).astype(np.int64)
        excluded = (known.offsets, known.table) if known else (np.zeros(len(reads) + 1, np.int64), np.empty(0, HIT))
        request = Request(n_wanted, 0 if known else MAX_HITS, budgets, hidden or Hidden.nothing(), *excluded)
        return propose(reads, seeds, References(self.planes.reshape(-1, 4), self.offsets), request)


def restore_seeds(arrays: Arrays) -> Arrays:
    """Return the arrays of a model that was stored without its SEEDS, with them in their place after the planes."""
    index = Index.from_arrays(arrays | dict.fromkeys(SEEDS, np.empty(0)))
    index._check_sequences()
    every, names = np.arange(len(index)), list(arrays)
    seeds = dict(zip(SEEDS, _list_seeds(index.sequences(every), every, *index.sizes[:2].tolist()), strict=True))
    return {name: arrays[name] for name in names[: names.index("planes") + 1]} | seeds | arrays


def _list_seeds(
    sequences: Sequences, members: np.ndarray, k: int, step: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    from q2_taxoclass.search.kernels.seeds import Seeds, index_seeds

    def with_room(n_entries: int) -> Seeds:
        return Seeds(k, step, starts, np.empty(n_entries, np.uint32), np.empty(n_entries, np.uint16))

    lengths = sequences.lengths[members]
    room, starts = (
        np.empty((2, lengths.max()), np.int64),
        np.zeros(int(min(4**k, BUCKETS_PER_BASE * lengths.sum()) // step) + 2, np.int64),
    )
    index_seeds(*sequences.arrays, members, with_room(0), True, *room)
    seeds = with_room(np.cumsum(starts, out=starts)[-1])
    index_seeds(*sequences.arrays, members, seeds, False, *room)
    return starts[:-1], seeds.references, seeds.positions
