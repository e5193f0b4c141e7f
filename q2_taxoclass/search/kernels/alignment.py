"""Aligning one read to many references at once. Bases of the read beyond either end of a reference cost nothing.

This is Myers' bit-parallel edit distance in Hyyrö's diagonal band. The read is taken in blocks of 32 bases, and the
references advance in step, one in each lane of a vector. After each block, every band
moves to the best diagonal of its reference. If a block did not match at all, the next is looked for further along the
reference, so that no insertion or deletion loses the rest of the read.

A diagonal is a position in the reference less the position in the read that meets it.
"""

from typing import Any

import numpy as np
from numpy import int32, uint32, uint64

from q2_taxoclass.core.kernels.sequences import TWO_BIT
from q2_taxoclass.core.sequences import MAX_LENGTH, Sequences
from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel, inner_kernel, signed
from q2_taxoclass.runtime.vectors import (
    Lanes,
    aligned_zeros,
    as_bits,
    convert,
    count_bits,
    first_bit,
    lane,
    load,
    prefetch,
    store,
    where,
    zeros,
)
from q2_taxoclass.search.hits import BLOCK, MAX_BLOCK_EDITS, Hits
from q2_taxoclass.search.kernels.planes import ALL, MARGIN, Window, as_window, count_matches, count_ns, low_bits, window

BAND = 32  # diagonals: the bits of a word
MIDDLE = BAND // 2
FIRST_HALF = uint64(2**MIDDLE - 1)  # the diagonals before the middle
LANES = 32  # references that advance together
# Unrelated blocks are about 16 edits apart, and match at about 8 bases without gaps.
DOUBTFUL, UNRELATED = 8, 12  # edits in a block
MIN_MATCHES = 22  # Even in DNA that is 80% A and T, under one diagonal in 10,000 matches a block so well by chance.
WORD = 8  # bases that must match exactly before a diagonal is counted out
REACH = 96  # bases to either side in which a block is looked for. It grows with each further block that fails.
NOWHERE = 1 << 30

# The state of LANES alignments. A band is the rises and falls of the edit distance from each diagonal to the next.
STATE = np.dtype(
    [
        ("start", np.int64, LANES),  # of the reference among all the bases
        ("length", int32, LANES),
        ("rises", uint32, LANES),
        ("falls", uint32, LANES),
        ("diagonal", int32, LANES),  # in the middle of the band
        ("least", int32, LANES),  # the band's least score, less that of its first diagonal
        ("doubted", int32, LANES),  # edits since the last block that matched well
        ("reach", int32, LANES),  # how far to look for the next block; 0 if it is expected in the band
        ("entered", int32, LANES),  # whether a block has begun inside the reference
        ("block_edits", int32, LANES),  # of the latest block
        ("row", int32, LANES),  # the diagonal of the band on which that block ends best
        ("first_diagonal", int32, LANES),  # These five become the fields of a HIT.
        ("last_diagonal", int32, LANES),
        ("edits", int32, LANES),
        ("distance", int32, LANES),
        ("gap_bases", int32, LANES),
        ("windows", uint64, (4, LANES)),  # of the references, from the band's first diagonal on
        ("halves", uint32, (16, 2, LANES)),  # what each base code matches there: 32 bits, then the next from bit 1 on
        ("steps", uint32, (BLOCK, 2)),  # in the first lane: the cells reached along a diagonal, then by an insertion
    ]
)


def align(reads: Sequences, chosen: np.ndarray, planes: np.ndarray, offsets: np.ndarray, hits: Hits) -> None:
    """Align the stretches of the chosen reads to their hits, whose reference and diagonal are given.

    That fills in the rest of `hits`. Counting gaps is slow, so it is done only for a read's first hit.
    """
    blocks = np.empty((reads.lengths.max(initial=0), 2), np.int64)
    _align(*reads.arrays, chosen, planes, offsets, hits, blocks, aligned_zeros((1,), STATE))


