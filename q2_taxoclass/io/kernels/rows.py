"""Writing rows of text without Python's lock. A column is its cells, each followed by a newline."""

import numpy as np
from numpy import uint64

from q2_taxoclass.io.kernels.records import NEWLINE, line_end
from q2_taxoclass.runtime.jit import filling_kernel

TAB, MINUS, POINT, ZERO = b"\t-.0"
SCALE = 10**6
MAX_NUMBER = 10  # bytes of a cell: a sign, a digit, the point, six decimals and the newline


@filling_kernel
def write_fractions(numbers: np.ndarray, text: np.ndarray) -> int:
    """Write a column of numbers from -1 to 1 with up to six decimals, and NaN as a blank. Return its size."""
    at = 0
    for number in numbers:
        if number == number:
            text[at], at, rest = MINUS, at + (number < 0), int(abs(number) * SCALE + 0.5)
            text[at], text[at + 1], at, rest, unit = ZERO + rest // SCALE, POINT, at + 2, rest % SCALE, SCALE // 10
            while rest or unit == SCALE // 10:
                text[at], at, rest, unit = ZERO + rest // unit, at + 1, rest % unit, unit // 10
        text[at], at = NEWLINE, at + 1
    return at


@filling_kernel
def write_rows(
    ids: np.ndarray, id_offsets: np.ndarray, columns: np.ndarray, starts: np.ndarray, text: np.ndarray
) -> None:
    """Write each ID, and then the next cell of each column, which begins at `starts` of `columns`."""
    at = uint64(0)
    for row in range(len(id_offsets) - 1):
        for i in range(uint64(id_offsets[row]), uint64(id_offsets[row + 1])):
            text[at], at = ids[i], at + uint64(1)
        for column in range(len(starts)):
            cell, target = columns[starts[column] : line_end(columns, starts[column])], text[at + uint64(1) :]
            for i in range(len(cell)):
                target[i] = cell[i]
            text[at], at, starts[column] = TAB, at + uint64(len(cell) + 1), starts[column] + len(cell) + 1
        text[at], at = NEWLINE, at + uint64(1)
