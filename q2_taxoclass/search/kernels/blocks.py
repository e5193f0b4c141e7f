"""A read is aligned in blocks of up to BLOCK bases. These kernels cut it into them, and find one on a reference."""

import numpy as np
from numpy import uint64

from q2_taxoclass.core.kernels.sequences import TWO_BIT
from q2_taxoclass.core.sequences import MAX_LENGTH
from q2_taxoclass.runtime.jit import inlined_kernel, inner_kernel
from q2_taxoclass.runtime.vectors import first_bit, lane
from q2_taxoclass.search.hits import BLOCK
from q2_taxoclass.search.kernels.planes import NO_BITS, Window, count_matches, window

BOUNDS = np.dtype([("start", np.int64), ("end", np.int64)])  # of a block in its read
ANYWHERE = MAX_LENGTH  # a reach that covers the whole of any reference
NOT_FOUND = 1 << 30
WORD = 8  # bases that must match exactly before the matches on a diagonal are counted
N_TRIED = 32  # positions that are tried at once: those at which a whole block lies in one window


@inner_kernel
def cut_blocks(read: np.ndarray, start: int, end: int, blocks: np.ndarray) -> tuple[int, bool]:
    """Write the BOUNDS of the blocks of read[start:end]. Return their number, and whether a break parts two of them."""
    n_blocks = 0
    has_break = False
    while start < end:
        limit = min(start + BLOCK, end)
        stop = start
        while stop < limit and read[uint64(stop)]:
            stop += 1
        if stop > start:
            if n_blocks > 0 and blocks[n_blocks - 1].end < start:
                has_break = True
            blocks[n_blocks].start = start
            blocks[n_blocks].end = stop
            n_blocks += 1
        start = stop + 1 if stop < limit else stop  # A break belongs to no block.
    return n_blocks, has_break


@inner_kernel
def find_block(
    bases: np.ndarray,
    block: Window,
    planes: np.ndarray,
    start: int,
    length: int,
    expected: int,
    reach: int,
    min_matches: int,
) -> int:
    """Return the position in a reference, within reach of the expected one, that matches a block best, or NOT_FOUND.

    The block is given both as bases and as a window. The reference is at start:start + length of the planes.
    """
    if count_matches(block, window(planes, start, length, expected, NO_BITS)) >= min_matches:
        return expected
    hangs_over = not 0 <= expected <= length - BLOCK
    if hangs_over and reach < ANYWHERE:
        return NOT_FOUND
    found = NOT_FOUND
    most_matches = min_matches - 1
    for position in range(max(expected - reach, 0), min(expected + reach, length - min_matches), N_TRIED):
        reference = window(planes, start, length, position, NO_BITS)
        shifts = shifts_with_exact_word(bases, reference)
        while shifts:
            shift = first_bit(shifts)
            shifts &= shifts - uint64(1)
            n_matches = count_matches(block, reference >> shift)
            if n_matches > most_matches:
                found = position + shift
                most_matches = n_matches
    return found


@inlined_kernel
def shifts_with_exact_word(bases: np.ndarray, reference: Window) -> uint64:
    """Return a word whose bit s is set if one of the block's words matches when the block starts at base s."""
    shifts = NO_BITS
    for first in range(0, len(bases) - WORD + 1, WORD):
        matching = uint64(2**N_TRIED - 1)
        for i in range(WORD):
            position = uint64(first + i)
            plane = TWO_BIT[bases[position]] & 3
            matching &= lane(reference, plane) >> position
        shifts |= matching
    return shifts
