"""Aligning one read to many references at once. Bases of the read beyond either end of a reference cost nothing.

This is Myers' bit-parallel edit distance in Hyyrö's diagonal band. The read is taken in blocks of 32 bases, and the
references advance in step, so that the compiler puts several in each vector register. After each block, every band
moves to the best diagonal of its reference. If a block did not match at all, the next is looked for further along the
reference, so that no insertion or deletion loses the rest of the read.

A diagonal is a position in the reference less the position in the read that meets it.
"""

from typing import NamedTuple

import numpy as np
from numpy import int32, uint32, uint64

from q2_taxoclass.core.kernels.jit import inner_kernel, kernel
from q2_taxoclass.core.kernels.sequences import TWO_BIT
from q2_taxoclass.core.sequences import MAX_LENGTH
from q2_taxoclass.search.hits import BLOCK, MAX_BLOCK_EDITS
from q2_taxoclass.search.kernels.planes import ALL, Window, as_window, count_bits, low_bits, matching, window

BAND = 32  # diagonals: the bits of a word
MIDDLE = BAND // 2
LANES = 32  # references that advance together
# Unrelated blocks are about 16 edits apart, and match at about 8 bases without gaps.
DOUBTFUL, UNRELATED = 8, 12  # edits in a block
MIN_MATCHES = 22  # Even in DNA that is 80% A and T, under one diagonal in 10,000 matches a block so well by chance.
WORD = 8  # bases that must match exactly before a diagonal is counted out
REACH = 96  # bases to either side in which a block is looked for. It grows with each further block that fails.
NOWHERE = 1 << 30

# The rows of `Workspace.bands`. A band is the rises and falls of the edit distance from each diagonal to the next.
RISES, FALLS, FIRST_SCORE, SCORE, BEST, N_ROWS = range(6)
LANE = np.dtype(
    [
        ("start", np.int64),  # of the reference among all the bases
        ("length", np.int64),
        ("diagonal", np.int64),  # in the middle of the band
        ("least", np.int64),  # the band's least score, less that of its first diagonal
        ("doubted", np.int64),  # edits since the last block that matched well
        ("reach", np.int64),  # how far to look for the next block; 0 if it is expected in the band
        ("entered", np.int64),  # whether a block has begun inside the reference
    ]
)


class Workspace(NamedTuple):
    lanes: np.ndarray  # LANE[LANES]
    bands: np.ndarray  # uint32[N_ROWS * LANES]
    windows: np.ndarray  # uint32[16, 2 * LANES]: for each base code, the low and the high halves of what it matches
    steps: np.ndarray  # uint32[BLOCK, 2 * LANES]: the cells reached along a diagonal, then by an insertion


@kernel
def new_workspace() -> Workspace:
    return Workspace(
        np.zeros(LANES, LANE),
        np.zeros(N_ROWS * LANES, uint32),
        np.zeros((16, 2 * LANES), uint32),
        np.zeros((BLOCK, 2 * LANES), uint32),
    )


@inner_kernel
def cut_blocks(read: np.ndarray, first: int, last: int, blocks: np.ndarray) -> int:
    """Write the start and end of each block of read[first:last]. No block spans a break. Return their number."""
    n_blocks = 0
    for i in range(first, last):
        if read[i]:
            if not n_blocks or blocks[n_blocks - 1, 1] < i or i - blocks[n_blocks - 1, 0] == BLOCK:
                blocks[n_blocks, 0] = i
                n_blocks += 1
            blocks[n_blocks - 1, 1] = i + 1
    return n_blocks


@inner_kernel
def has_break(blocks: np.ndarray) -> bool:
    found = False
    for block in range(1, len(blocks)):
        found |= blocks[block, 0] > blocks[block - 1, 1]
    return found


