"""Reference sequences, ready to be searched."""

from collections.abc import Iterable
from dataclasses import dataclass, fields

import numpy as np

from q2_taxoclass.core.arrays import Arrays, check_array, check_offsets, require
from q2_taxoclass.core.sequences import ANY_BASE, MAX_LENGTH, Sequences, offsets_of, ranges
from q2_taxoclass.search.hits import MAX_HITS, Hits

K = 11
# In a reference of more bases, every 11-mer occurs hundreds of times by chance, so k-mers are a base longer.
LARGE = 1e8
FULLY_INDEXED = 3e6  # bases. A larger reference indexes fewer of its k-mers, since its reads find near relatives.
MAX_STEP = 8
BUCKETS_PER_BASE = 2  # In a small reference k-mers share buckets. That costs a few chance votes, and keeps it small.
BUDGET = 48  # entries of the index that a search reads, for each base of a read and each 100,000 references


@dataclass(frozen=True)
class Index:
    """Its fields are the arrays of the model file. `Seeds` and `kernels.planes` explain them."""

    constants: np.ndarray  # k, the step between indexed k-mers, the usual length of a reference, and BUDGET
    offsets: np.ndarray  # Reference r is bases offsets[r]:offsets[r + 1] of the planes.
    planes: np.ndarray
    seed_starts: np.ndarray
    seed_references: np.ndarray
    seed_positions: np.ndarray
    id_offsets: np.ndarray
    id_bytes: np.ndarray

    @classmethod
    def build(cls, sequences: Sequences, members: np.ndarray, ids: Iterable[object]) -> "Index":
        """Index sequences[members[r]] as reference r, with the ID ids[r]."""
        from q2_taxoclass.search.kernels.planes import n_words, write_planes
        from q2_taxoclass.search.kernels.seeds import Seeds, index_seeds

        names, lengths = Sequences.pack(str(name).encode() for name in ids), sequences.lengths[members]
        offsets = offsets_of(lengths)
        planes = np.zeros((n_words(offsets[-1]), 4), np.uint64)
        write_planes(*sequences.arrays, members, offsets, planes)

        k = K + int(offsets[-1] > LARGE)
        step = int(np.clip(round(np.cbrt(offsets[-1] / FULLY_INDEXED)), 1, MAX_STEP))
        starts = np.zeros(int(min(4**k, BUCKETS_PER_BASE * offsets[-1]) // step) + 2, np.int64)
        index_seeds(*sequences.arrays, members, Seeds(k, step, starts, *_entries(0)), True)
        seeds = Seeds(k, step, np.cumsum(starts, out=starts), *_entries(starts[-1]))
        index_seeds(*sequences.arrays, members, seeds, False)

        constants = np.array([k, step, np.median(lengths), BUDGET], np.int64)
        return cls(
            constants,
            offsets,
            planes.ravel(),
            starts[:-1],
            seeds.references,
            seeds.positions,
            names.offsets,
            names.bases,
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Index":
        return cls(**{field.name: arrays[field.name] for field in fields(cls)})

    @property
    def arrays(self) -> Arrays:
        return dict(vars(self))

    def check(self) -> None:
        """Raise DamagedModel unless the arrays are safe to search."""
        from q2_taxoclass.search.kernels.planes import n_words

        arrays = self.arrays
        k, step, *_ = check_array(arrays, "constants", np.int64, 4, 1, MAX_LENGTH + 1).tolist()
        require(k <= 15 and step <= 64, "constants")
        require(len(self.offsets) > 1, "offsets")
        lengths = np.diff(check_offsets(arrays, "offsets", None, self.offsets[-1]))
        require(lengths.max() <= MAX_LENGTH, "offsets")
        check_array(arrays, "planes", np.uint64, 4 * n_words(self.offsets[-1]))
        n_entries = len(check_array(arrays, "seed_references", np.uint32, below=len(self)))
        check_array(arrays, "seed_positions", np.uint16, n_entries, below=MAX_LENGTH)
        require(1 < len(check_offsets(arrays, "seed_starts", None, n_entries)) <= 4**k + 1, "seed_starts")
        check_offsets(arrays, "id_offsets", len(self), len(check_array(arrays, "id_bytes", np.uint8)))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def usual_length(self) -> int:
        return int(self.constants[2])

    def id_of(self, reference: int) -> str:
        return self.id_bytes[slice(*self.id_offsets[reference : reference + 2])].tobytes().decode(errors="replace")

    def sequences(self, references: np.ndarray) -> Sequences:
        from q2_taxoclass.search.kernels.planes import MARGIN

        starts, ends = self.offsets[references], self.offsets[references + 1]
        words, bits = np.divmod(MARGIN + ranges(starts, ends)[1], 64)
        planes = self.planes.reshape(-1, 4)[words] >> bits.astype(np.uint64)[:, None] & np.uint64(1)
        codes = np.packbits(planes.astype(bool), axis=1, bitorder="little").ravel()
        return Sequences(np.where(codes, codes, np.uint8(ANY_BASE)), offsets_of(ends - starts))

    def search(
        self,
        reads: Sequences,
        n_hits: int,
        compare: bool = False,
        hidden: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> Hits:
        """Align each read, as it lies, to the `n_hits` references that share most seeds with it.

        A whole gene gets half as many, and a read for which many tie gets more.

        `compare` prepares the hits for comparing with each other. The ends of a read that some of its near references
        lack are then left out for all, and an end that they match poorly gets further hits of its own.

        `hidden` is a group for each reference and for each read, which does not see the references of its own group.
        """
        from q2_taxoclass.search.kernels.search import Effort, search
        from q2_taxoclass.search.kernels.seeds import Seeds

        k, step, usual_length, budget = self.constants.tolist()
        seeds = Seeds(k, step, self.seed_starts, self.seed_references, self.seed_positions)
        effort = Effort(min(n_hits, MAX_HITS), budget * max(len(self) / 100_000, 1.0), compare, usual_length)
        groups = (side.astype(np.int32) for side in hidden or (np.empty(0), np.empty(0)))
        return search(*reads.arrays, seeds, self.planes.reshape(-1, 4), self.offsets, effort, *groups)


def _entries(n: int) -> tuple[np.ndarray, np.ndarray]:
    return np.empty(n, np.uint32), np.empty(n, np.uint16)