@filling_kernel
def _align(
    bases: np.ndarray,
    read_offsets: np.ndarray,
    chosen: np.ndarray,
    planes: np.ndarray,
    offsets: np.ndarray,
    hits: Hits,
    blocks: np.ndarray,
    states: np.ndarray,
) -> None:
    state = states[0]
    for i in chosen:
        read, table = bases[read_offsets[i] :], hits.table[hits.offsets[i] : hits.offsets[i + 1]]
        n_blocks, is_pair = cut_blocks(read, hits.stretches[i, 0], hits.stretches[i, 1], blocks)
        hits.n_blocks[i], hits.is_pair[i], hits.gaps[i] = n_blocks, is_pair, 0
        for hit in hits.table[hits.offsets[i + 1] : hits.offsets[min(i + 2, len(hits.gaps))]]:  # of the next read
            word = (MARGIN - MIDDLE + offsets[hit.reference] + hit.diagonal) // 64
            for line in range(3):  # A line of the cache holds two words of each plane, so these are 384 bases.
                prefetch(planes, 4 * (word + 2 * line))
        for first in range(0, len(table), LANES):
            group, block_edits = table[first : first + LANES], hits.block_edits[hits.block_offsets[i] :]
            for j, hit in enumerate(group):
                state.start[j], state.diagonal[j] = offsets[hit.reference], hit.diagonal
                state.length[j] = offsets[hit.reference + 1] - state.start[j]
                state.entered[j] = state.edits[j] = state.distance[j] = state.gap_bases[j] = 0
            for block in range(n_blocks):
                position, end = blocks[block, 0], blocks[block, 1]
                begins = block == 0 or position > blocks[block - 1, 1]
                place_bands(read[position:end], position, begins, is_pair, planes, len(group), state)
                advance(read[position:end], state)
                if first == 0 and 0 < state.block_edits[0] < UNRELATED:
                    hits.gaps[i] += count_gaps(state.steps, end - position, signed(state.row[0]), begins)
                follow_best_diagonals(position, end, begins, len(group), state)
                for j in range(len(group)):
                    block_edits[uint64((first + j) * n_blocks + block)] = state.block_edits[j]
            for j, hit in enumerate(group):
                write_hit(hit, state, j, blocks[0, 0], blocks[n_blocks - 1, 1])
                hit.n_unknown = count_ns(
                    planes, state.start[j] + hit.reference_start, state.start[j] + hit.reference_end
                )


@inlined_kernel
def cut_blocks(read: np.ndarray, first: int, last: int, blocks: np.ndarray) -> tuple[int, bool]:
    """Write the start and end of each block of read[first:last]. Return their number, and whether a break parts two."""
    n_blocks, has_break = 0, False
    while first < last:
        end, limit = first, min(first + BLOCK, last)
        while end < limit and read[uint64(end)]:
            end += 1
        if end > first:
            has_break |= n_blocks > 0 and blocks[n_blocks - 1, 1] < first
            blocks[n_blocks, 0], blocks[n_blocks, 1] = first, end
            n_blocks += 1
        first = end + (end < limit)
    return n_blocks, has_break


@inner_kernel
def place_bands(
    bases: np.ndarray, position: int, begins: bool, is_pair: bool, planes: np.ndarray, n_lanes: int, state: Any
) -> None:
    """Get ready for the block at `position`: look for it where it may lie outside a band, and fetch the windows."""
    words = as_window(bases)
    for i in range(n_lanes):
        start, length, diagonal = state.start[i], signed(state.length[i]), signed(state.diagonal[i])
        if begins:  # The seeds may have come from the other half of a pair, or from beyond a long gap.
            state.reach[i] = MAX_LENGTH if is_pair else REACH
            if is_pair and not -MIDDLE <= position + diagonal < length - BLOCK:
                state.diagonal[i] = diagonal = -position  # A half that is not found must not pass for an overhang.
            state.least[i] = state.doubted[i] = state.rises[i] = state.falls[i] = 0
        reach = signed(state.reach[i])
        if reach:
            found = find_block(bases, words, planes, start, length, position + diagonal, reach)
            if found != NOWHERE:
                gap, state.reach[i] = abs(found - position - diagonal), 0
                if gap > MIDDLE // 2:
                    if state.entered[i] and reach < MAX_LENGTH:
                        state.edits[i] += max(gap - state.doubted[i], 0)
                        state.gap_bases[i] += gap
                    state.diagonal[i] = diagonal = found - position
                    state.least[i] = state.doubted[i] = state.rises[i] = state.falls[i] = 0
        matches = window(planes, start, length, position + diagonal - MIDDLE, ALL)
        for base in range(4):
            state.windows[base, i] = lane(matches, base)


