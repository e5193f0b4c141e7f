"""Kernels on packed sequences: `bases` is uint8 and `offsets` is int64, as in `Sequences`."""

import numpy as np

from q2_taxoclass.runtime.jit import filling_kernel, inner_kernel, kernel

# Base code -> 0 to 3 for A, C, G and T, or -1 for an ambiguity code or a break.
TWO_BIT = np.array([-1, 0, 1, -1, 2, -1, -1, -1, 3, -1, -1, -1, -1, -1, -1, -1], np.int8)
C = 2
G = 4
# A two-colour sequencer writes Gs once its signal has ended. Such a tail scores 1 for each G, and any
# other base costs this much.
OTHER_BASE_COST = 3
MIN_TAIL = 12  # No marker ends in so many Gs of its own.


@inner_kernel
def complement(base: int) -> int:
    return (base & 1) << 3 | (base & 2) << 1 | (base & 4) >> 1 | (base & 8) >> 3


@inner_kernel
def copy_sequence(source: np.ndarray, is_reverse: bool, target: np.ndarray) -> None:
    """Fill `target` with the start of `source`, or of its reverse complement."""
    if is_reverse:
        last = len(source) - 1
        for i in range(len(target)):
            target[i] = complement(source[np.uint64(last - i)])
    else:
        for i in range(len(target)):
            target[i] = source[i]


@filling_kernel
def copy_sequences(
    bases: np.ndarray,
    offsets: np.ndarray,
    indices: np.ndarray,
    is_reverse: np.ndarray,
    out: np.ndarray,
    starts: np.ndarray,
) -> None:
    for i in range(len(indices)):
        index = indices[i]
        copy_sequence(bases[offsets[index] : offsets[index + 1]], is_reverse[i], out[starts[i] : starts[i + 1]])


@filling_kernel
def trim_dark_tails(bases: np.ndarray, offsets: np.ndarray, out: np.ndarray, starts: np.ndarray) -> None:
    """Copy each sequence without a tail of Gs, or a head of Cs as on the other strand, on either side of a break."""
    for i in range(len(offsets) - 1):
        first = offsets[i]
        size = starts[i]
        while first < offsets[i + 1]:
            end = first
            while end < offsets[i + 1] and bases[np.uint64(end)]:
                end += 1
            part = bases[first:end]
            head = tail_length(part, 0, 1, C)
            tail = tail_length(part, len(part) - 1, -1, G)
            part = part[head : len(part) - tail]
            if len(part) and size > starts[i]:
                out[size] = 0  # the break
                size += 1
            copy_sequence(part, False, out[size : size + len(part)])
            size += len(part)
            first = end + 1
        starts[i + 1] = size


@inner_kernel
def tail_length(part: np.ndarray, end: int, step: int, base: int) -> int:
    """Return the length of the run that is mostly this base, going from position `end` in the direction `step`."""
    score = best = length = 0
    for i in range(len(part)):
        score += 1 if part[np.uint64(end + i * step)] == base else -OTHER_BASE_COST
        if score > best:
            best = score
            length = i + 1
        elif score < best - MIN_TAIL:
            break
    return length if best >= MIN_TAIL else 0


@filling_kernel
def count_unambiguous(bases: np.ndarray, offsets: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(counts)):
        sequence = bases[offsets[i] : offsets[i + 1]]
        count = 0
        for j in range(len(sequence)):
            base = sequence[j]
            count += (base == 1) | (base == 2) | (base == 4) | (base == 8)
        counts[i] = count


@filling_kernel
def write_kmers(sequence: np.ndarray, k: int, kmers: np.ndarray) -> int:
    """Write the two-bit code of the k-mer at each position, or -1 where it is ambiguous. Return their number."""
    mask = (1 << 2 * k) - 1
    bases = 0
    clean_from = 0  # The k-mers that end here or later hold no ambiguous base so far.
    for i in range(len(sequence)):
        base = TWO_BIT[sequence[i]]
        bases = 4 * bases + (base & 3)
        clean_from = i + k if base < 0 else clean_from
        if i >= k - 1:
            kmers[np.uint64(i - k + 1)] = bases & mask if i >= clean_from else -1
    return max(len(sequence) - k + 1, 0)


@filling_kernel
def write_beginnings(bases: np.ndarray, offsets: np.ndarray, beginnings: np.ndarray) -> None:
    """Write the first 32 bases of each sequence as a uint64."""
    for i in range(len(beginnings)):
        beginnings[i] = 0
        for j, base in enumerate(bases[offsets[i] : min(offsets[i] + 32, offsets[i + 1])]):
            beginnings[i] |= np.uint64(TWO_BIT[base] & 3) << np.uint64(62 - 2 * j)


@inner_kernel
def longest(offsets: np.ndarray) -> int:
    length = 0
    for i in range(len(offsets) - 1):
        length = max(length, offsets[i + 1] - offsets[i])
    return length


@kernel
def grown(array: np.ndarray, size: int) -> np.ndarray:
    """Return the array if it holds `size` items, or else a copy with room to spare."""
    if len(array) >= size:
        return array
    larger = np.empty(2 * size, array.dtype)
    for i in range(len(array)):
        larger[i] = array[i]
    return larger
