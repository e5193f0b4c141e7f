"""Myers' bit-parallel edit distance in Hyyrö's diagonal band, for LANES references at once.

A band is one column of the table of edit distances, cut to the BAND diagonals around the expected one. Each of them is
a row of the band. The band is stored as two words, which mark where the distance rises and where it falls by 1 from one
row to the next. The references advance in step, one in each lane of a vector.
"""

from typing import Any

import numpy as np
from numpy import int16, int32, uint32, uint64

from q2_taxoclass.core.kernels.sequences import TWO_BIT
from q2_taxoclass.runtime.jit import inlined_kernel, inner_kernel
from q2_taxoclass.runtime.vectors import Lanes, convert, count_bits, lane, load, store, zeros
from q2_taxoclass.search.hits import BLOCK
from q2_taxoclass.search.kernels.planes import low_bits

BAND = 32  # diagonals: the bits of a word
MIDDLE = BAND // 2
ROWS_BEFORE_MIDDLE = uint64(2**MIDDLE - 1)
LANES = 32  # references that advance together
HALF_LANES = LANES // 2

BANDS = np.dtype(
    [
        ("windows", uint64, (4, LANES)),  # of the references, from the band's first diagonal on
        # What each base code matches in a window: the first 32 bits, and then the other 32 shifted up by one
        ("matches", uint32, (16, 2, LANES)),
        ("rises", uint32, LANES),
        ("falls", uint32, LANES),
        ("least", int32, LANES),  # the band's least distance, less that of its first row
        ("best_row", int32, LANES),  # which has it
        ("block_edits", int32, LANES),  # by how much the latest block raised the least distance
        # For each base of that block, the rows of the first lane that were reached in each of two ways
        ("by_diagonal", uint32, BLOCK),
        ("by_insertion", uint32, BLOCK),
    ]
)
Bands = Any  # a record of BANDS


@inlined_kernel
def reset_band(bands: Bands, i: int) -> None:
    """Let an alignment start afresh, on any of its band's diagonals."""
    bands.rises[i] = 0
    bands.falls[i] = 0
    bands.least[i] = 0


@inner_kernel
def advance(bases: np.ndarray, bands: Bands, n_lanes: int) -> None:
    """Take the first bands through a block, against their windows. Note its edits, and the row where it ends best.

    `n_lanes` must be a constant, and this is compiled once for each.
    """
    for base in range(4):
        windows = load(bands.windows, base * LANES, n_lanes)
        place = (1 << base) * 2 * LANES
        store(bands.matches, place, convert(windows, uint32))
        store(bands.matches, place + LANES, convert(windows >> 32, uint32) << 1)

    rises = load(bands.rises, 0, n_lanes)
    falls = load(bands.falls, 0, n_lanes)
    first_row_edits = zeros(n_lanes, uint32)
    for column in range(len(bases)):
        code = bases[column]
        if TWO_BIT[code] < 0:
            write_ambiguous_matches(bands, code)
        first_half = load(bands.matches, code * 2 * LANES, n_lanes)
        second_half = load(bands.matches, code * 2 * LANES + LANES, n_lanes)
        equal = (first_half >> column) | (second_half << (31 - column))

        # Hyyrö's D0: the rows whose distance is that of the cell before them on their diagonal
        level = (((equal & rises) + rises) ^ rises) | equal | falls
        # His HP and HN: those whose distance is 1 more, and 1 less, than that of the cell to their left
        above_left = falls | ~(level | rises)
        below_left = level & rises
        rises = below_left | ~((level >> 1) | above_left)
        falls = (level >> 1) & above_left

        first_row_edits += ~level & 1
        bands.by_diagonal[column] = lane(equal | ~level, 0)
        bands.by_insertion[column] = lane(above_left, 0)
    store(bands.rises, 0, rises)
    store(bands.falls, 0, falls)

    least, best_row = lowest_row(rises, falls, n_lanes)
    store(bands.block_edits, 0, convert(first_row_edits, int32) + least - load(bands.least, 0, n_lanes))
    store(bands.least, 0, least)
    store(bands.best_row, 0, best_row)


@inlined_kernel
def write_ambiguous_matches(bands: Bands, code: int) -> None:
    """An ambiguity code matches whatever one of its bases does. The matches of code 0 are always none."""
    for half in range(0, 2 * LANES, LANES):
        matches = zeros(LANES, uint32)
        for base in range(4):
            matches |= load(bands.matches, (code & (1 << base)) * 2 * LANES + half, LANES)
        store(bands.matches, code * 2 * LANES + half, matches)


@inlined_kernel
def lowest_row(rises: Lanes, falls: Lanes, n_lanes: int) -> tuple[Lanes, Lanes]:
    """Return each band's least distance, less that of its first row, and of the rows that have it the most central."""
    # One number sorts the rows: 6 bits of distance, 5 for how far the row is from the middle, and 5 for the row.
    distance = zeros(n_lanes, int16)
    best = distance + (MIDDLE << 5)
    for half in range(0, BAND, 16):
        next_rises = convert(rises >> half, int16)
        next_falls = convert(falls >> half, int16)
        for row in range(half + 1, min(half + 17, BAND)):
            distance += ((next_rises & 1) - (next_falls & 1)) << 10
            best = min(best, distance | (abs(row - MIDDLE) << 5 | row))
            next_rises >>= 1
            next_falls >>= 1
    return convert(best >> 10, int32), convert(best & 31, int32)


@inlined_kernel
def centre_band(bands: Bands, i: int) -> None:
    """Move a band so that its best row is the middle one. The rows that come into it rise away from the middle."""
    rises = uint64(bands.rises[i])
    falls = uint64(bands.falls[i])
    shift = bands.best_row[i] - MIDDLE
    if shift > 0:
        rises = (rises >> uint64(shift)) | ~low_bits(BAND - shift)
        falls = falls >> uint64(shift)
    else:
        rises = rises << uint64(-shift)
        falls = (falls << uint64(-shift)) | low_bits(-shift)
    bands.rises[i] = rises
    bands.falls[i] = falls
    bands.least[i] = count_bits(rises & ROWS_BEFORE_MIDDLE) - count_bits(falls & ROWS_BEFORE_MIDDLE)


@inner_kernel
def count_gaps(bands: Bands, n_columns: int, follows_block: bool) -> int:
    """Trace the first lane back through the latest block, and return the number of gaps on the way."""
    n_gaps = 0
    is_in_gap = False
    row = np.int64(bands.best_row[0])
    column = n_columns - 1
    while column >= 0 and 0 <= row < BAND:
        if (bands.by_diagonal[column] >> row) & 1:
            column -= 1
            is_in_gap = False
            continue
        if not is_in_gap:
            n_gaps += 1
            is_in_gap = True
        if (bands.by_insertion[column] >> row) & 1:
            column -= 1
            row += 1
        else:
            row -= 1
    if follows_block and row != MIDDLE and not is_in_gap:
        n_gaps += 1  # A gap at the very end of the block before looked like a mismatch there.
    return n_gaps
