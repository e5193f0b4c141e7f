"""Edit distances from one read to many references at once, with free end gaps.

This is Myers' bit-parallel algorithm in Hyyrö's diagonal band: one 64-bit word holds a column of the band, and the
references advance in step, so that the compiler puts several in each vector register.
"""

import numpy as np
from numpy import uint64

from q2_taxoclass.core.kernels.jit import kernel

HALF_BAND = 32
LANES = 32
ANY_BASE = 15


@kernel
def band_masks(read: np.ndarray) -> np.ndarray:
    """Return uint64[n_columns, 4]: for each column and base, the rows of the band where the read can be that base.

    Beyond its ends the read matches anything, and so does a reference, which is what makes end gaps free.
    """
    masks = np.empty((len(read) + 2 * HALF_BAND, 4), uint64)
    for base in range(4):
        window = ~uint64(0)
        for column in range(len(masks)):
            code = read[column] if column < len(read) else ANY_BASE
            window = window >> uint64(1) | uint64(code >> base & 1) << uint64(63)
            masks[column, base] = window
    return masks


@kernel
def edit_distances(
    read: np.ndarray,
    bases: np.ndarray,
    offsets: np.ndarray,
    references: np.ndarray,
    diagonals: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Align the read to each reference, near the diagonal on which base 0 of the read meets base diagonals[i]."""
    masks = band_masks(read)
    text = np.empty((len(masks), LANES), np.uint8)
    state = np.empty((3, LANES), uint64)
    for first in range(0, len(references), LANES):
        n_lanes = min(LANES, len(references) - first)
        text[:] = ANY_BASE
        for lane in range(n_lanes):
            reference, shift = references[first + lane], diagonals[first + lane] - HALF_BAND
            sequence = bases[offsets[reference] : offsets[reference + 1]]
            visible = sequence[max(shift, 0) : max(shift + len(masks), 0)]
            columns = text[max(-shift, 0) :]
            for j in range(len(visible)):
                columns[j, lane] = visible[j]
        advance(masks, text, n_lanes, state)
        for lane in range(n_lanes):
            rises, falls = state[0, lane], state[1, lane]
            score = best = np.int64(state[2, lane])
            for row in range(2 * HALF_BAND - 1):
                score += np.int64(rises >> uint64(row) & uint64(1)) - np.int64(falls >> uint64(row) & uint64(1))
                best = min(best, score)
            distances[first + lane] = best


@kernel
def advance(masks: np.ndarray, text: np.ndarray, n_lanes: int, state: np.ndarray) -> None:
    """Leave in `state` the last column of each lane: its vertical rises and falls, and the score of its top row."""
    state[:] = 0
    one, zero = uint64(1), uint64(0)
    for column in range(len(masks)):
        a, c, g, t = masks[column, 0], masks[column, 1], masks[column, 2], masks[column, 3]
        for lane in range(-(-n_lanes // LANES) * LANES):  # Not a constant, or it is unrolled and not vectorised.
            code, rises, falls = text[column, lane], state[0, lane], state[1, lane]
            equal = (a if code & 1 else zero) | (c if code & 2 else zero)
            equal |= (g if code & 4 else zero) | (t if code & 8 else zero)
            level = (((equal & rises) + rises) ^ rises) | equal | falls
            right_rises, right_falls = falls | ~(level | rises), level & rises
            state[0, lane] = right_falls | ~(level >> one | right_rises)
            state[1, lane] = level >> one & right_rises
            state[2, lane] += ~level & one
