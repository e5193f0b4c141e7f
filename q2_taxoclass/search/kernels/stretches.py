"""What the first hits of a read show: which part of it they all cover, and whether they match an end of it poorly."""

import numpy as np

from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel, signed
from q2_taxoclass.search.constants import SearchConstants
from q2_taxoclass.search.hits import MAX_HITS, SLACK, Hits
from q2_taxoclass.search.kernels.blocks import BOUNDS, cut_blocks


def narrow_stretches(hits: Hits, median_length: int, constants: SearchConstants) -> None:
    """Cut each whole read's stretch to the part that most of its near hits cover."""
    n_lacking_start, n_lacking_end = np.empty((2, hits.stretches.max(initial=0) + 1), np.int32)
    room = np.empty(MAX_HITS), n_lacking_start, n_lacking_end
    _narrow_stretches(hits.offsets, hits.table, hits.stretches, median_length, constants, *room)


@filling_kernel
def _narrow_stretches(
    offsets: np.ndarray,
    table: np.ndarray,
    stretches: np.ndarray,
    median_length: int,
    constants: SearchConstants,
    rates: np.ndarray,
    n_lacking_start: np.ndarray,
    n_lacking_end: np.ndarray,
) -> None:
    """The last two arrays count a read's near hits by the number of its bases that they lack at that end."""
    for read in range(len(stretches)):
        hits = table[offsets[read] : offsets[read + 1]]
        length = signed(stretches[read, 1])
        widest = 0
        narrowest = length
        for i in range(len(hits)):
            span = hits[i].read_end - hits[i].read_start
            widest = max(widest, span)
            narrowest = min(narrowest, span)
        if narrowest >= length - SLACK:
            continue

        # Bases beyond the references' median length do not count, since they are most often conserved flanks.
        expected_span = min(widest, median_length)
        least_rate = write_rates(hits, expected_span, constants.missing_cost, rates)
        for i in range(length + 1):
            n_lacking_start[i] = 0
            n_lacking_end[i] = 0
        n_near = 0
        for i in range(len(hits)):
            if rates[i] <= constants.near_factor * least_rate + constants.near_margin:
                n_lacking_start[hits[i].read_start] += 1
                n_lacking_end[length - hits[i].read_end] += 1
                n_near += 1

        before = quantile(n_lacking_start, constants.covering * n_near)
        after = quantile(n_lacking_end, constants.covering * n_near)
        if 2 * (length - before - after) > expected_span:  # Otherwise the near hits lie on different parts.
            if before > SLACK:
                stretches[read, 0] = before
            if after > SLACK:
                stretches[read, 1] = length - after


@inlined_kernel
def write_rates(hits: np.ndarray, expected_span: int, missing_cost: float, rates: np.ndarray) -> float:
    """Write each hit's edits per base, or infinity if it covers only half of what is expected. Return the least."""
    least = np.inf
    for i in range(len(hits)):
        span = min(hits[i].read_end - hits[i].read_start, expected_span)
        rates[i] = np.inf
        if 2 * span > expected_span:
            rates[i] = (hits[i].distance + missing_cost * (expected_span - span)) / expected_span
        least = min(least, rates[i])
    return least


@inlined_kernel
def quantile(counts: np.ndarray, total: float) -> int:
    """Return the first position at which the counts add up to `total`."""
    position = 0
    while total - counts[position] > 1e-9:
        total -= counts[position]
        position += 1
    return position


def find_poor_ends(reads: Sequences, hits: Hits, constants: SearchConstants) -> np.ndarray:
    """Return a row for each read, with the bounds of an end that its best hit matches far worse than the rest, or 0."""
    ends = np.zeros((len(reads), 2), np.int64)
    _find_poor_ends(*reads.arrays, hits, constants, np.empty(reads.lengths.max(initial=0), BOUNDS), ends)
    return ends


@filling_kernel
def _find_poor_ends(
    bases: np.ndarray, offsets: np.ndarray, hits: Hits, constants: SearchConstants, blocks: np.ndarray, ends: np.ndarray
) -> None:
    for read in range(len(ends)):
        table = hits.table[hits.offsets[read] : hits.offsets[read + 1]]
        if not len(table):
            continue
        best = 0
        for i in range(len(table)):
            if table[i].score > table[best].score:
                best = i
        n_blocks = hits.n_blocks[read]
        first = hits.block_offsets[read] + best * n_blocks
        n_before, is_start_poor = most_uneven_cut(
            hits.block_edits[first : first + n_blocks], table[best].distance, constants
        )
        if n_before:
            cut_blocks(bases[offsets[read] :], signed(hits.stretches[read, 0]), signed(hits.stretches[read, 1]), blocks)
            cut = blocks[n_before].start
            ends[read, 0] = blocks[0].start if is_start_poor else cut
            ends[read, 1] = cut if is_start_poor else blocks[n_blocks - 1].end


@inlined_kernel
def most_uneven_cut(block_edits: np.ndarray, distance: int, constants: SearchConstants) -> tuple[int, bool]:
    """Return the number of blocks before the cut that parts the edits most unevenly, and whether those have too many.

    The number is 0 if chance can explain every cut.
    """
    n_blocks = len(block_edits)
    best_cut = 0
    is_start_poor = False
    most_deviations = 0.0
    edits_before = 0
    for n_before in range(1, n_blocks):
        edits_before += block_edits[n_before - 1]
        share = n_before / n_blocks
        surplus = edits_before - share * distance
        share_of_rest = 1 - share if surplus > 0 else share
        if abs(surplus) < constants.min_excess * share_of_rest:
            continue
        deviations = abs(surplus) / np.sqrt(share * (1 - share) * (distance + 1))
        by_chance = np.sqrt(2 * np.log(n_blocks))
        if deviations > max(most_deviations, by_chance + constants.min_deviations):
            best_cut = n_before
            is_start_poor = surplus > 0
            most_deviations = deviations
    return best_cut, is_start_poor
