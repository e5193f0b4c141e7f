"""Kernels of a hash table of digests, which are the rows of a uint64[n, 2]."""

import numpy as np
from numpy import uint64

from q2_taxoclass.runtime.jit import filling_kernel


@filling_kernel
def write_digests(text: np.ndarray, offsets: np.ndarray, digests: np.ndarray) -> None:
    """Digest each string, eight bytes at a time, with the mixing steps of SplitMix64 and those of MurmurHash3."""
    for i in range(len(digests)):
        start, end = uint64(offsets[i]), uint64(offsets[i + 1])
        one = other = (end - start) * uint64(0x9E3779B97F4A7C15)
        while start < end:
            word = uint64(0)
            if start + uint64(8) <= end:  # LLVM makes one load of this.
                for j in range(8):
                    word |= uint64(text[start + uint64(j)]) << uint64(8 * j)
            else:
                for k in range(start, end):
                    word = word << uint64(8) | uint64(text[k])
            start += uint64(8)
            one, other = one ^ word, other + word
            one = (one ^ one >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
            one = (one ^ one >> uint64(27)) * uint64(0x94D049BB133111EB)
            other = (other ^ other >> uint64(33)) * uint64(0xFF51AFD7ED558CCD)
            other = (other ^ other >> uint64(33)) * uint64(0xC4CEB9FE1A85EC53)
            one, other = one ^ one >> uint64(31), other ^ other >> uint64(33)
        digests[i, 0], digests[i, 1] = one, other


@filling_kernel
def number_digests(
    digests: np.ndarray, start: int, end: int, slots: np.ndarray, numbers: np.ndarray, is_new: np.ndarray
) -> int:
    """Enter digests[start:end] in the table, move the new ones up to follow digests[:start], and return the new size.

    A slot holds a digest's row plus 1, or 0 if it is free. `numbers` and `is_new` are filled in unless they are empty.
    """
    size, mask = start, uint64(len(slots) - 1)
    for i in range(end - start):
        one, other = digests[start + i, 0], digests[start + i, 1]
        slot = one & mask
        while slots[slot] and (digests[slots[slot] - 1, 0] != one or digests[slots[slot] - 1, 1] != other):
            slot = (slot + uint64(1)) & mask
        is_free = slots[slot] == 0
        if is_free:
            digests[size, 0], digests[size, 1] = one, other
            size += 1
            slots[slot] = size
        if len(numbers):
            numbers[i], is_new[i] = slots[slot] - 1, is_free
    return size
