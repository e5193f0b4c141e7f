"""The frame: the fixed number of bases, from the references' start, that a network sees."""

from dataclasses import dataclass

import numpy as np

from q2_taxoclass.core.sequences import BREAK, Sequences
from q2_taxoclass.locate.stretches import Located
from q2_taxoclass.runtime.arrays import Arrays

MIN_COVERED = 0.9  # of the length of the short references


def fit_frame(references: Sequences, length: int) -> Arrays:
    return {"frame": np.array([length, MIN_COVERED * min(np.percentile(references.lengths, 1), length)], np.int64)}


@dataclass(frozen=True)
class Frame:
    length: int
    shortest: int

    @classmethod
    def of(cls, arrays: Arrays) -> "Frame":
        return cls(*arrays["frame"].tolist())

    def fill(self, reads: Located) -> tuple[Sequences, np.ndarray]:
        """Return the reads that cover the frame, each padded to start where the references do, and which they are."""
        paddings = (-reads.shifts).tolist()
        # After the break in an unmerged pair, positions are unknown.
        parts = [
            read.partition(BREAK)[0][: max(self.length - n, 0)]
            for read, n in zip(reads.stretches, paddings, strict=True)
        ]
        covers = np.array([len(part) >= self.shortest for part in parts], bool)
        return Sequences.pack(bytes(paddings[i]) + parts[i] for i in np.flatnonzero(covers)), covers
