"""Joining the two mates of a pair."""

import numpy as np
from numpy import uint64

from q2_taxoclass.core.kernels.sequences import copy_sequence
from q2_taxoclass.runtime.jit import filling_kernel, inner_kernel

MATCH, MISMATCH = 1, 4  # The ends of reads are poor, and an overlap with one error in six still gains.
MIN_SCORE = 16  # Chance gives so much to under one pair in a million.
GIVE_UP = 12  # An overlap that falls so far behind is none.


@filling_kernel
def join_mates(
    firsts: np.ndarray,
    first_offsets: np.ndarray,
    seconds: np.ndarray,
    second_offsets: np.ndarray,
    out: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Merge each first mate with its second, which is on the same strand, or else put a break between them.

    In an overlap each mate gives the half that it read earlier, and so better. What a mate read past the other's start
    is adapter, and is dropped.
    """
    for i in range(len(offsets) - 1):
        first, second = (
            firsts[first_offsets[i] : first_offsets[i + 1]],
            seconds[second_offsets[i] : second_offsets[i + 1]],
        )
        best, shift = MIN_SCORE - 1, len(first)
        for start in range(MIN_SCORE - len(second), len(first) - MIN_SCORE + 1):
            score = overlap_score(first[max(start, 0) :], second[max(-start, 0) :])
            if score > best:
                best, shift = score, start
        at, has_break = offsets[i], shift == len(first) and len(first) > 0 and len(second) > 0
        middle = (max(shift, 0) + min(len(first), shift + len(second))) // 2
        copy_sequence(first, False, out[at : at + middle])
        out[at + middle], at, rest = 0, at + middle + has_break, second[middle - shift :]
        copy_sequence(rest, False, out[at : at + len(rest)])
        offsets[i + 1] = at + len(rest)


@inner_kernel
def overlap_score(one: np.ndarray, other: np.ndarray) -> int:
    score = 0
    for i in range(uint64(min(len(one), len(other)))):
        score += MATCH if one[i] == other[i] else -MISMATCH
        if score < -GIVE_UP:
            break
    return score
