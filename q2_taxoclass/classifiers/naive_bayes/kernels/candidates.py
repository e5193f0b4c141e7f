"""The first pass of naive Bayes: an upper bound on every taxon's score, and a list of the taxa that could matter."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32, uint64

from q2_taxoclass.classifiers.naive_bayes.kernels.levels import EMPTY_ROW, GAINS_PER_STEP, LEVEL_BITS, Levels
from q2_taxoclass.classifiers.naive_bayes.kernels.profiles import HashedKmers, Likelihood, log_scores
from q2_taxoclass.classifiers.naive_bayes.kernels.rows import (
    LOOK_AHEAD,
    MAX_COUNT,
    N_COLUMNS,
    ROW_BYTES,
    ROWS_PER_STEP,
    count_columns,
)
from q2_taxoclass.core.posterior import NEGLIGIBLE
from q2_taxoclass.core.sequences import N_BUCKETS, offsets_of
from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel, inner_kernel, signed
from q2_taxoclass.runtime.vectors import Lanes, as_bits, convert, first_bit, greatest, load, prefetch, store, zeros

LOWEST = -1e7  # nats: below any score
ROUNDING = 0.01  # nats. Bounds are float32 and at most a few thousand, so their error is under a tenth of this.
STRIPE = 32  # columns whose bounds are computed at once
BINS_PER_NAT = 4
N_BINS = 128  # They span log(2 * MAX_TAXA / NEGLIGIBLE), which is 26 nats.
BIN_SHARES = np.exp(-np.arange(N_BINS) / BINS_PER_NAT)  # the most probability that a taxon in each bin can have
AHEAD = 8  # columns whose gains are fetched into the cache before their turn


class Bounds(NamedTuple):
    """What `bounds_of` needs to know of a batch of reads."""

    factors: np.ndarray  # float32[read, 3]: 1, its number of windows, and how many may be repeats, each over its norm
    priors: np.ndarray  # float32: of the columns, as logarithms
    sums: np.ndarray  # of the levels of each read's windows, for each column
    tops: np.ndarray  # float32[read, stripe]: the greatest bound


class Room(NamedTuple):
    """For listing the columns of one read."""

    counts: np.ndarray  # int32: of its windows in each bucket; all 0 between reads
    histogram: np.ndarray  # of the bins; all 0 between reads
    near: np.ndarray  # int32: columns
    bins: np.ndarray  # uint8: how far their bounds lie below the best score
    stripes: np.ndarray  # int64: those that have any
    lanes: np.ndarray  # int32[STRIPE]


class Shortlists(NamedTuple):
    """The columns that could matter for read i are columns[offsets[i]:offsets[i + 1]]."""

    offsets: np.ndarray  # int64
    columns: np.ndarray  # int32
    sums: np.ndarray  # float64: of all the gains for a simple column, and of the usual gains for any other


def make_shortlists(features: HashedKmers, levels: Levels, remainders: Likelihood, log_prior: np.ndarray) -> Shortlists:
    """`log_prior` is that of each column."""
    n_reads = len(features.norms)
    n_columns = len(log_prior)
    bounds = _find_bounds(features, levels, log_prior)

    # The exact score of any taxon is a lower bound on the best. That of the highest bound is a close one.
    leaders = Shortlists(np.arange(n_reads + 1), np.zeros(n_reads, int32), np.zeros(n_reads))
    find_leaders(bounds, levels, bounds.tops.argmax(axis=1), leaders)
    best = log_scores(features, remainders, *leaders, log_prior)

    room = Room(
        counts=np.zeros(N_BUCKETS, int32),
        histogram=np.zeros(N_BINS, np.int64),
        near=np.zeros(n_columns + AHEAD, int32),
        bins=np.empty(n_columns, np.uint8),
        stripes=np.empty(n_columns // STRIPE, np.int64),
        lanes=np.empty(STRIPE, int32),
    )
    # There is room for every column, but only the pages that are written take memory.
    most = n_reads * n_columns
    found = Shortlists(np.zeros(n_reads + 1, np.int64), np.empty(most, int32), np.empty(most))
    shortlist(features, bounds, levels, remainders, best, room, found)
    n_found = found.offsets[-1]
    return Shortlists(found.offsets, found.columns[:n_found], found.sums[:n_found])


def _find_bounds(features: HashedKmers, levels: Levels, log_prior: np.ndarray) -> Bounds:
    norms = features.norms
    n_reads = len(norms)
    n_columns = len(log_prior)
    n_windows = np.diff(features.starts)
    n_repeats = (norms**2 - n_windows) / 2  # A bucket with c windows has c - 1 repeats, and adds c (c - 1) / 2 to this.
    sum_type = np.uint16 if n_windows.max(initial=0) * 2**LEVEL_BITS < 2**16 else np.uint32
    bounds = Bounds(
        factors=(np.column_stack([np.ones(n_reads), n_windows, n_repeats]) / norms[:, None]).astype(float32),
        priors=np.where(levels.taxa < 0, LOWEST, log_prior + ROUNDING).clip(LOWEST).astype(float32),
        sums=np.empty(n_reads * n_columns, sum_type),
        tops=np.empty((n_reads, n_columns // STRIPE), float32),
    )
    # Each read's rows are padded to whole steps, with room for an empty row after every MAX_COUNT.
    n_rows = n_windows + n_windows // MAX_COUNT
    row_starts = offsets_of(n_rows + -n_rows % ROWS_PER_STEP)
    rows = np.full(row_starts[-1] + LOOK_AHEAD, EMPTY_ROW * ROW_BYTES, np.uint32)
    sum_levels(features, levels, rows, row_starts, bounds)
    return bounds


@inlined_kernel
def bounds_of(bounds: Bounds, levels: Levels, read: int, column: int) -> Lanes:
    """Return upper bounds on a read's log posterior, for the stripe that starts at a column.

    At most, the read has every k-mer with an excess once, and all its repeated windows are of the one with the peak.
    """
    sums = convert(load(bounds.sums, place_of(bounds, read, column), STRIPE), float32)
    gains = sums * load(levels.steps, column, STRIPE) + load(levels.excess, column, STRIPE)
    floors = load(levels.floors, column, STRIPE) * bounds.factors[read, 1]
    repeats = load(levels.peaks, column, STRIPE) * bounds.factors[read, 2]
    return load(bounds.priors, column, STRIPE) + gains * bounds.factors[read, 0] + (floors + repeats)


@inlined_kernel
def place_of(bounds: Bounds, read: int, column: int) -> int:
    """Return where a read's sum for a column is. Those of one block lie together, as `sum_levels` writes them."""
    return (column // N_COLUMNS * len(bounds.factors) + read) * N_COLUMNS + column % N_COLUMNS


@filling_kernel
def sum_levels(features: HashedKmers, levels: Levels, rows: np.ndarray, row_starts: np.ndarray, bounds: Bounds) -> None:
    """Write to `rows` where each read's windows are in a plane, and then fill in the sums and the tops."""
    n_reads = len(features.norms)
    for read in range(n_reads):
        windows = features.buckets[features.starts[read] : features.starts[read + 1]]
        for first in range(0, len(windows), MAX_COUNT):
            source = windows[first : first + MAX_COUNT]
            target = rows[row_starts[read] + first + first // MAX_COUNT :]
            for i in range(len(source)):
                target[i] = source[i] * ROW_BYTES
    for block in range(len(levels.planes) - 1):
        n_bits = levels.planes[block + 1] - levels.planes[block]
        for bit in range(n_bits):
            plane = levels.bits[levels.planes[block] + bit]  # It stays in the cache while all the reads use it.
            for read in range(n_reads):
                sums = bounds.sums[place_of(bounds, read, block * N_COLUMNS) :]
                if bit == 0:
                    store(sums, 0, zeros(N_COLUMNS, sums.dtype))
                for first in range(row_starts[read], row_starts[read + 1], MAX_COUNT + 1):
                    count_columns(plane, rows[first:], min(MAX_COUNT + 1, row_starts[read + 1] - first), bit, sums)
                if bit == n_bits - 1:
                    for column in range(block * N_COLUMNS, (block + 1) * N_COLUMNS, STRIPE):
                        bounds.tops[read, uint64(column // STRIPE)] = greatest(bounds_of(bounds, levels, read, column))


@filling_kernel
def find_leaders(bounds: Bounds, levels: Levels, stripes: np.ndarray, leaders: Shortlists) -> None:
    """Write the column that has each read's highest bound, given its stripe, and the sum of its usual gains."""
    for read, stripe in enumerate(stripes):
        is_top = bounds_of(bounds, levels, read, stripe * STRIPE) >= bounds.tops[read, stripe]
        column = stripe * STRIPE + first_bit(as_bits(is_top))
        leaders.columns[read] = column
        leaders.sums[read] = usual_gains(bounds, levels, read, column)


@filling_kernel
def shortlist(
    features: HashedKmers,
    bounds: Bounds,
    levels: Levels,
    remainders: Likelihood,
    best: np.ndarray,
    room: Room,
    found: Shortlists,
) -> None:
    """List for each read all the columns but some that together have under NEGLIGIBLE probability."""
    counts = room.counts
    for read in range(len(best)):
        windows = features.buckets[features.starts[read] : features.starts[read + 1]]
        for i in range(len(windows)):
            counts[windows[i]] += 1
        n_near = list_near(bounds, levels, read, best[read], room)
        for i in range(n_near):
            coming = remainders.starts[np.uint32(room.near[i + AHEAD])]
            prefetch(remainders.gains, coming)
            prefetch(remainders.buckets, coming)
            column = signed(np.uint32(room.near[i]))
            gains = remaining_gains(remainders, column, counts) if column < levels.n_simple else 0
            entry = uint64(found.offsets[read] + i)
            found.columns[entry] = column
            found.sums[entry] = gains + usual_gains(bounds, levels, read, column)
        found.offsets[read + 1] = found.offsets[read] + n_near
        for i in range(len(windows)):
            counts[windows[i]] = 0


@inner_kernel
def list_near(bounds: Bounds, levels: Levels, read: int, best: float, room: Room) -> int:
    """List the columns that could matter beside a taxon whose score is `best`, and return their number."""
    _, histogram, near, bins, stripes, lanes = room
    # Even if every taxon lay so many bins below the best, they would hold only half of what may be dropped.
    reach = int(np.log(2 * len(levels.taxa) / NEGLIGIBLE) * BINS_PER_NAT) + 1
    tops = bounds.tops[read]
    n_stripes = uint64(0)
    for stripe in range(len(tops)):
        stripes[n_stripes] = stripe
        n_stripes += uint64(tops[stripe] > best - reach / BINS_PER_NAT)
    for i in range(n_stripes):
        prefetch(bounds.sums, place_of(bounds, read, stripes[i] * STRIPE))

    n_near = uint64(0)
    for i in range(n_stripes):
        distances = (best - bounds_of(bounds, levels, read, stripes[i] * STRIPE)) * BINS_PER_NAT
        within_reach = as_bits(distances < reach)
        store(lanes, 0, convert(max(distances, 0), int32))
        while within_reach:
            lane = first_bit(within_reach)
            within_reach &= within_reach - uint64(1)
            near[n_near] = stripes[i] * STRIPE + lane
            bins[n_near] = lanes[lane]
            histogram[bins[n_near]] += 1
            n_near += uint64(1)

    # The furthest bins can go too, while they hold under the other half.
    n_bins = reach
    dropped = 0.0
    for distance in range(reach - 1, -1, -1):
        dropped += histogram[distance] * BIN_SHARES[distance]
        n_bins -= int(dropped < NEGLIGIBLE / 2)
        histogram[distance] = 0
    n_kept = uint64(0)
    for i in range(n_near):
        near[n_kept] = near[i]
        n_kept += uint64(bins[i] < n_bins)
    return signed(n_kept)


@inlined_kernel
def usual_gains(bounds: Bounds, levels: Levels, read: int, column: int) -> int:
    return signed(bounds.sums[uint64(place_of(bounds, read, column))]) * levels.usual_gains[uint64(column)]


@inlined_kernel
def remaining_gains(remainders: Likelihood, column: int, counts: np.ndarray) -> int:
    """Return the sum of a column's remaining gains over the windows of a read, which has counts[j] in bucket j."""
    total = 0
    first = remainders.starts[uint64(column)]
    while first < remainders.starts[uint64(column + 1)]:
        for i in range(GAINS_PER_STEP):
            entry = uint64(first + i)
            total += remainders.gains[entry] * counts[remainders.buckets[entry]]
        first += GAINS_PER_STEP
    return total
