"""Comparing a read's alignments block by block: to its templates, to mosaics of them, and to references."""

from typing import Any, NamedTuple

import numpy as np

from q2_taxoclass.abundance.matches import JOIN_EDITS, JOIN_NATS, LEAST_ERROR_RATE, MOST_ERROR_RATE, N_NEAREST, Matches
from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel, inner_kernel, signed
from q2_taxoclass.search.hits import MAX_BLOCK_EDITS, SLACK, Hits
from q2_taxoclass.search.kernels.blocks import BOUNDS, cut_blocks

# A template must cover this share of a read. Adapters and barcodes take up to about a seventh.
MIN_COVERAGE = 0.75
LACKING_EDITS = 0.25  # for each block that a template lacks and another has, so that a fragment never ties with a whole

# The best mosaic of the blocks so far that ends in one hit
MOSAIC = np.dtype([("cost", np.float32), ("n_joins", np.int32), ("first", np.int32)])


class Room(NamedTuple):
    """For the work on one read"""

    blocks: np.ndarray  # BOUNDS
    costs: np.ndarray  # float32[hit, block]: edits, made comparable
    totals: np.ndarray  # of each hit's costs
    mosaics: np.ndarray  # MOSAIC, for each hit


def compare_templates(reads: Sequences, hits: Hits) -> tuple[Matches, np.ndarray]:
    """Return the reads' matches, and each one's nearest hit as a place in `hits.table`, or -1."""
    matches = Matches.none(len(reads))
    nearest = np.full(len(reads), -1)
    most_hits = np.diff(hits.offsets).max(initial=0)
    most_blocks = hits.n_blocks.max(initial=0)
    room = Room(
        blocks=np.empty(most_blocks, BOUNDS),
        costs=np.empty((most_hits, most_blocks), np.float32),
        totals=np.empty(most_hits, np.float32),
        mosaics=np.empty(most_hits, MOSAIC),
    )
    _compare_templates(*reads.arrays, hits, room, matches, nearest)
    return matches, nearest


@filling_kernel
def _compare_templates(
    bases: np.ndarray, offsets: np.ndarray, hits: Hits, room: Room, matches: Matches, nearest: np.ndarray
) -> None:
    for read in range(len(nearest)):
        table = hits.table[hits.offsets[read] : hits.offsets[read + 1]]
        if not len(table):
            continue
        length = offsets[read + 1] - offsets[read]
        n_blocks, _ = cut_blocks(bases[offsets[read] :], signed(0), length, room.blocks)
        write_costs(table, hits.block_edits[hits.block_offsets[read] :], n_blocks, length, room)
        best = first_least(room.totals, table)
        if room.totals[best] == np.inf:
            continue
        nearest[read] = hits.offsets[read] + best
        matches.lengths[read] = covered_bases(table[best], 0, length)
        matches.gaps[read] = hits.gaps[read]
        # What the nearest was charged for the blocks that it lacks is no error, and is taken off all totals.
        charge = room.totals[best] - table[best].distance
        rate = min(max(table[best].distance / matches.lengths[read], LEAST_ERROR_RATE), MOST_ERROR_RATE)
        join_cost = JOIN_EDITS + JOIN_NATS / np.log((1 - rate) / rate)
        last = find_mosaic(len(table), n_blocks, join_cost, room)
        mosaic = room.mosaics[last]
        if mosaic.n_joins:
            matches.mosaic_edits[read] = max(mosaic.cost - join_cost * mosaic.n_joins - charge, 0)
            matches.n_joins[read] = mosaic.n_joins
            matches.parents[read, 0] = table[mosaic.first].reference
            matches.parents[read, 1] = table[last].reference
        for place in range(N_NEAREST):
            hit = first_least(room.totals, table)
            if room.totals[hit] < np.inf:
                matches.templates[read, place] = table[hit].reference
                matches.edits[read, place] = room.totals[hit] - charge
                room.totals[hit] = np.inf


@inlined_kernel
def covered_bases(hit: Any, start: int, end: int) -> int:
    return max(min(hit.read_end, end) - max(hit.read_start, start), 0)


