"""Lining reads up with the stretch of the marker that a network was trained on.

A network sees a fixed number of bases. Landmarks, which are common k-mers at a steady position in the references,
show where a read starts relative to them, so that primers or a longer amplicon do not shift what the network sees.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from q2_taxoclass.classifiers.neural.encoders import base_codes, find, kmer_codes
from q2_taxoclass.core.arrays import Arrays
from q2_taxoclass.core.sequences import Sequences

K = 10
SAMPLE = 2000  # references
MIN_SHARE = 0.01  # of the references, for a k-mer to be a landmark
JITTER = 4  # bases by which insertions and deletions move a landmark
MIN_AGREEING = 6  # landmarks
MIN_COVERED = 0.9  # of the length of the short references


def fit_frame(references: Sequences, length: int) -> Arrays:
    sample = references.take(np.arange(0, len(references), 1 + len(references) // SAMPLE))
    kmers = kmer_codes(base_codes(sample, length), K)
    places = pd.Series(np.nonzero(kmers >= 0)[1]).groupby(kmers[kmers >= 0])
    spread = places.quantile(0.95) - places.quantile(0.05)
    landmarks = places.median()[(places.size() >= max(MIN_SHARE * len(sample), 3)) & (spread <= JITTER)]
    shortest = int(MIN_COVERED * min(np.percentile(references.lengths, 1), length))
    return {
        "frame": np.array([length, shortest], np.int64),
        "landmarks": landmarks.index.to_numpy(np.uint32),
        "landmark_places": landmarks.to_numpy().astype(np.uint16),
    }


@dataclass(frozen=True)
class Frame:
    length: int
    shortest: int
    landmarks: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, arrays: Arrays) -> "Frame":
        length, shortest = arrays["frame"].tolist()
        return cls(length, shortest, arrays["landmarks"], arrays["landmark_places"])

    def place(self, reads: Sequences) -> tuple[Sequences, np.ndarray]:
        """Return the reads that cover the frame, each starting where the references do, and which they are."""
        placed, covers = [], np.zeros(len(reads), bool)
        for i, read in enumerate(reads):
            shift = self._shift(np.frombuffer(bytearray(read), np.uint8))
            window = (bytes(max(-shift, 0)) + read[max(shift, 0) :])[: self.length]
            # After the break in an unmerged pair, positions are unknown.
            window = window[: max(-shift, 0)] + window[max(-shift, 0) :].partition(b"\0")[0]
            covers[i] = len(window) - max(-shift, 0) >= self.shortest
            placed += [window] * int(covers[i])
        return Sequences.pack(placed), covers

    def _shift(self, read: np.ndarray) -> int:
        """Return how many bases of the read come before the references' first."""
        found = find(self.landmarks, kmer_codes(read[None], K)[0])
        shifts = np.flatnonzero(found >= 0) - self.places[found[found >= 0]]
        if len(shifts) < MIN_AGREEING:
            return 0
        shift = int(np.sort(shifts)[len(shifts) // 2])
        agreeing = np.count_nonzero(abs(shifts - shift) <= JITTER)
        return shift if abs(shift) > JITTER and agreeing >= MIN_AGREEING else 0
