"""Kernels of a hash table of digests, which are the rows of a uint64[n, 2]."""

import numpy as np
from numpy import uint64

from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel


@filling_kernel
def write_digests(text: np.ndarray, offsets: np.ndarray, digests: np.ndarray) -> None:
    """Digest each string, eight bytes at a time. The two halves of a digest are mixed in different ways."""
    for i in range(len(digests)):
        start = uint64(offsets[i])
        end = uint64(offsets[i + 1])
        one = other = (end - start) * uint64(0x9E3779B97F4A7C15)
        while start < end:
            word = next_word(text, start, end)
            one = mix_as_splitmix64(one ^ word)
            other = mix_as_murmurhash3(other + word)
            start += uint64(8)
        digests[i, 0] = one
        digests[i, 1] = other


@inlined_kernel
def next_word(text: np.ndarray, start: uint64, end: uint64) -> uint64:
    """Return up to eight bytes of text[start:end] as one number."""
    word = uint64(0)
    if start + uint64(8) <= end:  # LLVM makes one load of this.
        for j in range(8):
            word |= uint64(text[start + uint64(j)]) << uint64(8 * j)
    else:
        for k in range(start, end):
            word = word << uint64(8) | uint64(text[k])
    return word


@inlined_kernel
def mix_as_splitmix64(bits: uint64) -> uint64:
    bits = (bits ^ bits >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> uint64(27)) * uint64(0x94D049BB133111EB)
    return bits ^ bits >> uint64(31)


@inlined_kernel
def mix_as_murmurhash3(bits: uint64) -> uint64:
    bits = (bits ^ bits >> uint64(33)) * uint64(0xFF51AFD7ED558CCD)
    bits = (bits ^ bits >> uint64(33)) * uint64(0xC4CEB9FE1A85EC53)
    return bits ^ bits >> uint64(33)


@filling_kernel
def number_digests(
    digests: np.ndarray, start: int, end: int, slots: np.ndarray, numbers: np.ndarray, is_new: np.ndarray
) -> int:
    """Enter digests[start:end] in the table, move the new ones up to follow digests[:start], and return the new size.

    A slot holds a digest's row plus 1, or 0 if it is free. `numbers` and `is_new` are filled in unless they are empty.
    """
    size = start
    mask = uint64(len(slots) - 1)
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
            numbers[i] = slots[slot] - 1
            is_new[i] = is_free
    return size
