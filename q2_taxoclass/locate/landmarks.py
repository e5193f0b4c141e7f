"""Landmarks: k-mers that show where the references begin and end on a read.

A landmark is a k-mer that several references have, usually near their start or their end. Each one in a read votes for
the place of that end. What lies beyond is a primer, an adapter or another region of the gene.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from q2_taxoclass.core.sequences import Sequences, rows_of
from q2_taxoclass.locate.constants import JITTER, LANDMARK_REACH, LANDMARK_SIZE, UNKNOWN, LandmarkConstants
from q2_taxoclass.runtime.arrays import Arrays, as_record, check_array, check_constants, defaults

MIN_REFERENCES = 3  # that have a landmark
SAMPLED_BASES = 1 << 20  # of the references, from which the landmarks are learnt
ORDINARY = 99.8  # percent of the references. An overhang that no more of them have is not the reference's own extent.
N_KEYS = 2 * 4**LANDMARK_SIZE


@dataclass(frozen=True)
class Landmarks:
    keys: np.ndarray  # uint32: twice the k-mer, plus 1 if it marks the end
    offsets: np.ndarray  # uint8: the usual number of bases between it and that end
    weights: np.ndarray  # uint8: more if more references have it
    tolerance: int  # bases by which the references themselves run past the ends
    constants: LandmarkConstants = field(default_factory=lambda: defaults(LandmarkConstants))

    @classmethod
    def none(cls) -> "Landmarks":
        return cls(np.empty(0, np.uint32), np.empty(0, np.uint8), np.empty(0, np.uint8), tolerance=0)

    @classmethod
    def fit(cls, sample: Sequences, max_length: int) -> "Landmarks":
        """Learn from references that lie on one strand."""
        from q2_taxoclass.core.kernels.sequences import write_kmers

        kmers = np.full(len(sample.bases), -1)
        write_kmers(sample.bases, LANDMARK_SIZE, kmers)
        references = rows_of(sample.offsets)
        n_before = np.arange(len(kmers)) - sample.offsets[references]
        n_after = sample.lengths[references] - n_before - LANDMARK_SIZE
        is_usable = (kmers > 0) & (n_after >= 0)  # Poly-A stands for an ambiguous k-mer in the kernel.

        of_start = _near_an_end(2 * kmers[is_usable], n_before[is_usable])
        of_end = _near_an_end(2 * kmers[is_usable] + 1, n_after[is_usable])
        keys, offsets, counts = np.hstack([of_start, of_end])
        weights = np.ceil(255 * (counts / len(sample)).clip(max=1))
        landmarks = cls(keys.astype(np.uint32), offsets.astype(np.uint8), weights.astype(np.uint8), tolerance=0)

        overhangs = landmarks.overhangs(sample, max_length).max(axis=1)
        return replace(landmarks, tolerance=max(int(np.percentile(overhangs, ORDINARY)), JITTER + 1))

    @property
    def arrays(self) -> Arrays:
        return {
            "landmark_keys": self.keys,
            "landmark_offsets": self.offsets,
            "landmark_weights": self.weights,
            "landmark_tolerance": np.array([self.tolerance]),
            "landmark_constants": as_record(self.constants),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Landmarks":
        keys = check_array(arrays, "landmark_keys", np.uint32, below=N_KEYS)
        return cls(
            keys=keys,
            offsets=check_array(arrays, "landmark_offsets", np.uint8, len(keys), below=LANDMARK_REACH + 1),
            weights=check_array(arrays, "landmark_weights", np.uint8, len(keys)),
            tolerance=check_array(arrays, "landmark_tolerance", np.int64, 1).item(),
            constants=check_constants(arrays, "landmark_constants", LandmarkConstants),
        )

    def ends(self, sequences: Sequences, max_length: int) -> np.ndarray:
        """Return a row for each sequence, with the positions of the references' start and end on it, or UNKNOWN."""
        from q2_taxoclass.locate.kernels.landmarks import find_ends

        return find_ends(sequences, self._table, max_length, int(self.constants.min_agreeing))

    def overhangs(self, sequences: Sequences, max_length: int) -> np.ndarray:
        """Return a row for each sequence, with its numbers of bases before the start and after the end."""
        ends = self.ends(sequences, max_length)
        overhangs = np.column_stack([ends[:, 0], sequences.lengths - ends[:, 1]])
        return np.where(ends == UNKNOWN, 0, overhangs).clip(min=0)

    @cached_property
    def _table(self) -> np.ndarray:
        """A uint32 for each k-mer, whose bytes are its offset and weight for the start, and then for the end."""
        from q2_taxoclass.runtime.vectors import aligned_zeros

        table = aligned_zeros((N_KEYS, 2), np.uint8)
        table[self.keys] = np.column_stack([self.offsets, self.weights])
        return table.ravel().view(np.uint32)


def _near_an_end(keys: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Take each place where a key occurs. Return three rows: the keys that are landmarks, their offsets and counts."""
    keys, distances = np.divmod(np.sort(keys << 16 | distances), 1 << 16)
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    counts = np.diff(firsts, append=len(keys))
    # The median over all its references, so that a few partial ones put no landmark in the middle of the gene.
    medians = distances[firsts + counts // 2]
    is_landmark = (counts >= MIN_REFERENCES) & (medians <= LANDMARK_REACH)
    return np.stack([keys[firsts], medians, counts])[:, is_landmark]