@inner_kernel
def advance(bases: np.ndarray, state: Any) -> None:
    """Take every band through a block. Note the block's edits, and the row of the band where it ends best."""
    rises, falls, first_score = load(state.rises, 0, LANES), load(state.falls, 0, LANES), zeros(LANES, uint32)
    for base in range(4):
        windows = load(state.windows, base * LANES, LANES)
        store(state.halves, (2 << base) * LANES, convert(windows, uint32))
        store(state.halves, (2 << base) * LANES + LANES, convert(windows >> 32, uint32) << 1)
    for column in range(len(bases)):
        code = bases[column]
        if TWO_BIT[code] < 0:
            for half in range(0, 2 * LANES, LANES):
                matches = zeros(LANES, uint32)
                for base in range(4):
                    matches |= load(state.halves, (code & 1 << base) * 2 * LANES + half, LANES)
                store(state.halves, code * 2 * LANES + half, matches)
        low, high = load(state.halves, code * 2 * LANES, LANES), load(state.halves, (code * 2 + 1) * LANES, LANES)
        equal = low >> column | high << 31 - column
        level = ((equal & rises) + rises ^ rises) | equal | falls
        inserted = falls | ~(level | rises)
        rises, falls = level & rises | ~(level >> 1 | inserted), level >> 1 & inserted
        first_score += ~level & 1
        state.steps[column, 0], state.steps[column, 1] = lane(equal | ~level, 0), lane(inserted, 0)
    store(state.rises, 0, rises)
    store(state.falls, 0, falls)
    least, row = lowest_row(rises, falls)
    store(state.block_edits, 0, convert(first_score, int32) + least - load(state.least, 0, LANES))
    store(state.least, 0, least)
    store(state.row, 0, row)


@inlined_kernel
def lowest_row(rises: Lanes, falls: Lanes) -> tuple[Lanes, Lanes]:
    """Return each band's least score, less that of its first row, and of the rows that have it the most central."""
    score = zeros(LANES, np.int16)
    best = score + (MIDDLE << 5)  # The score, how far the row is from the middle, and the row: 6, 5 and 5 bits.
    for half in range(0, BAND, 16):
        ups, downs = convert(rises >> half, np.int16), convert(falls >> half, np.int16)
        for row in range(half + 1, min(half + 17, BAND)):
            score += (ups & 1) - (downs & 1) << 10
            best, ups, downs = min(best, score | abs(row - MIDDLE) << 5 | row), ups >> 1, downs >> 1
    return convert(best >> 10, int32), convert(best & 31, int32)


