"""The second half of a search: aligning a read to its hits. Its bases beyond either end of a reference cost nothing.

The read is taken a block at a time, for a group of hits at once. After each block, every hit's band moves to its best
diagonal. If a block did not match at all, the next is looked for further along the reference, so that no insertion or
deletion loses the rest of the read.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import int32, uint64

from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel, inner_kernel, signed
from q2_taxoclass.runtime.vectors import aligned_zeros, as_bits, first_bit, lane, load, store, where
from q2_taxoclass.search.constants import SearchConstants
from q2_taxoclass.search.hits import BLOCK, MAX_BLOCK_EDITS, Hits
from q2_taxoclass.search.kernels.bands import (
    BANDS,
    HALF_LANES,
    LANES,
    MIDDLE,
    Bands,
    advance,
    centre_band,
    count_gaps,
    reset_band,
)
from q2_taxoclass.search.kernels.blocks import ANYWHERE, BOUNDS, NOT_FOUND, cut_blocks, find_block
from q2_taxoclass.search.kernels.planes import (
    ALL_BITS,
    References,
    as_window,
    count_ns,
    low_bits,
    prefetch_base,
    window,
)

PREFETCHED_BASES = 384  # of each hit of the next read

# How far the alignments of a group of hits have come
PROGRESS = np.dtype(
    [
        ("start", np.int64, LANES),  # of the reference in the planes
        ("length", int32, LANES),
        ("diagonal", int32, LANES),  # in the middle of the band
        ("doubted", int32, LANES),  # edits since the last block that matched well
        ("reach", int32, LANES),  # how far to look for the next block; 0 if it is expected in the band
        ("has_entered", int32, LANES),  # whether a block has begun inside the reference
        ("first_diagonal", int32, LANES),  # These five become the fields of a HIT.
        ("last_diagonal", int32, LANES),
        ("edits", int32, LANES),
        ("distance", int32, LANES),
        ("gap_bases", int32, LANES),
    ]
)
Progress = Any  # a record of PROGRESS


class HitGroup(NamedTuple):
    """Up to LANES hits of one read, which are aligned together."""

    size: int
    bands: Bands
    progress: Progress


class Block(NamedTuple):
    """Bases start:end of a read."""

    start: int
    end: int
    is_first: bool  # of the read, or after a break
    is_in_pair: bool  # whether the read has a break


class Room(NamedTuple):
    """For the work on one read."""

    blocks: np.ndarray  # BOUNDS
    bands: np.ndarray  # one record of BANDS
    progress: np.ndarray  # one record of PROGRESS


def align(
    reads: Sequences,
    chosen: np.ndarray,
    references: References,
    constants: SearchConstants,
    hits: Hits,
    stops_early: bool = False,
) -> Hits:
    """Align the stretches of the chosen reads to their hits, whose reference and diagonal are given.

    That fills in the rest of `hits`. If it may stop early, only the hits that were aligned are returned.
    """
    blocks = np.empty(reads.lengths.max(initial=0), BOUNDS)
    room = Room(blocks, aligned_zeros((1,), BANDS), aligned_zeros((1,), PROGRESS))
    n_aligned = np.diff(hits.offsets)
    rule = constants if stops_early else constants._replace(close_share=0.0)
    _align(*reads.arrays, chosen, references, rule, room, hits, n_aligned)
    return hits.firsts(n_aligned) if stops_early else hits


@filling_kernel
def _align(
    bases: np.ndarray,
    offsets: np.ndarray,
    chosen: np.ndarray,
    references: References,
    constants: SearchConstants,
    room: Room,
    hits: Hits,
    n_aligned: np.ndarray,
) -> None:
    n_reads = len(offsets) - 1
    for i in chosen:
        read = bases[offsets[i] :]
        table = hits.table[hits.offsets[i] : hits.offsets[i + 1]]
        block_edits = hits.block_edits[hits.block_offsets[i] :]
        n_blocks, is_pair = cut_blocks(read, signed(hits.stretches[i, 0]), signed(hits.stretches[i, 1]), room.blocks)
        hits.n_blocks[i] = n_blocks
        hits.is_pair[i] = is_pair
        hits.gaps[i] = 0
        if i + 1 < n_reads:
            following = hits.table[hits.offsets[i + 1] : hits.offsets[i + 2]]
            prefetch_hits(following[: first_group_size(following, constants)], references)

        n_done = signed(0)
        while n_done < len(table) and (n_done == 0 or needs_more_hits(table, n_done, constants)):
            size = LANES if n_done else first_group_size(table, constants)
            members = table[n_done : n_done + size]
            if n_done:
                prefetch_hits(members, references)
            group = HitGroup(len(members), room.bands[0], room.progress[0])
            start_alignments(members, references.offsets, group.progress)
            for number in range(n_blocks):
                bounds = room.blocks[number]
                is_first = number == 0 or bounds.start > room.blocks[number - 1].end
                block = Block(bounds.start, bounds.end, is_first, is_pair)
                block_bases = read[block.start : block.end]
                place_bands(block_bases, block, references.planes, constants, group)
                if group.size <= HALF_LANES:
                    advance(block_bases, group.bands, HALF_LANES)
                else:
                    advance(block_bases, group.bands, LANES)
                # Counting gaps is slow, so it is done only for a read's first hit.
                if n_done == 0 and 0 < group.bands.block_edits[0] < constants.unmatched_edits:
                    hits.gaps[i] += count_gaps(group.bands, len(block_bases), not is_first)
                finish_block(block, constants, group)
                for j in range(group.size):
                    block_edits[uint64((n_done + j) * n_blocks + number)] = group.bands.block_edits[j]
            write_hits(group.progress, room.blocks[0].start, room.blocks[n_blocks - 1].end, references.planes, members)
            n_done += group.size
        n_aligned[i] = n_done


@inlined_kernel
def first_group_size(table: np.ndarray, constants: SearchConstants) -> int:
    """Take half a group if the search may stop early, and the votes fall so fast that it probably will."""
    may_stop = constants.close_share > 0 and len(table) > HALF_LANES
    return HALF_LANES if may_stop and table[HALF_LANES].votes < constants.sure_votes * table[0].votes else LANES


@inlined_kernel
def needs_more_hits(table: np.ndarray, n_aligned: int, constants: SearchConstants) -> bool:
    """Tell, once the first hits are aligned, whether one with fewer votes may still be close to the best."""
    if not constants.close_share or table[n_aligned].votes == table[0].votes:
        return True
    best = 0
    for i in range(n_aligned):
        if table[i].score > table[best].score:
            best = i
    limit = table[best].distance * (1 + constants.close_factor) + constants.close_edits
    n_close = 0
    for i in range(n_aligned):
        n_close += int(table[i].distance <= limit)
    return n_close >= constants.close_share * n_aligned


@inner_kernel
def prefetch_hits(table: np.ndarray, references: References) -> None:
    for i in range(len(table)):
        start = references.offsets[table[i].reference] + table[i].diagonal - MIDDLE
        for ahead in range(0, PREFETCHED_BASES, 128):
            prefetch_base(references.planes, start + ahead)


@inlined_kernel
def start_alignments(members: np.ndarray, offsets: np.ndarray, progress: Progress) -> None:
    for i in range(len(members)):
        hit = members[i]
        progress.start[i] = offsets[hit.reference]
        progress.length[i] = offsets[hit.reference + 1] - offsets[hit.reference]
        progress.diagonal[i] = hit.diagonal
        progress.has_entered[i] = 0
        progress.edits[i] = 0
        progress.distance[i] = 0
        progress.gap_bases[i] = 0


@inner_kernel
def place_bands(
    bases: np.ndarray, block: Block, planes: np.ndarray, constants: SearchConstants, group: HitGroup
) -> None:
    """Get ready for a block: look for it where it may lie outside a band, and fetch the references' windows."""
    progress = group.progress
    block_window = as_window(bases)
    min_matches = int(constants.min_matches)
    for i in range(group.size):
        start = progress.start[i]
        length = signed(progress.length[i])
        if block.is_first:
            restart(block, int(constants.reach), group, i)
        if progress.reach[i]:
            expected = block.start + progress.diagonal[i]
            reach = signed(progress.reach[i])
            found = find_block(bases, block_window, planes, start, length, expected, reach, min_matches)
            if found != NOT_FOUND:
                jump(found - expected, group, i)
        opposite = window(planes, start, length, block.start + progress.diagonal[i] - MIDDLE, ALL_BITS)
        for base in range(4):
            group.bands.windows[base, i] = lane(opposite, base)


