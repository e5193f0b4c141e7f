"""The first pass of naive Bayes: an upper bound on every taxon's score, from gains that are rounded to a few bits.

A taxon is *uniform* if most of its k-mers have the same gain, as when it has one sequence or several nearly equal ones.
One bit then says whether it has a k-mer. The gains of any other taxon are rounded up to a level: of one bit if that
adds little to them, and otherwise of LEVEL_BITS bits.
"""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.kernels.rows import (
    LOOK_AHEAD,
    MAX_COUNT,
    N_COLUMNS,
    ROW_BYTES,
    ROWS_PER_STEP,
    aligned_zeros,
    count_columns,
)
from q2_taxoclass.core.kernels.jit import filling_kernel, inner_kernel
from q2_taxoclass.core.kernels.profiles import Likelihood, add_counts, sum_gains
from q2_taxoclass.core.posterior import NEGLIGIBLE
from q2_taxoclass.core.sequences import N_BUCKETS, offsets_of

LEVEL_BITS = 3  # On Greengenes V4, two bits leave too many taxa for the second pass, and four cost more than they save.
MAX_EXCESS = 0.1  # of the length of a uniform taxon's vector of gains. One whole 16S gene has about 0.07.
MAX_ROUNDING = 700  # nats that one bit may add to all of a taxon's gains. More was no quicker on Greengenes V4.
# Sums of levels, and reads, that a thread holds at a time. malloc reuses blocks under 32 MB, and clears larger ones.
MAX_SUMS, MAX_GROUP = 15 << 20, 2048
LOWEST = -1e7  # nats: below any score, and small enough for int32
ROUNDING = 0.01  # nats. Bounds are float32 and at most a few thousand, so their error is under a tenth of this.
BINS_PER_NAT, N_BINS = 4, 128  # They span log(2 * MAX_TAXA / NEGLIGIBLE), which is 26 nats.
BIN_SHARES = np.exp(-np.arange(N_BINS) / BINS_PER_NAT)  # the most probability that a taxon in each bin can have
EMPTY_ROW = N_BUCKETS


class Levels(NamedTuple):
    """The taxa in blocks of N_COLUMNS that have as many bits. The fields `taxa` to `excess` have a row per block."""

    bits: np.ndarray  # uint8[n_planes, N_BUCKETS + 1, ROW_BYTES]. A plane holds one bit of a block's levels.
    planes: np.ndarray  # int64: block b has planes[b]:planes[b + 1], from the lowest bit up
    taxa: np.ndarray  # int32, or -1 where a block is not full
    steps: np.ndarray  # float32: nats per level
    floors: np.ndarray  # float32
    excess: np.ndarray  # float32: the most nats that the gains above a uniform taxon's usual one can add to a score
    usual_gains: np.ndarray  # int64, by taxon: 0 unless it is uniform


def build_levels(likelihood: Likelihood) -> tuple[Levels, Likelihood]:
    """Return the levels, and the gains that remain once each uniform taxon's usual gain is taken off."""
    n_taxa = len(likelihood.floors)
    usual, steps, excess, sizes = np.zeros(n_taxa, np.int64), np.zeros(n_taxa), np.zeros(n_taxa), np.zeros(n_taxa, int)
    has_one_bit = np.ones(n_taxa, bool)
    describe_taxa(likelihood, MAX_ROUNDING / likelihood.unit, usual, has_one_bit, steps, excess, sizes)
    kinds = [np.flatnonzero(has_one_bit), np.flatnonzero(~has_one_bit)]
    blocks = [np.append(kind, np.full(-len(kind) % N_COLUMNS, -1)).reshape(-1, N_COLUMNS) for kind in kinds]
    taxa = np.vstack(blocks).astype(np.int32)
    planes = offsets_of(np.repeat([1, LEVEL_BITS], list(map(len, blocks))))
    in_nats = steps * likelihood.unit, likelihood.floors, excess * likelihood.unit + ROUNDING
    bits = aligned_zeros((planes[-1], N_BUCKETS + 1, ROW_BYTES))
    levels = Levels(bits, planes, taxa, *(values[taxa].astype(np.float32) for values in in_nats), usual)  # type: ignore[call-arg]
    remainders = likelihood._replace(
        starts=offsets_of(sizes), buckets=np.empty(sizes.sum(), np.uint16), gains=np.empty(sizes.sum(), np.int32)
    )
    write_levels(likelihood, steps, levels, remainders)
    return levels, remainders