@inner_kernel
def follow_best_diagonals(position: int, end: int, begins: bool, n_lanes: int, state: Any) -> None:
    """Add a block's edits to the totals, move each band to its best diagonal, and decide where to look for the next."""
    edits, by = load(state.block_edits, 0, LANES), load(state.row, 0, LANES) - MIDDLE
    diagonal, length, reach = load(state.diagonal, 0, LANES), load(state.length, 0, LANES), load(state.reach, 0, LANES)
    capped = min(max(edits, 0), MAX_BLOCK_EDITS)
    store(state.block_edits, 0, capped)
    store(state.distance, 0, load(state.distance, 0, LANES) + capped)
    store(state.edits, 0, load(state.edits, 0, LANES) + edits)
    store(state.doubted, 0, where(edits >= DOUBTFUL, load(state.doubted, 0, LANES) + edits, 0))

    # Near the reference's start, a diagonal may lead only because more of it lies in the free overhang.
    moves = (edits < UNRELATED) & (by != 0) & (end + diagonal + min(by, 0) >= BLOCK - MIDDLE // 2)
    diagonal += where(moves, by, 0)
    store(state.diagonal, 0, diagonal)
    store(state.gap_bases, 0, load(state.gap_bases, 0, LANES) + where(moves, min(max(by, 0 - by), edits), 0))
    moving = as_bits(moves) & low_bits(n_lanes)
    while moving:
        move_band(state, first_bit(moving))
        moving &= moving - uint64(1)

    at, has_entered = position + diagonal, load(state.entered, 0, LANES) != 0
    store(state.first_diagonal, 0, where(has_entered, load(state.first_diagonal, 0, LANES), diagonal))
    store(state.entered, 0, where(at >= 0, 1, load(state.entered, 0, LANES)))
    is_inside = at + MIDDLE < length
    store(state.last_diagonal, 0, where(is_inside | begins, diagonal, load(state.last_diagonal, 0, LANES)))
    is_placed = (reach < MAX_LENGTH) | (at >= 0) & is_inside
    store(state.reach, 0, where(edits >= UNRELATED, max(reach + 2 * BLOCK, REACH), where(is_placed, 0, reach)))


@inlined_kernel
def move_band(state: Any, i: int) -> None:
    """Centre a band on its best row. The scores of the diagonals that come into it rise away from the middle."""
    rises, falls, by = uint64(state.rises[i]), uint64(state.falls[i]), state.row[i] - MIDDLE
    if by > 0:
        rises, falls = rises >> uint64(by) | ~low_bits(BAND - by), falls >> uint64(by)
    else:
        rises, falls = rises << uint64(-by), falls << uint64(-by) | low_bits(-by)
    state.rises[i], state.falls[i] = rises, falls
    state.least[i] = count_bits(rises & FIRST_HALF) - count_bits(falls & FIRST_HALF)


@inlined_kernel
def write_hit(hit: Any, state: Any, i: int, start: int, end: int) -> None:
    """Fill in a hit from lane i, once read[start:end] has been aligned."""
    first, last, length = signed(state.first_diagonal[i]), signed(state.last_diagonal[i]), signed(state.length[i])
    start = min(max(start, -first), end)
    end = max(min(end, length - last), start)
    hit.diagonal, hit.last_diagonal, hit.read_start, hit.read_end = first, last, start, end
    hit.reference_start, hit.reference_end = min(max(start + first, 0), length), min(max(end + last, 0), length)
    hit.edits, hit.distance, hit.gap_bases = state.edits[i], state.distance[i], state.gap_bases[i]
    hit.score = end - start - 2 * hit.distance


@inner_kernel
def count_gaps(steps: np.ndarray, n_columns: int, row: int, begins: bool) -> int:
    """Trace the first lane back through a block from its last row, and return the number of gaps on the way."""
    gaps, column, in_gap = 0, n_columns - 1, False
    while column >= 0 and 0 <= row < BAND:
        if steps[column, 0] >> row & 1:
            column, in_gap = column - 1, False
            continue
        gaps, in_gap = gaps + (not in_gap), True
        if steps[column, 1] >> row & 1:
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
    if count_matches(words, window(planes, start, length, expected, uint64(0)), signed(0)) >= MIN_MATCHES:
        return expected
    if reach < MAX_LENGTH and not 0 <= expected <= length - BLOCK:
        return NOWHERE
    found, most = NOWHERE, MIN_MATCHES - 1
    for position in range(max(expected - reach, 0), min(expected + reach, length - MIN_MATCHES), 32):
        reference = window(planes, start, length, position, uint64(0))
        seeded = uint64(0)
        for first in range(0, len(bases) - WORD + 1, WORD):
            exact = ALL >> uint64(32)
            for i in range(WORD):
                exact &= lane(reference, TWO_BIT[bases[uint64(first + i)]] & 3) >> uint64(first + i)
            seeded |= exact
        while seeded:
            shift = first_bit(seeded)
            seeded &= seeded - uint64(1)
            n_matches = count_matches(words, reference, shift)
            if n_matches > most:
                found, most = position + shift, n_matches
    return found
