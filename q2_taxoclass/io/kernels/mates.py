"""Joining the two mates of a pair."""

import numpy as np
from numpy import uint64

from q2_taxoclass.core.kernels.sequences import copy_sequence
from q2_taxoclass.runtime.jit import filling_kernel, inner_kernel

MATCH_GAIN = 1
MISMATCH_COST = 4  # The ends of reads are poor, and an overlap with one error in six still gains.
MIN_OVERLAP_SCORE = 16  # Chance gives so much to under one pair in a million.
HOPELESS_SCORE = -12  # An overlap whose score falls below this is not followed further.
BREAK_CODE = 0  # stands between two mates that do not overlap


@filling_kernel
def join_mates(
    firsts: np.ndarray,
    first_offsets: np.ndarray,
    seconds: np.ndarray,
    second_offsets: np.ndarray,
    joined: np.ndarray,
    joined_offsets: np.ndarray,
) -> None:
    """Merge each first mate with its second, which is on the same strand, or else put a break between them.

    In an overlap each mate gives the half that it read earlier, and so better. What a mate read past the other's start
    is adapter, and is dropped.
    """
    for i in range(len(joined_offsets) - 1):
        first = firsts[first_offsets[i] : first_offsets[i + 1]]
        second = seconds[second_offsets[i] : second_offsets[i + 1]]
        shift = find_shift(first, second)
        overlap_start = max(shift, 0)
        overlap_end = min(len(first), shift + len(second))
        middle = (overlap_start + overlap_end) // 2

        end = append(first[:middle], joined, joined_offsets[i])
        if shift == len(first) and len(first) > 0 and len(second) > 0:
            joined[end] = BREAK_CODE
            end += 1
        joined_offsets[i + 1] = append(second[middle - shift :], joined, end)


@inner_kernel
def find_shift(first: np.ndarray, second: np.ndarray) -> int:
    """Return the position in the first mate at which the second starts, which is its end if they do not overlap."""
    best_score = MIN_OVERLAP_SCORE - 1
    best_shift = len(first)
    for shift in range(MIN_OVERLAP_SCORE - len(second), len(first) - MIN_OVERLAP_SCORE + 1):
        score = overlap_score(first[max(shift, 0) :], second[max(-shift, 0) :])
        if score > best_score:
            best_score = score
            best_shift = shift
    return best_shift


@inner_kernel
def overlap_score(one: np.ndarray, other: np.ndarray) -> int:
    score = 0
    for i in range(uint64(min(len(one), len(other)))):
        score += MATCH_GAIN if one[i] == other[i] else -MISMATCH_COST
        if score < HOPELESS_SCORE:
            break
    return score


@inner_kernel
def append(bases: np.ndarray, target: np.ndarray, start: int) -> int:
    """Copy bases to target[start:], and return where they end."""
    end = start + len(bases)
    copy_sequence(bases, False, target[start:end])
    return end
