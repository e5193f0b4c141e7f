"""Sequences as bit planes, in which one machine word compares a base of a read with many bases of a reference.

Bit i of planes[w, b] is set if base 64 w + i of the joined references can be base b (A, C, G or T).
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy import uint64

from q2_taxoclass.core.kernels.jit import inner_kernel, kernel
from q2_taxoclass.core.sequences import ANY_BASE

MARGIN = 128  # unused bases before and after the references, so that a window may hang over either end
ALL = ~uint64(0)

Window = tuple[uint64, uint64, uint64, uint64]


def _count_bits(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


count_bits: Any = intrinsic(_count_bits)


def n_words(n_bases: int) -> int:
    return (n_bases + 2 * MARGIN) // 64 + 1


@kernel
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


@inner_kernel
def low_bits(n: int) -> uint64:
    """Return a word whose first n bits are set, for any n."""
    return ALL if n >= 64 else ~(ALL << uint64(max(n, 0)))


@inner_kernel
def window(planes: np.ndarray, start: int, length: int, position: int, overhang: uint64) -> Window:
    """Return 64 bases from `position` of the reference at start:start + length, with `overhang` beyond its ends."""
    position = min(max(position, -64), length)
    inside = low_bits(length - position) & ~low_bits(-position)
    outside = overhang & ~inside
    bit = uint64(MARGIN + start + position)
    word, shift = bit >> uint64(6), bit & uint64(63)
    following, rest = word + uint64(1), uint64(63) - shift
    return (
        (planes[word, 0] >> shift | planes[following, 0] << uint64(1) << rest) & inside | outside,
        (planes[word, 1] >> shift | planes[following, 1] << uint64(1) << rest) & inside | outside,
        (planes[word, 2] >> shift | planes[following, 2] << uint64(1) << rest) & inside | outside,
        (planes[word, 3] >> shift | planes[following, 3] << uint64(1) << rest) & inside | outside,
    )


@inner_kernel
def as_window(bases: np.ndarray) -> Window:
    a = c = g = t = uint64(0)
    for i in range(len(bases)):
        code, at = uint64(bases[i]), uint64(i)
        a |= (code & uint64(1)) << at
        c |= (code >> uint64(1) & uint64(1)) << at
        g |= (code >> uint64(2) & uint64(1)) << at
        t |= (code >> uint64(3)) << at
    return a, c, g, t


@inner_kernel
def matching(read: Window, reference: Window, shift: int) -> uint64:
    """Mark the bases of the read that match the reference from `shift` on, without gaps."""
    by = uint64(shift)
    purines = read[0] & reference[0] >> by | read[2] & reference[2] >> by
    return purines | read[1] & reference[1] >> by | read[3] & reference[3] >> by
