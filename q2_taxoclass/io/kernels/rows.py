"""Writing rows of text without Python's lock. A column is its cells, each followed by a newline."""

import numpy as np
from numpy import uint64

from q2_taxoclass.io.kernels.records import NEWLINE, TAB, line_end
from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel

MINUS = ord("-")
POINT = ord(".")
ZERO = ord("0")
MILLION = 10**6
MAX_NUMBER = 10  # bytes of a cell: a sign, a digit, the point, six decimals and the newline


@filling_kernel
def write_fractions(numbers: np.ndarray, text: np.ndarray) -> int:
    """Write a column of numbers from -1 to 1 with up to six decimals, and NaN as a blank. Return its size."""
    size = 0
    for number in numbers:
        if not np.isnan(number):
            size = write_fraction(number, text, size)
        text[size] = NEWLINE
        size += 1
    return size


@inlined_kernel
def write_fraction(number: float, text: np.ndarray, size: int) -> int:
    """Append a number to text[:size], with at least one decimal, and return the new size."""
    if number < 0:
        text[size] = MINUS
        size += 1
    millionths = int(abs(number) * MILLION + 0.5)
    text[size] = ZERO + millionths // MILLION
    text[size + 1] = POINT
    size += 2
    rest = millionths % MILLION
    while True:
        rest *= 10
        text[size] = ZERO + rest // MILLION
        size += 1
        rest %= MILLION
        if not rest:
            return size


@filling_kernel
def write_rows(
    ids: np.ndarray, id_offsets: np.ndarray, columns: np.ndarray, starts: np.ndarray, text: np.ndarray
) -> None:
    """Write each ID, and then the next cell of each column. `starts` says where in `columns` those cells begin."""
    size = uint64(0)
    for row in range(len(id_offsets) - 1):
        size = append(text, size, ids[id_offsets[row] : id_offsets[row + 1]])
        for column, start in enumerate(starts):
            cell = columns[start : line_end(columns, start)]
            starts[column] = start + len(cell) + 1
            text[size] = TAB
            size = append(text, size + uint64(1), cell)
        text[size] = NEWLINE
        size += uint64(1)


@inlined_kernel
def append(text: np.ndarray, size: uint64, cell: np.ndarray) -> uint64:
    target = text[size:]
    for i in range(len(cell)):
        target[i] = cell[i]
    return size + uint64(len(cell))
