"""The first pass of naive Bayes: an upper bound on every taxon's score, and a list of the taxa that could matter."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32, uint64

from q2_taxoclass.classifiers.kernels.levels import EMPTY_ROW, GAINS_PER_STEP, LEVEL_BITS, Levels
from q2_taxoclass.classifiers.kernels.rows import LOOK_AHEAD, MAX_COUNT, N_COLUMNS, ROWS_PER_STEP, count_columns
from q2_taxoclass.core.kernels.jit import filling_kernel, inlined_kernel, inner_kernel, signed
from q2_taxoclass.core.kernels.profiles import Likelihood, log_scores
from q2_taxoclass.core.kernels.vectors import Lanes, as_bits, convert, first_bit, greatest, load, prefetch, store, zeros
from q2_taxoclass.core.posterior import NEGLIGIBLE
from q2_taxoclass.core.sequences import N_BUCKETS, offsets_of

LOWEST = -1e7  # nats: below any score
ROUNDING = 0.01  # nats. Bounds are float32 and at most a few thousand, so their error is under a tenth of this.
WIDTH = 32  # columns whose bounds are computed at once
BINS_PER_NAT, N_BINS = 4, 128  # They span log(2 * MAX_TAXA / NEGLIGIBLE), which is 26 nats.
BIN_SHARES = np.exp(-np.arange(N_BINS) / BINS_PER_NAT)  # the most probability that a taxon in each bin can have
AHEAD = 8  # columns whose gains are fetched into the cache before their turn


class Bounds(NamedTuple):
    """What `bounds_of` needs to know of a batch of reads."""

    factors: np.ndarray  # float32[read, 3]: 1, its number of windows, and how many may be repeats, each over its norm
    priors: np.ndarray  # float32: of the columns, as logarithms
    sums: np.ndarray  # [block, read, column of the block]: of the levels of the read's windows
    tops: np.ndarray  # float32[read, block]: the greatest bound


class Room(NamedTuple):
    """For listing the columns of one read."""

    counts: np.ndarray  # int32: of its windows in each bucket; all 0 between reads
    histogram: np.ndarray  # of the bins; all 0 between reads
    near: np.ndarray  # int32: columns
    bins: np.ndarray  # uint8: how far their bounds lie below the best score
    lanes: np.ndarray  # uint8[WIDTH]


def candidates(
    features: tuple[np.ndarray, ...], levels: Levels, remainders: Likelihood, log_prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (offsets, columns, sums): each read's columns that could matter, given the log prior of each column.

    The sums are of all their gains for the simple columns, and of the usual gains for the others.
    """
    windows, starts, norms = features
    # Each read's windows are padded to whole steps, with room for an empty row after every MAX_COUNT.
    n_windows, n_reads, n_columns = np.diff(starts), len(norms), len(log_prior)
    row_starts = offsets_of(-(-(n_windows + n_windows // MAX_COUNT) // ROWS_PER_STEP) * ROWS_PER_STEP)
    rows = np.full(row_starts[-1] + LOOK_AHEAD, EMPTY_ROW, np.uint16)
    n_repeats = (norms**2 - n_windows) / 2  # A bucket with c windows has c - 1 repeats, and adds c (c - 1) / 2 to this.
    sum_type = np.uint16 if n_windows.max(initial=0) << LEVEL_BITS < 1 << 16 else np.uint32
    bounds = Bounds(
        factors=(np.column_stack([np.ones(n_reads), n_windows, n_repeats]) / norms[:, None]).astype(float32),
        priors=np.where(levels.taxa < 0, LOWEST, log_prior + ROUNDING).clip(LOWEST).astype(float32),
        sums=np.empty((n_columns // N_COLUMNS, n_reads, N_COLUMNS), sum_type),
        tops=np.empty((n_reads, n_columns // N_COLUMNS), float32),
    )
    sum_levels(windows, starts, levels, rows, row_starts, bounds)

    # The exact score of any taxon is a lower bound on the best. That of the highest bound is a close one.
    leaders = np.zeros(n_reads, int32), np.zeros(n_reads)
    find_leaders(bounds, levels, *leaders)
    best = log_scores(features, remainders, np.arange(n_reads + 1), *leaders, log_prior)

    room = Room(
        counts=np.zeros(N_BUCKETS, int32),
        histogram=np.zeros(N_BINS, np.int64),
        near=np.zeros(n_columns + AHEAD, int32),
        bins=np.empty(n_columns, np.uint8),
        lanes=np.empty(WIDTH, np.uint8),
    )
    # There is room for every column, but only the pages that are written take memory.
    columns, sums = (np.empty(n_reads * n_columns, dtype) for dtype in (int32, float))
    offsets = np.zeros(len(starts), np.int64)
    shortlist(windows, starts, bounds, levels, remainders, best, room, offsets, columns, sums)
    return offsets, columns[: offsets[-1]], sums[: offsets[-1]]


@inlined_kernel
def bounds_of(bounds: Bounds, levels: Levels, read: int, block: int, start: int) -> Lanes:
    """Return upper bounds on a read's log posterior, for WIDTH columns of a block from its `start`-th on.

    At most, the read has every k-mer with an excess once, and all its repeated windows are of the one with the peak.
    """
    column, factors = block * N_COLUMNS + start, bounds.factors[read]
    sums = convert(load(bounds.sums, (block * bounds.sums.shape[1] + read) * N_COLUMNS + start, WIDTH), float32)
    gains = sums * load(levels.steps, column, WIDTH) + load(levels.excess, column, WIDTH)
    others = load(levels.floors, column, WIDTH) * factors[1] + load(levels.peaks, column, WIDTH) * factors[2]
    return load(bounds.priors, column, WIDTH) + gains * factors[0] + others


@filling_kernel
def sum_levels(
    windows: np.ndarray, starts: np.ndarray, levels: Levels, rows: np.ndarray, row_starts: np.ndarray, bounds: Bounds
) -> None:
    """Fill in the sums and the tops."""
    n_reads = len(starts) - 1
    for read in range(n_reads):
        for first in range(0, starts[read + 1] - starts[read], MAX_COUNT):
            source = windows[starts[read] + first : min(starts[read] + first + MAX_COUNT, starts[read + 1])]
            target = rows[row_starts[read] + first + first // MAX_COUNT :]
            for i in range(len(source)):
                target[i] = source[i]
    for block in range(len(levels.planes) - 1):
        n_bits = levels.planes[block + 1] - levels.planes[block]
        for bit in range(n_bits):
            plane = levels.bits[levels.planes[block] + bit]  # It stays in the cache while all the reads use it.
            for read in range(n_reads):
                sums = bounds.sums[block, read]
                if bit == 0:
                    for start in range(0, N_COLUMNS, WIDTH):
                        store(sums, start, zeros(WIDTH, sums.dtype))
                for first in range(row_starts[read], row_starts[read + 1], MAX_COUNT + 1):
                    count_columns(plane, rows[first : min(first + MAX_COUNT + 1, row_starts[read + 1])], bit, sums)
                if bit == n_bits - 1:
                    tops = zeros(WIDTH, float32) + 2 * LOWEST
                    for start in range(0, N_COLUMNS, WIDTH):
                        tops = max(tops, bounds_of(bounds, levels, read, block, start))
                    bounds.tops[read, block] = greatest(tops)


@filling_kernel
def find_leaders(bounds: Bounds, levels: Levels, columns: np.ndarray, sums: np.ndarray) -> None:
    """Write the column that has each read's highest bound, and the sum of its usual gains."""
    for read in range(len(columns)):
        tops, block = bounds.tops[read], signed(0)
        for other in range(len(tops)):
            block = other if tops[other] > tops[block] else block
        for start in range(0, N_COLUMNS, WIDTH):
            found = as_bits(bounds_of(bounds, levels, read, block, start) >= tops[block])
            if found:
                columns[read] = column = block * N_COLUMNS + start + first_bit(found)
                sums[read] = usual_gains(bounds, levels, read, column)


@filling_kernel
def shortlist(
    all_windows: np.ndarray,
    starts: np.ndarray,
    bounds: Bounds,
    levels: Levels,
    remainders: Likelihood,
    best: np.ndarray,
    room: Room,
    offsets: np.ndarray,
    columns: np.ndarray,
    sums: np.ndarray,
) -> None:
    """List for each read all the columns but some that together have under NEGLIGIBLE probability."""
    counts, near = room.counts, room.near
    for read in range(len(best)):
        windows = all_windows[starts[read] : starts[read + 1]]
        for i in range(len(windows)):
            counts[windows[i]] += 1
        n_near = list_near(bounds, levels, read, best[read], room)
        for i in range(n_near):
            prefetch(remainders.gains, remainders.starts[np.uint32(near[i + AHEAD])])
            prefetch(remainders.buckets, remainders.starts[np.uint32(near[i + AHEAD])])
            column, entry = signed(np.uint32(near[i])), uint64(offsets[read] + i)
            gains = remaining_gains(remainders, column, counts) if column < levels.n_simple else 0
            columns[entry], sums[entry] = column, gains + usual_gains(bounds, levels, read, column)
        offsets[read + 1] = offsets[read] + n_near
        for i in range(len(windows)):
            counts[windows[i]] = 0


@inner_kernel
def list_near(bounds: Bounds, levels: Levels, read: int, best: float, room: Room) -> int:
    """List the columns that could matter beside a taxon whose score is `best`, and return their number."""
    near, bins, histogram, n_near = room.near, room.bins, room.histogram, uint64(0)
    reach = int(np.log(2 * len(levels.taxa) / NEGLIGIBLE) * BINS_PER_NAT) + 1
    for block in range(bounds.tops.shape[1]):
        if (best - bounds.tops[read, block]) * BINS_PER_NAT >= reach:
            continue
        for start in range(0, N_COLUMNS, WIDTH):
            prefetch(bounds.sums, (block * bounds.sums.shape[1] + read + 1) * N_COLUMNS + start)
            distances = (best - bounds_of(bounds, levels, read, block, start)) * BINS_PER_NAT
            found = as_bits(distances < reach)
            if found:
                store(room.lanes, 0, convert(convert(min(max(distances, 0), reach), int32), np.uint8))
            while found:
                near[n_near], bins[n_near] = block * N_COLUMNS + start + first_bit(found), room.lanes[first_bit(found)]
                histogram[bins[n_near]] += 1
                n_near, found = n_near + uint64(1), found & found - uint64(1)
    # That reach allowed for every taxon lying just beyond it. Few do, so the far bins can go too.
    n_bins, dropped, n_kept = reach, 0.0, uint64(0)
    for distance in range(reach - 1, -1, -1):
        dropped += histogram[distance] * BIN_SHARES[distance]
        n_bins -= dropped < NEGLIGIBLE / 2
        histogram[distance] = 0
    for i in range(n_near):
        near[n_kept] = near[i]
        n_kept += uint64(bins[i] < n_bins)
    return signed(n_kept)


@inlined_kernel
def usual_gains(bounds: Bounds, levels: Levels, read: int, column: int) -> int:
    block, at = uint64(column) // uint64(N_COLUMNS), uint64(column) % uint64(N_COLUMNS)
    return signed(bounds.sums[block, uint64(read), at]) * levels.usual_gains[uint64(column)]


@inlined_kernel
def remaining_gains(remainders: Likelihood, column: int, counts: np.ndarray) -> int:
    """Return the sum of a column's remaining gains over the windows of a read, which has counts[j] in bucket j."""
    total, first = 0, remainders.starts[uint64(column)]
    while first < remainders.starts[uint64(column + 1)]:
        for i in range(GAINS_PER_STEP):
            total += remainders.gains[uint64(first + i)] * counts[remainders.buckets[uint64(first + i)]]
        first += GAINS_PER_STEP
    return total
