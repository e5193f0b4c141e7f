"""Sequences as bit planes, in which one machine word compares a base of a read with many bases of a reference.

Bit i of planes[w, b] is set if base 64 w + i of the joined references can be base b (A, C, G or T).
"""

import numpy as np
from numpy import uint64

from q2_taxoclass.core.sequences import ANY_BASE
from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel, inner_kernel
from q2_taxoclass.runtime.vectors import Lanes, count_bits, lane, load, where, zeros

MARGIN = 128  # unused bases before and after the references, so that a window may hang over either end
ALL = ~uint64(0)

BASE_BITS = np.array([1, 2, 4, 8], uint64)  # the codes of A, C, G and T

Window = Lanes  # a word of each of the four planes


def n_words(n_bases: int) -> int:
    return (n_bases + 2 * MARGIN) // 64 + 1


@filling_kernel
def write_planes(
    bases: np.ndarray, offsets: np.ndarray, members: np.ndarray, starts: np.ndarray, planes: np.ndarray
) -> None:
    """Write sequence members[r] to zeroed planes at starts[r]. A run of Ns matches nothing, or every read would."""
    for reference, member in enumerate(members):
        sequence = bases[offsets[member] : offsets[member + 1]]
        for i in range(len(sequence)):
            code = sequence[i]
            if code == ANY_BASE and 0 < i < len(sequence) - 1 and sequence[i - 1] == sequence[i + 1] == ANY_BASE:
                continue
            position = uint64(MARGIN + starts[reference] + i)
            for base in range(4):
                planes[position >> uint64(6), base] |= uint64(code >> base & 1) << (position & uint64(63))


@filling_kernel
def read_planes(planes: np.ndarray, starts: np.ndarray, bases: np.ndarray, offsets: np.ndarray) -> None:
    """Fill sequence i with the bases of the planes from starts[i] on."""
    for i, start in enumerate(starts):
        sequence = bases[offsets[i] : offsets[i + 1]]
        for j in range(len(sequence)):
            position, code = uint64(MARGIN + start + j), uint64(0)
            for base in range(4):
                code |= (planes[position >> uint64(6), base] >> (position & uint64(63)) & uint64(1)) << uint64(base)
            sequence[j] = code if code else uint64(ANY_BASE)


@inner_kernel
def low_bits(n: int) -> uint64:
    """Return a word whose first n bits are set, for any n."""
    return ALL if n >= 64 else ~(ALL << uint64(max(n, 0)))


@inlined_kernel
def window(planes: np.ndarray, start: int, length: int, position: int, overhang: uint64) -> Window:
    """Return 64 bases from `position` of the reference at start:start + length, with `overhang` beyond its ends."""
    position = min(max(position, -64), length)
    word, shift = (MARGIN + start + position) >> 6, (MARGIN + start + position) & 63
    bases = load(planes, 4 * word, 4) >> shift | load(planes, 4 * word + 4, 4) << 1 << 63 - shift
    if 0 <= position <= length - 64:
        return bases
    inside = low_bits(length - position) & ~low_bits(-position)
    return bases & inside | overhang & ~inside


@inlined_kernel
def as_window(bases: np.ndarray) -> Window:
    words, bits = zeros(4, uint64), load(BASE_BITS, 0, 4)
    for i in range(len(bases)):
        words |= where(bits & bases[i] != 0, uint64(1) << uint64(i), zeros(4, uint64))
    return words


@inlined_kernel
def count_matches(read: Window, reference: Window, shift: int) -> int:
    """Count the bases of the read that match the reference from `shift` on, without gaps."""
    matches = read & reference >> shift
    return count_bits(lane(matches, 0) | lane(matches, 1) | lane(matches, 2) | lane(matches, 3))


@inlined_kernel
def count_ns(planes: np.ndarray, start: int, end: int) -> int:
    """Count the bases from `start` to `end` of the joined references that match any base."""
    n_ns = 0
    for word in range((MARGIN + start) >> 6, (MARGIN + end + 63) >> 6):
        ns = planes[word, 0] & planes[word, 1] & planes[word, 2] & planes[word, 3]
        if ns:
            n_ns += count_bits(ns & low_bits(MARGIN + end - 64 * word) & ~low_bits(MARGIN + start - 64 * word))
    return n_ns
