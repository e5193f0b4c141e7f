"""Kernels of the landmarks. Row x of a uint8 table is k-mer x's offset from one end, and its weight, which may be 0."""

import numpy as np

from q2_taxoclass.core.kernels.jit import inner_kernel, kernel
from q2_taxoclass.core.kernels.sequences import longest, write_kmers
from q2_taxoclass.core.landmarks import JITTER, MIN_AGREEING, REACH, UNKNOWN, K
from q2_taxoclass.core.sequences import MIN_BASES

MARGIN = REACH + JITTER  # An end may be so far outside the read.


@kernel
def find_ends(bases: np.ndarray, offsets: np.ndarray, table: np.ndarray, max_length: int) -> np.ndarray:
    """Return int64[n, 2]: where the references' start and end fall on each sequence, or UNKNOWN."""
    ends = np.full((len(offsets) - 1, 2), UNKNOWN, np.int64)
    kmers = np.empty(longest(offsets), np.int64)
    votes = np.zeros((2, len(kmers) + 2 * MARGIN + 1), np.int64)  # weight << 16 | number of k-mers
    for i in range(len(ends)):
        size = offsets[i + 1] - offsets[i] + 2 * MARGIN + 1
        for position in range(write_kmers(bases[offsets[i] : offsets[i + 1]], K, kmers)):
            kmer = np.uint64(
                max(kmers[position], 0)
            )  # An ambiguous k-mer is looked up as poly-A, which is no landmark.
            before, after = np.int64(table[kmer, 0, 1]), np.int64(table[kmer, 1, 1])
            votes[0, np.uint64(MARGIN + position - table[kmer, 0, 0])] += before << 16 | (before > 0)
            votes[1, np.uint64(MARGIN + position + K + table[kmer, 1, 0])] += after << 16 | (after > 0)
        start, start_weight = best_place(votes[0], 0, size)
        end, end_weight = best_place(votes[1], 0, size)
        if start_weight and end_weight and not MIN_BASES <= end - start <= max_length:
            # They belong to two copies of the marker, so the surer one is given a partner of its own.
            if start_weight >= end_weight:
                end, end_weight = best_place(votes[1], start + MIN_BASES, min(start + max_length, size))
            else:
                start, start_weight = best_place(votes[0], max(end - max_length, 0), end - MIN_BASES)
        if start_weight:
            ends[i, 0] = start - MARGIN
        if end_weight:
            ends[i, 1] = end - MARGIN
        for place in range(size):
            votes[0, place] = votes[1, place] = 0
    return ends


@inner_kernel
def best_place(votes: np.ndarray, first: int, last: int) -> tuple[int, int]:
    """Return the heaviest place of the heaviest group of close votes, and the group's weight, or 0 if it is too few."""
    best = middle = total = 0
    for place in range(first, last):
        total += votes[np.uint64(place)] - (
            votes[np.uint64(place - 2 * JITTER - 1)] if place - first > 2 * JITTER else 0
        )
        if total > best and total & 0xFFFF >= MIN_AGREEING:
            best, middle = total, place
    heaviest = middle
    for place in range(max(middle - 2 * JITTER, first), middle):
        if votes[place] > votes[heaviest]:
            heaviest = place
    return heaviest, best >> 16
