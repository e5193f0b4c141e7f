"""Counting the set bits in each column of chosen rows of a table, which is where naive Bayes spends its time.

The counts are kept as eight vectors, of which vector d holds binary digit d of every column's count. Rows are added by
a tree of carry-save adders, as in the Harley-Seal population count.
"""

import numpy as np
from numpy import uint64

from q2_taxoclass.runtime.jit import inlined_kernel, inner_kernel
from q2_taxoclass.runtime.vectors import CACHE_LINE, Lanes, convert, load, prefetch, store, zeros

ROW_BYTES = CACHE_LINE
N_COLUMNS = 8 * ROW_BYTES  # Column c is bit c // ROW_BYTES of byte c % ROW_BYTES.
MAX_COUNT = 255
ROWS_PER_STEP = 16
LOOK_AHEAD = 48  # rows that are fetched into the cache ahead of their turn


@inner_kernel
def count_columns(table: np.ndarray, rows: np.ndarray, n_rows: int, shift: int, sums: np.ndarray) -> None:
    """Add to sums[c] the number of rows that have column c set, times 2 ** shift.

    `rows` has their first bytes, and then at least LOOK_AHEAD more entries. `n_rows` must be a multiple of
    ROWS_PER_STEP, and no count may exceed MAX_COUNT.
    """
    d0 = d1 = d2 = d3 = d4 = d5 = d6 = d7 = zeros(ROW_BYTES, np.uint8)
    for first in range(0, n_rows, ROWS_PER_STEP):
        d0, d1, d2, eights = add_eight_rows(table, rows, first, d0, d1, d2)
        d0, d1, d2, more_eights = add_eight_rows(table, rows, first + 8, d0, d1, d2)
        d3, carry = add_digits(d3, eights, more_eights)
        d4, carry = d4 ^ carry, d4 & carry
        d5, carry = d5 ^ carry, d5 & carry
        d6, d7 = d6 ^ carry, d7 ^ d6 & carry

    # In every byte, exchange bit b of digit d with bit d of digit b. That turns the digits into whole counts.
    (d0, d1), (d2, d3) = exchange(d0, d1, 1, 0x55), exchange(d2, d3, 1, 0x55)
    (d4, d5), (d6, d7) = exchange(d4, d5, 1, 0x55), exchange(d6, d7, 1, 0x55)
    (d0, d2), (d1, d3) = exchange(d0, d2, 2, 0x33), exchange(d1, d3, 2, 0x33)
    (d4, d6), (d5, d7) = exchange(d4, d6, 2, 0x33), exchange(d5, d7, 2, 0x33)
    (d0, d4), (d1, d5) = exchange(d0, d4, 4, 0x0F), exchange(d1, d5, 4, 0x0F)
    (d2, d6), (d3, d7) = exchange(d2, d6, 4, 0x0F), exchange(d3, d7, 4, 0x0F)
    for bit, counts in enumerate((d0, d1, d2, d3, d4, d5, d6, d7)):
        store(sums, bit * ROW_BYTES, load(sums, bit * ROW_BYTES, ROW_BYTES) + (convert(counts, sums.dtype) << shift))


@inlined_kernel
def add_digits(first: Lanes, second: Lanes, third: Lanes) -> tuple[Lanes, Lanes]:
    """Return the digit of the sum of three digits, and its carry."""
    either = second ^ third
    return first ^ either, second & third | first & either


@inlined_kernel
def add_eight_rows(
    table: np.ndarray, rows: np.ndarray, first: int, d0: Lanes, d1: Lanes, d2: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the three lowest digits, and what is carried to the fourth."""
    d0, twos = add_digits(d0, row(table, rows, first), row(table, rows, first + 1))
    d0, more_twos = add_digits(d0, row(table, rows, first + 2), row(table, rows, first + 3))
    d1, fours = add_digits(d1, twos, more_twos)
    d0, twos = add_digits(d0, row(table, rows, first + 4), row(table, rows, first + 5))
    d0, more_twos = add_digits(d0, row(table, rows, first + 6), row(table, rows, first + 7))
    d1, more_fours = add_digits(d1, twos, more_twos)
    d2, eights = add_digits(d2, fours, more_fours)
    return d0, d1, d2, eights


@inlined_kernel
def row(table: np.ndarray, rows: np.ndarray, i: int) -> Lanes:
    prefetch(table, rows[uint64(i + LOOK_AHEAD)])
    return load(table, rows[uint64(i)], ROW_BYTES)


@inlined_kernel
def exchange(low: Lanes, high: Lanes, distance: int, mask: int) -> tuple[Lanes, Lanes]:
    """Exchange the bits of `high` that the mask has with those of `low` that lie `distance` higher."""
    changes = (low >> distance ^ high) & mask
    return low ^ changes << distance, high ^ changes
