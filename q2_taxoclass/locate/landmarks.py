"""Landmarks: k-mers that show where the references begin and end on a read.

A landmark is a k-mer that several references have, usually near their start or their end. Each one in a read votes for
the place of that end. What lies beyond is a primer, an adapter or another region of the gene.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from q2_taxoclass.core.sequences import Sequences, rows_of
from q2_taxoclass.runtime.arrays import Arrays, check_array

K = 10
REACH = 80  # bases from an end. With 15% errors a read still has a dozen of the k-mers there.
JITTER = 3  # bases by which insertions and deletions move a landmark
MIN_AGREEING = 8  # landmarks. Chance gives so many only through an exact match of 17 bases.
MIN_REFERENCES = 3
SAMPLED_BASES = 1 << 20
ORDINARY = 99.8  # percent of the references. An overhang that no more of them have is not the reference's own extent.
UNKNOWN = -(1 << 30)


@dataclass(frozen=True)
class Landmarks:
    keys: np.ndarray  # uint32: twice the k-mer, plus 1 if it marks the end
    offsets: np.ndarray  # uint8: the usual number of bases between it and that end
    weights: np.ndarray  # uint8: more if more references have it
    tolerance: int  # bases by which the references themselves run past the ends

    @classmethod
    def none(cls) -> "Landmarks":
        return cls(np.empty(0, np.uint32), np.empty(0, np.uint8), np.empty(0, np.uint8), 0)

    @classmethod
    def fit(cls, sample: Sequences, max_length: int) -> "Landmarks":
        """Learn from references that lie on one strand."""
        from q2_taxoclass.core.kernels.sequences import write_kmers

        kmers, owners = np.full(len(sample.bases), -1), rows_of(sample.offsets)
        write_kmers(sample.bases, K, kmers)
        before = np.arange(len(kmers)) - sample.offsets[owners]
        after = sample.lengths[owners] - before - K
        usable = (kmers > 0) & (after >= 0)
        columns = []
        for side, distances in enumerate([before, after]):
            pairs = np.sort(kmers[usable] << 16 | distances[usable])
            firsts = np.flatnonzero(np.diff(pairs >> 16, prepend=-1))
            counts = np.diff(firsts, append=len(pairs))
            # The median over all its references, so that a few partial ones put no landmark in the middle of the gene.
            found, medians = np.divmod(pairs[firsts + counts // 2], 1 << 16)
            kept = (counts >= MIN_REFERENCES) & (medians <= REACH)
            columns.append(
                [2 * found[kept] + side, medians[kept], np.ceil(255 * (counts[kept] / len(sample)).clip(max=1))]
            )
        keys, offsets, weights = np.hstack(columns)
        arrays = keys.astype(np.uint32), offsets.astype(np.uint8), weights.astype(np.uint8)
        overhangs = cls(*arrays, 0).overhangs(sample, max_length).max(axis=1)
        return cls(*arrays, max(int(np.percentile(overhangs, ORDINARY)), JITTER + 1))

    @property
    def arrays(self) -> Arrays:
        arrays = {"keys": self.keys, "offsets": self.offsets, "weights": self.weights}
        return {f"landmark_{name}": one for name, one in (arrays | {"tolerance": np.array([self.tolerance])}).items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Landmarks":
        keys = check_array(arrays, "landmark_keys", np.uint32, below=2 * 4**K)
        offsets = check_array(arrays, "landmark_offsets", np.uint8, len(keys), below=REACH + 1)
        weights = check_array(arrays, "landmark_weights", np.uint8, len(keys))
        return cls(keys, offsets, weights, check_array(arrays, "landmark_tolerance", np.int64, 1).item())

    def ends(self, sequences: Sequences, max_length: int) -> np.ndarray:
        """Return a row for each sequence, with the positions of the references' start and end on it, or UNKNOWN."""
        from q2_taxoclass.locate.kernels.landmarks import find_ends

        return find_ends(*sequences.arrays, self._table, max_length)

    def overhangs(self, sequences: Sequences, max_length: int) -> np.ndarray:
        """Return a row for each sequence, with its numbers of bases before the start and after the end."""
        ends = self.ends(sequences, max_length)
        return np.where(ends == UNKNOWN, 0, np.column_stack([ends[:, 0], sequences.lengths - ends[:, 1]])).clip(min=0)

    @cached_property
    def _table(self) -> np.ndarray:
        table = np.zeros((2 * 4**K, 2), np.uint8)
        table[self.keys] = np.column_stack([self.offsets, self.weights])
        return table.reshape(-1, 2, 2)