@filling_kernel
def describe_taxa(
    likelihood: Likelihood,
    max_rounding: float,
    usual_gains: np.ndarray,
    has_one_bit: np.ndarray,
    steps: np.ndarray,
    excess: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Fill in what `build_levels` needs of each taxon. `sizes` is the number of its gains that remain."""
    for taxon in range(len(steps)):
        gains = likelihood.gains[likelihood.starts[taxon] : likelihood.starts[taxon + 1]]
        usual = lead = 0
        for i in range(len(gains)):  # Boyer and Moore's vote finds the gain that has a majority, if one has.
            usual = usual if lead else gains[i]
            lead += 1 if gains[i] == usual else -1
        n_usual = top = total = squares = excess_squares = 0
        for i in range(len(gains)):
            n_usual += gains[i] == usual
            top, total = max(top, gains[i]), total + gains[i]
            squares += gains[i] * gains[i]
            excess_squares += max(gains[i] - usual, 0) * max(gains[i] - usual, 0)
        if usual and 2 * n_usual > len(gains) and excess_squares <= MAX_EXCESS**2 * squares:
            # A read's features have unit length, so by the Cauchy-Schwarz inequality no read gains more than this.
            excess[taxon] = np.sqrt(excess_squares)
            usual_gains[taxon], steps[taxon], sizes[taxon] = usual, usual, len(gains) - n_usual
        else:
            has_one_bit[taxon] = top * len(gains) - total <= max_rounding
            steps[taxon], sizes[taxon] = (top + 1) / (1 if has_one_bit[taxon] else 2**LEVEL_BITS - 1), len(gains)


@filling_kernel
def write_levels(likelihood: Likelihood, steps: np.ndarray, levels: Levels, remainders: Likelihood) -> None:
    for block in range(len(levels.taxa)):
        bits = levels.bits[levels.planes[block] : levels.planes[block + 1]]
        for column in range(N_COLUMNS):
            taxon = levels.taxa[block, column]
            if taxon < 0:
                break
            byte, bit = np.uint64(column % ROW_BYTES), column // ROW_BYTES
            usual, levels_per_gain, end = levels.usual_gains[taxon], 1 / steps[taxon], remainders.starts[taxon]
            for i in range(np.uint64(likelihood.starts[taxon]), np.uint64(likelihood.starts[taxon + 1])):
                bucket, gain = likelihood.buckets[i], likelihood.gains[i]
                if len(bits) == 1:
                    bits[0, bucket, byte] |= 1 << bit
                else:
                    level = int(gain * levels_per_gain) + 1
                    for plane in range(LEVEL_BITS):
                        bits[plane, bucket, byte] |= (level >> plane & 1) << bit
                if gain != usual or not usual:
                    remainders.buckets[end], remainders.gains[end] = bucket, gain - usual
                    end += 1


def candidates(
    features: tuple[np.ndarray, ...], levels: Levels, remainders: Likelihood, log_prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (offsets, taxa, sums): each read's taxa that could matter, and the sums of their usual gains."""
    windows, starts, norms = features
    # Each read's windows are padded to whole steps, with room for an empty row after every MAX_COUNT.
    n_windows = np.diff(starts)
    row_starts = offsets_of(-(-(n_windows + n_windows // MAX_COUNT) // ROWS_PER_STEP) * ROWS_PER_STEP)
    rows = np.full(row_starts[-1] + LOOK_AHEAD, EMPTY_ROW, np.uint16)
    priors = np.where(levels.taxa < 0, LOWEST, log_prior[levels.taxa] + levels.excess).clip(LOWEST).astype(np.float32)

    group_size = max(min(len(norms), MAX_GROUP, MAX_SUMS // priors.size), 1)
    sum_type = np.uint16 if n_windows.max(initial=0) << LEVEL_BITS < 1 << 16 else np.uint32
    sums, tops = np.empty((len(priors), group_size, N_COLUMNS), sum_type), np.empty((group_size, len(priors)), np.int32)
    bounds, counts = np.empty(N_COLUMNS, np.int32), np.zeros(N_BUCKETS, np.int32)
    is_near, found = np.empty(N_COLUMNS, np.uint8), np.empty((2, priors.size + 1), np.int32)
    scratch = bounds, counts, np.zeros(N_BINS, np.int64), is_near, is_near.view(np.uint64), *found
    # There is room for every taxon, but only the pages that are written take memory.
    taxa, usual_sums = (np.empty(len(norms) * len(log_prior), dtype) for dtype in (np.int32, float))
    offsets = np.zeros(len(starts), np.int64)
    for first in range(0, len(norms), group_size):
        edges = slice(first, first + group_size + 1)
        group = windows, starts[edges], norms[first : first + group_size], levels, priors, sums, tops
        sum_levels(*group, rows, row_starts[edges], bounds)
        shortlist(*group, remainders, log_prior, *scratch, offsets[edges], taxa, usual_sums)
    for result in taxa, usual_sums:
        result.resize(offsets[-1], refcheck=False)
    return offsets, taxa, usual_sums


@inner_kernel
def write_bounds(
    levels: Levels, block: int, priors: np.ndarray, sums: np.ndarray, n_windows: int, norm: float, bounds: np.ndarray
) -> np.int32:
    """Write upper bounds on a read's log posterior, in bins, for the taxa of one block. Return the greatest."""
    per_step, per_floor = np.float32(1 / norm), np.float32(n_windows / norm)
    prior, steps, floors = priors[block], levels.steps[block], levels.floors[block]
    top = np.int32(2 * LOWEST * BINS_PER_NAT)
    for column in range(N_COLUMNS):
        nats = prior[column] + np.float32(sums[column]) * steps[column] * per_step + floors[column] * per_floor
        bound = np.int32(np.ceil(nats * np.float32(BINS_PER_NAT)))
        bounds[column], top = bound, max(top, bound)
    return top


@filling_kernel
def sum_levels(
    windows: np.ndarray,
    starts: np.ndarray,
    norms: np.ndarray,
    levels: Levels,
    priors: np.ndarray,
    sums: np.ndarray,
    tops: np.ndarray,
    rows: np.ndarray,
    row_starts: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Fill in sums[block, read, column] of the levels of a read's windows, and the greatest bound tops[read, block]."""
    for read in range(len(norms)):
        for first in range(0, starts[read + 1] - starts[read], MAX_COUNT):
            source = windows[starts[read] + first : min(starts[read] + first + MAX_COUNT, starts[read + 1])]
            target = rows[row_starts[read] + first + first // MAX_COUNT :]
            for i in range(len(source)):
                target[i] = source[i]
    for block in range(len(priors)):
        for bit in range(levels.planes[block + 1] - levels.planes[block]):
            plane = levels.bits[levels.planes[block] + bit]  # It stays in the cache while all the reads use it.
            for read in range(len(norms)):
                total = sums[block, read]
                if bit == 0:
                    for column in range(N_COLUMNS):
                        total[column] = 0
                for first in range(row_starts[read], row_starts[read + 1], MAX_COUNT + 1):
                    count_columns(plane, rows[first : min(first + MAX_COUNT + 1, row_starts[read + 1])], bit, total)
                if levels.planes[block] + bit + 1 == levels.planes[block + 1]:
                    n_windows = starts[read + 1] - starts[read]
                    tops[read, block] = write_bounds(levels, block, priors, total, n_windows, norms[read], bounds)


@filling_kernel
def shortlist(
    windows: np.ndarray,
    starts: np.ndarray,
    norms: np.ndarray,
    levels: Levels,
    priors: np.ndarray,
    sums: np.ndarray,
    tops: np.ndarray,
    remainders: Likelihood,
    log_prior: np.ndarray,
    bounds: np.ndarray,
    counts: np.ndarray,
    histogram: np.ndarray,
    is_near: np.ndarray,
    any_is_near: np.ndarray,
    places: np.ndarray,
    distances: np.ndarray,
    offsets: np.ndarray,
    taxa: np.ndarray,
    usual_sums: np.ndarray,
) -> None:
    """List for each read all the taxa but some that together have under NEGLIGIBLE probability.

    `any_is_near` is a view of `is_near`, eight columns to an item.
    """
    reach = int(np.log(2 * len(log_prior) / NEGLIGIBLE) * BINS_PER_NAT) + 1
    for read in range(len(norms)):
        own = windows[starts[read] : starts[read + 1]]
        # The exact score of any taxon is a lower bound on the best. That of the highest bound is a close one.
        block, column = len(priors) - 1, 0
        for other in range(len(priors)):
            block = other if tops[read, other] > tops[read, block] else block
        top = write_bounds(levels, block, priors, sums[block, read], len(own), norms[read], bounds)
        while bounds[column] < top:
            column += 1
        taxon = np.int64(levels.taxa[block, column])
        add_counts(own, np.int64(1), counts)
        gain = sums[block, read, column] * levels.usual_gains[taxon] + sum_gains(remainders, taxon, counts)
        add_counts(own, np.int64(-1), counts)
        score = (gain * remainders.unit + len(own) * remainders.floors[taxon]) / norms[read] + log_prior[taxon]
        best = int(np.floor(score * BINS_PER_NAT))

        n_found = np.uint64(0)
        for block in range(len(priors)):
            if tops[read, block] > best - reach:
                write_bounds(levels, block, priors, sums[block, read], len(own), norms[read], bounds)
                for column in range(N_COLUMNS):
                    is_near[column] = bounds[column] > np.int32(best - reach)
                for eighth in range(N_COLUMNS // 8):
                    if any_is_near[eighth]:
                        for at in range(np.uint64(8 * eighth), np.uint64(8 * eighth + 8)):
                            places[n_found], distances[n_found] = block * N_COLUMNS + np.int64(at), best - bounds[at]
                            n_found += is_near[at]
        # That reach allowed for every taxon lying just beyond it. Few do, so the far bins can go too.
        for i in range(n_found):
            histogram[np.uint64(max(distances[i], 0))] += 1
        n_bins, dropped = reach, 0.0
        for distance in range(reach - 1, -1, -1):
            dropped += histogram[distance] * BIN_SHARES[distance]
            n_bins -= dropped < NEGLIGIBLE / 2
            histogram[distance] = 0
        end = np.uint64(offsets[read])
        for i in range(n_found):
            place = np.uint64(places[i])
            at_block, at_column = place // np.uint64(N_COLUMNS), place % np.uint64(N_COLUMNS)
            taxa[end] = levels.taxa[at_block, at_column]
            usual_sums[end] = sums[at_block, read, at_column] * levels.usual_gains[np.uint32(taxa[end])]
            end += np.uint64(distances[i] < n_bins)
        offsets[read + 1] = end
