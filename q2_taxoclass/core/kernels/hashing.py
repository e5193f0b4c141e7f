"""q2-feature-classifier's features: scikit-learn's HashingVectorizer with `char_wb` windows, on packed sequences."""

import numpy as np
from numpy import uint32

from q2_taxoclass.core.sequences import LETTERS, N_BUCKETS
from q2_taxoclass.runtime.jit import filling_kernel, inner_kernel

LOWER_CASE = np.frombuffer(LETTERS.lower(), np.uint8)
SPACE = ord(" ")


@inner_kernel
def rotate(word: uint32, bits: uint32) -> uint32:
    return uint32(word << bits | word >> uint32(32 - bits))


@inner_kernel
def scramble(block: uint32) -> uint32:
    return uint32(rotate(uint32(block * uint32(0xCC9E2D51)), uint32(15)) * uint32(0x1B873593))


@inner_kernel
def hash_windows(blocks: np.ndarray, size: int, hashes: np.ndarray) -> None:
    """Set hashes[i] to the bucket of the `size` characters at i; blocks[i] holds the four characters at i.

    This is MurmurHash3 with the loops turned inside out, so that many windows go through each step at once.
    """
    for i in range(len(hashes)):
        hashes[i] = 0
    for start in range(0, size - 3, 4):
        shifted = blocks[start:]
        for i in range(len(hashes)):
            hashes[i] = rotate(uint32(hashes[i] ^ scramble(shifted[i])), uint32(13)) * uint32(5) + uint32(0xE6546B64)
    tail = blocks[size - size % 4 :]
    tail_mask = uint32((1 << 8 * (size % 4)) - 1)
    for i in range(len(hashes)):
        h = uint32(hashes[i] ^ scramble(uint32(tail[i] & tail_mask)) ^ uint32(size))
        h = uint32(uint32(h ^ h >> uint32(16)) * uint32(0x85EBCA6B))
        h = uint32(uint32(h ^ h >> uint32(13)) * uint32(0xC2B2AE35))
        hashes[i] = abs(np.int32(h ^ h >> uint32(16))) & (N_BUCKETS - 1)


def hashed_kmers(bases: np.ndarray, offsets: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (buckets, starts, norms): uint16 buckets[starts[i]:starts[i + 1]] has one entry per window of sequence i.

    Each side of a break is padded with a space at both ends, so no window spans it. A feature is a bucket's count
    divided by norms[i].
    """
    n = len(offsets) - 1
    # The spaces add up to two windows to a sequence, and one more for each of its breaks.
    room = offsets[-1] - offsets[0] + 2 * n + np.count_nonzero(bases[offsets[0] : offsets[-1]] == 0)
    buckets = np.empty(room, np.uint16)
    starts = np.zeros(n + 1, np.int64)
    norms = np.empty(n)
    write_features(bases, offsets, k, buckets, starts, norms, *hashing_scratch(np.diff(offsets).max(initial=0)))
    return buckets, starts, norms


def hashing_scratch(max_length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return room for a sequence's letters, blocks of four letters and hashes, and a zero for each bucket."""
    room = max_length + 8
    return np.zeros(room, np.uint8), np.zeros(room, uint32), np.empty(room, uint32), np.zeros(N_BUCKETS, np.int32)


@filling_kernel
def write_features(
    bases: np.ndarray,
    offsets: np.ndarray,
    k: int,
    buckets: np.ndarray,
    starts: np.ndarray,
    norms: np.ndarray,
    text: np.ndarray,
    blocks: np.ndarray,
    hashes: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Fill in the arrays that `hashed_kmers` returns. The last four are from `hashing_scratch`."""
    for i in range(len(norms)):
        end = starts[i]
        position = offsets[i]
        while position < offsets[i + 1]:
            rest = bases[position : offsets[i + 1]]
            length = 0
            for base in rest:
                if base == 0:
                    break
                length += 1
                text[np.uint64(length)] = LOWER_CASE[base]
            position += length + 1
            text[0] = text[length + 1] = SPACE
            for j in range(length + 3):
                blocks[j] = text[j] | text[j + 1] << 8 | text[j + 2] << 16 | text[j + 3] << 24
            size = min(k, length + 2)  # A word shorter than k is one window.
            window_hashes = hashes[: length + 3 - size]
            target = buckets[end:]
            hash_windows(blocks, size, window_hashes)
            for j in range(len(window_hashes)):
                target[j] = window_hashes[j]
            end += len(window_hashes)
        starts[i + 1] = end

        sum_of_squares = 0
        for bucket in buckets[starts[i] : end]:
            sum_of_squares += 2 * counts[bucket] + 1  # by which the square of the count grows
            counts[bucket] += 1
        for bucket in buckets[starts[i] : end]:
            counts[bucket] = 0
        norms[i] = np.sqrt(max(sum_of_squares, 1))
