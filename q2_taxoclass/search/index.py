"""Reference sequences, ready to be searched.

A search has two halves. The k-mers of a read vote for the references that have them (`kernels.proposing`), and the
read is aligned to those with most votes (`kernels.alignment`).
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from q2_taxoclass.core.sequences import MAX_LENGTH, Sequences, offsets_of, rows_of
from q2_taxoclass.runtime.arrays import Arrays, as_record, check_array, check_constants, check_offsets, require
from q2_taxoclass.search.constants import SearchConstants
from q2_taxoclass.search.hits import BLOCK, HIT, MAX_HITS, Hidden, Hits

if TYPE_CHECKING:
    from q2_taxoclass.search.kernels.planes import References
    from q2_taxoclass.search.kernels.proposing import Proposals

K = 11
# In a reference of more bases, every 11-mer occurs hundreds of times by chance, so k-mers are a base longer.
LARGE_REFERENCE = 1e8
FULLY_INDEXED = 3e6  # bases. A larger reference indexes fewer of its k-mers, since its reads find near relatives.
MAX_STEP = 8
BUCKETS_PER_BASE = 2  # In a small reference k-mers share buckets. That costs a few chance votes, and keeps it small.
SEEDS = ("seed_starts", "seed_references", "seed_positions")  # the arrays that `restore_seeds` can make again


@dataclass(frozen=True)
class Index:
    """Its fields are the arrays of the model file. `kernels.seeds` and `kernels.planes` explain them."""

    sizes: np.ndarray  # k, the step between indexed k-mers, and the median length of a reference
    search_constants: np.ndarray
    offsets: np.ndarray  # Reference r is bases offsets[r]:offsets[r + 1] of the planes.
    planes: np.ndarray
    seed_starts: np.ndarray
    seed_references: np.ndarray
    seed_positions: np.ndarray

    @classmethod
    def build(cls, sequences: Sequences, members: np.ndarray, step: int | None = None) -> "Index":
        """Index sequences[members[r]] as reference r, by one k-mer in `step`. The default grows with their size."""
        from q2_taxoclass.search.kernels.planes import References, n_words, write_planes

        lengths = sequences.lengths[members]
        offsets = offsets_of(lengths)
        n_bases = offsets[-1]
        planes = np.zeros((n_words(n_bases), 4), np.uint64)
        write_planes(*sequences.arrays, members, References(planes, offsets))

        k = K + 1 if n_bases > LARGE_REFERENCE else K
        step = step or int(np.clip(round(np.cbrt(n_bases / FULLY_INDEXED)), 1, MAX_STEP))
        return cls(
            sizes=np.array([k, step, np.median(lengths)], np.int64),
            search_constants=as_record(SearchConstants()),
            offsets=offsets,
            planes=planes.ravel(),
            **_seed_arrays(sequences, members, k, step),
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Index":
        return cls(**{field.name: arrays[field.name] for field in fields(cls)})

    @property
    def arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def check(self) -> None:
        """Raise DamagedModel unless the arrays are safe to search."""
        self._check_all_but_seeds()
        arrays = self.arrays
        n_entries = len(check_array(arrays, "seed_references", np.uint32, below=len(self)))
        check_array(arrays, "seed_positions", np.uint16, n_entries, below=MAX_LENGTH)
        n_buckets = len(check_offsets(arrays, "seed_starts", None, n_entries)) - 1
        require(0 < n_buckets <= 4**self.k, "seed_starts")

    def _check_all_but_seeds(self) -> None:
        from q2_taxoclass.search.kernels.planes import n_words

        arrays = self.arrays
        check_array(arrays, "sizes", np.int64, 3, 1, MAX_LENGTH + 1)
        require(self.k <= 15 and self.step <= 64, "sizes")
        require(_are_safe(self.constants), "search_constants")
        require(len(self.offsets) > 1, "offsets")
        lengths = np.diff(check_offsets(arrays, "offsets", None, self.offsets[-1]))
        require(lengths.max() <= MAX_LENGTH, "offsets")
        check_array(arrays, "planes", np.uint64, 4 * n_words(self.offsets[-1]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def k(self) -> int:
        return int(self.sizes[0])

    @property
    def step(self) -> int:
        return int(self.sizes[1])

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
        read_planes(self._references.planes, starts, *sequences.arrays)
        return sequences

    def with_fixed_budget(self, times: float = 1) -> "Index":
        """Return an index whose search reads so many times the entries that it would among 100,000 references."""
        constants = self.constants._replace(budget=times * SearchConstants().budget / self._budget_factor)
        return replace(self, search_constants=as_record(constants))

    def search(
        self,
        reads: Sequences,
        n_hits: int,
        compare: bool = False,
        hidden: Hidden | None = None,
        stops_early: bool = False,
    ) -> Hits:
        """Align each read, as it lies, to the `n_hits` references that share most seeds with it.

        A whole gene gets half as many, and a read for which many tie gets more.

        `compare` prepares the hits for comparing with each other. The ends of a read that some of its near references
        lack are then left out for all, and an end that they match poorly gets further hits of its own.

        `stops_early` is for a caller that needs only the references about as near as the nearest. If there is a near
        one, fewer seeds vote, and if few are close to it, fewer are aligned.
        """
        n_hits = min(n_hits, MAX_HITS)
        n_wanted = np.where(reads.lengths > self.constants.long_read, (n_hits + 1) // 2, n_hits)
        hits = self._align_whole(reads, *self._propose(reads, n_wanted, hidden, stops_early), stops_early)
        if not compare:
            return hits
        self._keep_common_stretches(reads, hits)
        return self._with_hits_for_poor_ends(reads, hits, hidden)

    def align(self, reads: Sequences, offsets: np.ndarray, references: np.ndarray, diagonals: np.ndarray) -> Hits:
        """Align the whole of read i to references[offsets[i]:offsets[i + 1]], starting near these diagonals."""
        table = np.zeros(len(references), HIT)
        table["reference"] = references
        table["diagonal"] = diagonals
        return self._align_whole(reads, offsets, table)

    def _align_whole(self, reads: Sequences, offsets: np.ndarray, table: np.ndarray, stops_early: bool = False) -> Hits:
        from q2_taxoclass.search.kernels.alignment import align

        stretches = np.column_stack([np.zeros(len(reads)), reads.lengths]).astype(np.int32)
        hits = Hits.unaligned(reads, stretches, offsets, table)
        return align(reads, np.arange(len(reads)), self._references, self.constants, hits, stops_early)

    def _keep_common_stretches(self, reads: Sequences, hits: Hits) -> None:
        from q2_taxoclass.search.kernels.stretches import narrow_stretches

        narrow_stretches(hits, self.median_length, self.constants)
        is_narrowed = np.diff(hits.stretches).ravel() < reads.lengths
        self._align(reads, is_narrowed, hits)

    def _with_hits_for_poor_ends(self, reads: Sequences, hits: Hits, hidden: Hidden | None) -> Hits:
        from q2_taxoclass.search.kernels.stretches import find_poor_ends

        starts, ends = find_poor_ends(reads, hits, self.constants).T
        if not ends.any():
            return hits
        n_wanted = np.full(len(reads), int(self.constants.n_end_hits))
        offsets, table = self._propose(reads.slices(starts, ends), n_wanted, hidden, known=hits)
        table["diagonal"] -= starts[rows_of(offsets)]
        table["votes"] = 0  # They cannot be compared with those of the whole read.
        others = Hits.unaligned(reads, hits.stretches, offsets, table)
        self._align(reads, np.diff(offsets) > 0, others)
        return hits.followed_by(others)

    def _propose(
        self,
        reads: Sequences,
        n_wanted: np.ndarray,
        hidden: Hidden | None,
        stops_early: bool = False,
        known: Hits | None = None,
    ) -> "Proposals":
        """Return the hits that seeds propose, apart from any that are known."""
        from q2_taxoclass.search.kernels.proposing import Proposals, Request, propose
        from q2_taxoclass.search.kernels.seeds import Seeds

        constants = self.constants
        counted_bases = reads.lengths.clip(constants.short_read, constants.long_read)
        request = Request(
            n_wanted=n_wanted,
            most_tied=0 if known else MAX_HITS,
            budgets=(constants.budget * self._budget_factor * counted_bases).astype(np.int64),
            stops_early=stops_early,
            hidden=hidden or Hidden.nothing(),
            known=Proposals(known.offsets, known.table) if known else Proposals.none(len(reads)),
            constants=constants,
        )
        seeds = Seeds(self.k, self.step, self.seed_starts, self.seed_references, self.seed_positions)
        return propose(reads, seeds, self._references, request)

    def _align(self, reads: Sequences, is_chosen: np.ndarray, hits: Hits) -> None:
        from q2_taxoclass.search.kernels.alignment import align

        if is_chosen.any():
            align(reads, np.flatnonzero(is_chosen), self._references, self.constants, hits)

    @property
    def _references(self) -> "References":
        from q2_taxoclass.search.kernels.planes import References

        return References(self.planes.reshape(-1, 4), self.offsets)

    @property
    def _budget_factor(self) -> float:
        return max(len(self) / 100_000, 1)


def restore_seeds(arrays: Arrays) -> Arrays:
    """Return the arrays of a model that was stored without its SEEDS, with them in their place after the planes."""
    index = Index.from_arrays(arrays | dict.fromkeys(SEEDS, np.empty(0)))
    index._check_all_but_seeds()
    every = np.arange(len(index))
    seeds = _seed_arrays(index.sequences(every), every, index.k, index.step)
    names = list(arrays)
    up_to_planes = {name: arrays[name] for name in names[: names.index("planes") + 1]}
    return up_to_planes | seeds | arrays


def _seed_arrays(sequences: Sequences, members: np.ndarray, k: int, step: int) -> Arrays:
    from q2_taxoclass.search.kernels.seeds import index_seeds

    n_buckets = int(min(4**k, BUCKETS_PER_BASE * sequences.lengths[members].sum()) // step)
    seeds = index_seeds(sequences, members, k, step, n_buckets)
    return dict(zip(SEEDS, (seeds.starts, seeds.references, seeds.positions), strict=True))


def _are_safe(constants: SearchConstants) -> bool:
    """Tell whether the kernels stay within their arrays with these constants, which come from a file."""
    return (
        min(constants) >= 0
        and 1 <= constants.n_end_hits <= MAX_HITS
        and constants.covering <= 1
        and constants.min_matches <= BLOCK
    )