@inner_kernel
def align(
    read: np.ndarray,
    blocks: np.ndarray,
    planes: np.ndarray,
    offsets: np.ndarray,
    hits: np.ndarray,
    block_edits: np.ndarray,
    workspace: Workspace,
) -> int:
    """Fill in `hits`, whose reference and diagonal are given, and uint8 block_edits[hit, block].

    Return the number of gaps in the first hit. Counting them takes longer than aligning, so the others go without.
    """
    lanes, bands, windows, steps = workspace
    is_pair, n_gaps = has_break(blocks), 0
    for first in range(0, len(hits), LANES):
        n_lanes = min(LANES, len(hits) - first)
        for i in range(n_lanes):
            hit, lane = hits[first + i], lanes[i]
            lane.start, lane.diagonal, lane.entered = offsets[hit.reference], hit.diagonal, 0
            lane.length = offsets[hit.reference + 1] - lane.start
            hit.edits = hit.distance = hit.gap_bases = 0
        for block in range(len(blocks)):
            position, end = blocks[block, 0], blocks[block, 1]
            bases = read[position:end]
            words = as_window(bases)
            begins = block == 0 or position > blocks[block - 1, 1]
            for i in range(n_lanes):
                hit, lane = hits[first + i], lanes[i]
                if begins:  # The seeds may have come from the other half of a pair, or from beyond a long gap.
                    lane.reach = MAX_LENGTH if is_pair else REACH
                    if is_pair and not -MIDDLE <= position + lane.diagonal < lane.length - BLOCK:
                        lane.diagonal = -position  # A half that is not found must not pass for an overhang.
                    lane.least = lane.doubted = bands[RISES * LANES + i] = bands[FALLS * LANES + i] = 0
                if lane.reach:
                    found = find_block(
                        bases, words, planes, lane.start, lane.length, position + lane.diagonal, lane.reach
                    )
                    if found != NOWHERE and abs(found - position - lane.diagonal) > MIDDLE // 2:
                        if lane.entered and lane.reach < MAX_LENGTH:
                            gap = abs(found - position - lane.diagonal)
                            hit.edits += max(gap - lane.doubted, 0)
                            hit.gap_bases += gap
                        lane.diagonal = found - position
                        lane.least = lane.doubted = bands[RISES * LANES + i] = bands[FALLS * LANES + i] = 0
                    if found != NOWHERE:
                        lane.reach = 0
                matches = window(planes, lane.start, lane.length, position + lane.diagonal - MIDDLE, ALL)
                for base in range(4):
                    windows[1 << base, i], windows[1 << base, LANES + i] = matches[base], matches[base] >> uint64(32)
            advance(bases, n_lanes, bands, windows, steps)
            for i in range(n_lanes):
                hit, lane = hits[first + i], lanes[i]
                row, least = np.int64(bands[BEST * LANES + i] & 31), np.int64(int32(bands[BEST * LANES + i]) >> 10)
                edits = np.int64(bands[FIRST_SCORE * LANES + i]) + least - lane.least
                block_edits[first + i, block] = min(max(edits, 0), MAX_BLOCK_EDITS)
                hit.edits += edits
                hit.distance += block_edits[first + i, block]
                lane.least = least
                if edits < UNRELATED:
                    if first + i == 0 and edits:
                        n_gaps += count_gaps(steps, len(bases), row, begins)
                    # Near the reference's start, a diagonal may lead only because more of it lies in the free overhang.
                    if row != MIDDLE and end + lane.diagonal + min(row - MIDDLE, 0) >= BLOCK - MIDDLE // 2:
                        lane.diagonal += row - MIDDLE
                        lane.least = move_band(bands, i, row - MIDDLE)
                        hit.gap_bases += min(abs(row - MIDDLE), edits)
                if not lane.entered:
                    hit.diagonal, lane.entered = lane.diagonal, position + lane.diagonal >= 0
                if block == 0 or position + MIDDLE + lane.diagonal < lane.length or begins:
                    hit.last_diagonal = lane.diagonal
                lane.doubted = lane.doubted + edits if edits >= DOUBTFUL else 0
                if edits >= UNRELATED:
                    lane.reach = max(lane.reach + 2 * BLOCK, REACH)
                elif lane.reach < MAX_LENGTH or 0 <= position + lane.diagonal < lane.length - MIDDLE:
                    lane.reach = 0
        for i in range(n_lanes):
            hit, length = hits[first + i], lanes[i].length
            hit.read_start = min(max(blocks[0, 0], -hit.diagonal), blocks[-1, 1])
            hit.read_end = max(min(blocks[-1, 1], length - hit.last_diagonal), hit.read_start)
            hit.score = hit.read_end - hit.read_start - 2 * hit.distance
            hit.reference_start = min(max(hit.read_start + hit.diagonal, 0), length)
            hit.reference_end = min(max(hit.read_end + hit.last_diagonal, 0), length)
    return n_gaps