@inlined_kernel
def restart(block: Block, reach: int, group: HitGroup, i: int) -> None:
    """Look for a first block, since the seeds may have come from the other half of a pair, or beyond a long gap."""
    progress = group.progress
    progress.reach[i] = ANYWHERE if block.is_in_pair else reach
    is_inside = -MIDDLE <= block.start + progress.diagonal[i] < progress.length[i] - BLOCK
    if block.is_in_pair and not is_inside:
        progress.diagonal[i] = -block.start  # A half that is not found must not pass for an overhang.
    progress.doubted[i] = 0
    reset_band(group.bands, i)


@inlined_kernel
def jump(shift: int, group: HitGroup, i: int) -> None:
    """Go on where a block was found, `shift` bases from where it was expected. The band takes a small shift itself."""
    progress = group.progress
    gap = abs(shift)
    if gap > MIDDLE // 2:
        if progress.has_entered[i] and progress.reach[i] < ANYWHERE:
            # The gap has been paid for in part, by the edits of the blocks that did not match.
            progress.edits[i] += max(gap - progress.doubted[i], 0)
            progress.gap_bases[i] += gap
        progress.diagonal[i] += shift
        progress.doubted[i] = 0
        reset_band(group.bands, i)
    progress.reach[i] = 0


@inner_kernel
def finish_block(block: Block, constants: SearchConstants, group: HitGroup) -> None:
    """Add a block's edits to the totals, move each band to its best diagonal, and decide where to look for the next."""
    bands = group.bands
    progress = group.progress
    edits = load(bands.block_edits, 0, LANES)
    is_unmatched = edits >= int(constants.unmatched_edits)
    is_doubtful = edits >= int(constants.doubtful_edits)
    capped = min(max(edits, 0), MAX_BLOCK_EDITS)
    store(bands.block_edits, 0, capped)
    store(progress.distance, 0, load(progress.distance, 0, LANES) + capped)
    store(progress.edits, 0, load(progress.edits, 0, LANES) + edits)
    store(progress.doubted, 0, where(is_doubtful, load(progress.doubted, 0, LANES) + edits, 0))

    # The bands move. Near the reference's start, a diagonal may lead only because more of it lies in the free overhang.
    diagonal = load(progress.diagonal, 0, LANES)
    shift = load(bands.best_row, 0, LANES) - MIDDLE
    is_past_start = block.end + diagonal + min(shift, 0) >= BLOCK - MIDDLE // 2
    moves = ~is_unmatched & (shift != 0) & is_past_start
    diagonal += where(moves, shift, 0)
    store(progress.diagonal, 0, diagonal)
    gap_bases = min(max(shift, 0 - shift), edits)
    store(progress.gap_bases, 0, load(progress.gap_bases, 0, LANES) + where(moves, gap_bases, 0))
    moving = as_bits(moves) & low_bits(group.size)
    while moving:
        centre_band(bands, first_bit(moving))
        moving &= moving - uint64(1)

    # A hit's first and last diagonals are those of the first and last blocks that begin inside the reference.
    position = block.start + diagonal
    is_after_start = position >= 0
    is_before_end = position + MIDDLE < load(progress.length, 0, LANES)
    has_entered = load(progress.has_entered, 0, LANES)
    first_diagonal = load(progress.first_diagonal, 0, LANES)
    last_diagonal = load(progress.last_diagonal, 0, LANES)
    store(progress.first_diagonal, 0, where(has_entered != 0, first_diagonal, diagonal))
    store(progress.last_diagonal, 0, where(is_before_end | block.is_first, diagonal, last_diagonal))
    store(progress.has_entered, 0, where(is_after_start, 1, has_entered))

    # Half of a pair is looked for anywhere, until it has matched inside the reference.
    reach = load(progress.reach, 0, LANES)
    is_placed = (reach < ANYWHERE) | (is_after_start & is_before_end)
    wider_reach = max(reach + 2 * BLOCK, int(constants.reach))
    store(progress.reach, 0, where(is_unmatched, wider_reach, where(is_placed, 0, reach)))


@inner_kernel
def write_hits(progress: Progress, start: int, end: int, planes: np.ndarray, members: np.ndarray) -> None:
    """Fill in the hits of a group, once read[start:end] has been aligned to them."""
    for i in range(len(members)):
        hit = members[i]
        length = signed(progress.length[i])
        hit.diagonal = progress.first_diagonal[i]
        hit.last_diagonal = progress.last_diagonal[i]
        hit.read_start = min(max(start, -hit.diagonal), end)
        hit.read_end = max(min(end, length - hit.last_diagonal), hit.read_start)
        hit.reference_start = min(max(hit.read_start + hit.diagonal, 0), length)
        hit.reference_end = min(max(hit.read_end + hit.last_diagonal, 0), length)
        hit.edits = progress.edits[i]
        hit.distance = progress.distance[i]
        hit.gap_bases = progress.gap_bases[i]
        hit.score = hit.read_end - hit.read_start - 2 * hit.distance
        hit.n_unknown = count_ns(planes, progress.start[i] + hit.reference_start, progress.start[i] + hit.reference_end)
