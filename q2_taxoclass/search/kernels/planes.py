"""Sequences as bit planes, in which one machine word compares a base of a read with many bases of a reference.

Bit i of planes[w, b] is set if base 64 w + i of the joined references can be base b (A, C, G or T).
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from q2_taxoclass.core.sequences import ANY_BASE
from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel, inner_kernel
from q2_taxoclass.runtime.vectors import Lanes, as_bits, count_bits, lane, load, prefetch, vector_of, where, zeros
from q2_taxoclass.search.hits import BLOCK

MARGIN = 128  # unused bases before and after the references, so that a window may hang over either end
ALL_BITS = ~uint64(0)
NO_BITS = uint64(0)
BASE_CODES = np.array([1, 2, 4, 8], uint64)  # of A, C, G and T

Window = Lanes  # 64 bases, as a word of each of the four planes


class References(NamedTuple):
    """Reference r is bases offsets[r]:offsets[r + 1] of the planes."""

    planes: np.ndarray
    offsets: np.ndarray


def n_words(n_bases: int) -> int:
    return (n_bases + 2 * MARGIN) // 64 + 1


@filling_kernel
def write_planes(bases: np.ndarray, offsets: np.ndarray, members: np.ndarray, references: References) -> None:
    """Write sequence members[r] to zeroed planes as reference r. A run of Ns matches nothing, or every read would."""
    for reference in range(len(members)):
        member = members[reference]
        sequence = bases[offsets[member] : offsets[member + 1]]
        for i in range(len(sequence)):
            code = sequence[i]
            if code == ANY_BASE and 0 < i < len(sequence) - 1 and sequence[i - 1] == sequence[i + 1] == ANY_BASE:
                continue
            position = uint64(MARGIN + references.offsets[reference] + i)
            word = position >> uint64(6)
            bit = position & uint64(63)
            for base in range(4):
                references.planes[word, base] |= uint64(code >> base & 1) << bit


@filling_kernel
def read_planes(planes: np.ndarray, starts: np.ndarray, bases: np.ndarray, offsets: np.ndarray) -> None:
    """Fill sequence i with the bases of the planes from starts[i] on."""
    for i in range(len(starts)):
        sequence = bases[offsets[i] : offsets[i + 1]]
        for j in range(len(sequence)):
            position = uint64(MARGIN + starts[i] + j)
            word = position >> uint64(6)
            bit = position & uint64(63)
            code = NO_BITS
            for base in range(4):
                code |= (planes[word, base] >> bit & uint64(1)) << uint64(base)
            sequence[j] = code if code else uint64(ANY_BASE)


@inner_kernel
def low_bits(n: int) -> uint64:
    """Return a word whose first n bits are set, for any n."""
    return ALL_BITS if n >= 64 else ~(ALL_BITS << uint64(max(n, 0)))


@inlined_kernel
def prefetch_base(planes: np.ndarray, position: int) -> None:
    """Start to fetch the 128 bases around this position of the joined references, which are one line of the cache."""
    prefetch(planes, 4 * ((MARGIN + position) >> 6))


@inlined_kernel
def prefetch_window(planes: np.ndarray, position: int) -> None:
    """Start to fetch the two words that a window at this position is made of."""
    prefetch_base(planes, position)
    prefetch_base(planes, position + 64)


@inlined_kernel
def window(planes: np.ndarray, start: int, length: int, position: int, overhang: uint64) -> Window:
    """Return 64 bases from `position` of the reference at start:start + length.

    Beyond the reference's ends they match every base if `overhang` is ALL_BITS, and none if it is NO_BITS.
    """
    position = min(max(position, -64), length)
    word = (MARGIN + start + position) >> 6
    shift = (MARGIN + start + position) & 63
    first = load(planes, 4 * word, 4) >> shift
    second = load(planes, 4 * word + 4, 4) << 1 << (63 - shift)  # in two steps, since a shift by 64 is undefined
    bases = first | second
    if 0 <= position <= length - 64:
        return bases
    inside = low_bits(length - position) & ~low_bits(-position)
    return (bases & inside) | (overhang & ~inside)


@inlined_kernel
def as_window(bases: np.ndarray) -> Window:
    """Return up to 64 bases of a read in the form of the planes."""
    if len(bases) == BLOCK:
        block = load(bases, 0, BLOCK)
        return vector_of((plane_of(block, 1), plane_of(block, 2), plane_of(block, 4), plane_of(block, 8)))
    words = zeros(4, uint64)
    codes = load(BASE_CODES, 0, 4)
    for i in range(len(bases)):
        words |= where((codes & bases[i]) != 0, uint64(1) << uint64(i), zeros(4, uint64))
    return words


@inlined_kernel
def plane_of(bases: Lanes, code: int) -> uint64:
    """Return a word whose bit i is set if base i can be the base with this code."""
    return as_bits((bases & code) != 0)


@inlined_kernel
def count_matches(read: Window, reference: Window) -> int:
    """Count the bases of the read that match the reference, without gaps."""
    matches = read & reference
    return count_bits(lane(matches, 0) | lane(matches, 1) | lane(matches, 2) | lane(matches, 3))


@inlined_kernel
def count_ns(planes: np.ndarray, start: int, end: int) -> int:
    """Count the bases from `start` to `end` of the joined references that match any base."""
    n_ns = 0
    for word in range((MARGIN + start) >> 6, (MARGIN + end + 63) >> 6):
        ns = planes[word, 0] & planes[word, 1] & planes[word, 2] & planes[word, 3]
        if ns:
            first_base = 64 * word - MARGIN
            n_ns += count_bits(ns & low_bits(end - first_base) & ~low_bits(start - first_base))
    return n_ns