@inner_kernel
def advance(bases: np.ndarray, n_lanes: int, bands: np.ndarray, windows: np.ndarray, steps: np.ndarray) -> None:
    """Take every band through a block. BEST packs its least score, how far that is from the middle, and its row."""
    width = uint64((n_lanes + LANES - 1) // LANES * LANES)  # Not a constant, or the loops are unrolled, not vectorised.
    high, one = uint64(LANES), uint32(1)
    rises_at, falls_at, first_at = uint64(RISES * LANES), uint64(FALLS * LANES), uint64(FIRST_SCORE * LANES)
    score_at, best_at = uint64(SCORE * LANES), uint64(BEST * LANES)
    for i in range(width):
        bands[first_at + i] = bands[score_at + i] = 0
        bands[best_at + i] = MIDDLE << 5
    for column in range(len(bases)):
        code = bases[column]
        if TWO_BIT[code] < 0:
            for i in range(2 * LANES):
                windows[code, i] = 0
                for base in range(4):
                    windows[code, i] |= windows[code & 1 << base, i]
        shift, rest = uint32(column & 31), uint32(31 - column & 31)
        for i in range(width):
            equal = uint32(uint32(windows[code, i] >> shift) | uint32(uint32(windows[code, high + i] << one) << rest))
            rises, falls = bands[rises_at + i], bands[falls_at + i]
            level = uint32(uint32(uint32(uint32(equal & rises) + rises) ^ rises) | equal | falls)
            inserted = uint32(falls | ~uint32(level | rises))
            bands[rises_at + i] = uint32(level & rises) | ~uint32(uint32(level >> one) | inserted)
            bands[falls_at + i] = uint32(level >> one) & inserted
            bands[first_at + i] += ~level & one
            steps[column, i], steps[column, high + i] = equal | ~level, inserted
    for row in range(1, BAND):
        shift, rank = uint32(row - 1 & 31), int32(abs(row - MIDDLE) << 5 | row)
        for i in range(width):
            step = uint32(uint32(bands[rises_at + i] >> shift) & one) - uint32(
                uint32(bands[falls_at + i] >> shift) & one
            )
            score = uint32(bands[score_at + i] + uint32(step << uint32(10)))
            bands[score_at + i] = score
            bands[best_at + i] = min(int32(bands[best_at + i]), int32(int32(score) | rank))


@inner_kernel
def move_band(bands: np.ndarray, lane: int, by: int) -> int:
    """Move a band by some diagonals, whose scores rise away from it. Return the middle's score, less the first's."""
    rises, falls = uint64(bands[RISES * LANES + lane]), uint64(bands[FALLS * LANES + lane])
    if by > 0:
        rises, falls = rises >> uint64(by) | ~low_bits(BAND - by), falls >> uint64(by)
    else:
        rises, falls = rises << uint64(-by), falls << uint64(-by) | low_bits(-by)
    bands[RISES * LANES + lane], bands[FALLS * LANES + lane] = rises, falls
    return count_bits(rises & low_bits(MIDDLE)) - count_bits(falls & low_bits(MIDDLE))


@inner_kernel
def count_gaps(steps: np.ndarray, n_columns: int, row: int, begins: bool) -> int:
    """Trace the first lane back through a block from its last row, and return the number of gaps on the way."""
    gaps, column, in_gap = 0, n_columns - 1, False
    while column >= 0 and 0 <= row < BAND:
        if steps[column, 0] >> row & 1:
            column, in_gap = column - 1, False
            continue
        gaps, in_gap = gaps + (not in_gap), True
        if steps[column, LANES] >> row & 1:
            column, row = column - 1, row + 1
        else:
            row -= 1
    # A gap at the very end of the block before looked like a mismatch there.
    return gaps + (row != MIDDLE and not begins and not in_gap)


@inner_kernel
def find_block(
    bases: np.ndarray, words: Window, planes: np.ndarray, start: int, length: int, expected: int, reach: int
) -> int:
    """Return the position in the reference, within reach of the expected one, that matches a block, or NOWHERE."""
    if count_bits(matching(words, window(planes, start, length, expected, uint64(0)), 0)) >= MIN_MATCHES:
        return expected
    if reach < MAX_LENGTH and not 0 <= expected <= length - BLOCK:
        return NOWHERE
    found, most = NOWHERE, MIN_MATCHES - 1
    for position in range(max(expected - reach, 0), min(expected + reach, length - MIN_MATCHES), 32):
        reference = window(planes, start, length, position, uint64(0))
        seeded = uint64(0)
        for first in range(0, len(bases) - WORD + 1, WORD):
            exact = low_bits(32)
            for i in range(first, first + WORD):
                exact &= reference[TWO_BIT[bases[i]] & 3] >> uint64(i)
            seeded |= exact
        while seeded:
            shift = count_bits(~seeded & seeded - uint64(1))
            seeded &= seeded - uint64(1)
            n_matches = count_bits(matching(words, reference, shift))
            if n_matches > most:
                found, most = position + shift, n_matches
    return found