@inner_kernel
def first_least(totals: np.ndarray, table: np.ndarray) -> int:
    """Return the hit with the least total. Of several, it is the one whose template comes first."""
    best = 0
    for hit in range(len(table)):
        is_earlier = table[hit].reference < table[best].reference
        if totals[hit] < totals[best] or (totals[hit] == totals[best] and is_earlier):
            best = hit
    return best


@inner_kernel
def write_costs(table: np.ndarray, block_edits: np.ndarray, n_blocks: int, length: int, room: Room) -> None:
    """Fill in the costs and totals. A hit that lacks part of a block gets no fewer edits than the best that has it."""
    for hit in range(len(table)):
        is_covering = covered_bases(table[hit], 0, length) >= MIN_COVERAGE * length
        room.totals[hit] = 0 if is_covering else np.inf
    for block in range(n_blocks):
        start, end = room.blocks[block].start, room.blocks[block].end
        widest = 0
        for hit in range(len(table)):
            if room.totals[hit] < np.inf:
                widest = max(widest, covered_bases(table[hit], start, end))
        least = MAX_BLOCK_EDITS
        for hit in range(len(table)):
            if room.totals[hit] < np.inf and covered_bases(table[hit], start, end) >= widest - SLACK:
                least = min(least, signed(block_edits[hit * n_blocks + block]))
        for hit in range(len(table)):
            cost = float(block_edits[hit * n_blocks + block])
            if covered_bases(table[hit], start, end) < widest - SLACK:
                cost = max(cost, least) + LACKING_EDITS
            room.costs[hit, block] = cost
            room.totals[hit] += cost


@inner_kernel
def find_mosaic(n_hits: int, n_blocks: int, join_cost: float, room: Room) -> int:
    """Find the cheapest way through the blocks, if each change of template has a cost. Return the hit where it ends."""
    mosaics = room.mosaics
    for hit in range(n_hits):
        mosaics[hit].cost = 0 if room.totals[hit] < np.inf else np.inf
        mosaics[hit].n_joins = 0
        mosaics[hit].first = hit
    best = 0
    for block in range(n_blocks):
        joined_cost = mosaics[best].cost + join_cost
        n_joins = mosaics[best].n_joins + 1
        first = mosaics[best].first
        best = 0
        for hit in range(n_hits):
            mosaic = mosaics[hit]
            if joined_cost < mosaic.cost < np.inf:
                mosaic.cost = joined_cost
                mosaic.n_joins = n_joins
                mosaic.first = first
            mosaic.cost += room.costs[hit, block]
            if mosaic.cost < mosaics[best].cost:
                best = hit
    return best


def compare_references(reads: Sequences, hits: Hits, nearest: np.ndarray, reference_hits: Hits) -> np.ndarray:
    """Return the most edits that any of each read's references saves over its nearest hit, or 0."""
    savings = np.zeros(len(reads), np.float32)
    blocks = np.empty(hits.n_blocks.max(initial=0), BOUNDS)
    _compare_references(*reads.arrays, hits, nearest, reference_hits, blocks, savings)
    return savings


@filling_kernel
def _compare_references(
    bases: np.ndarray,
    offsets: np.ndarray,
    hits: Hits,
    nearest: np.ndarray,
    reference_hits: Hits,
    blocks: np.ndarray,
    savings: np.ndarray,
) -> None:
    """Only the blocks of which the template and the reference cover the same part are compared."""
    for read in range(len(nearest)):
        if nearest[read] < 0:
            continue
        n_blocks, _ = cut_blocks(bases[offsets[read] :], signed(0), offsets[read + 1] - offsets[read], blocks)
        template = hits.table[nearest[read]]
        template_edits = hits.block_edits[hits.block_offsets[read] + (nearest[read] - hits.offsets[read]) * n_blocks :]
        references = reference_hits.table[reference_hits.offsets[read] : reference_hits.offsets[read + 1]]
        for i, reference in enumerate(references):
            reference_edits = reference_hits.block_edits[reference_hits.block_offsets[read] + i * n_blocks :]
            saved = 0
            for block in range(n_blocks):
                start, end = blocks[block].start, blocks[block].end
                if covered_bases(template, start, end) == covered_bases(reference, start, end):
                    saved += signed(template_edits[block]) - signed(reference_edits[block])
            savings[read] = max(savings[read], saved)
