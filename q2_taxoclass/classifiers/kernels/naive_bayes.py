"""Kernels of naive Bayes."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.kernels.rows import ROWS_PER_SUM, sum_rows
from q2_taxoclass.core.kernels.hashing import hashed_kmers
from q2_taxoclass.core.kernels.jit import kernel
from q2_taxoclass.core.kernels.sequences import grown
from q2_taxoclass.core.posterior import NEGLIGIBLE
from q2_taxoclass.core.sequences import N_BUCKETS

MAX_GAIN = (1 << 24) - 1  # Integer sums are exact, so no order of summation can change a result.
BLOCK = 256  # taxa scored together: the rows that a batch of reads needs then stay in the cache
STRIP = 16  # taxa rescored together
MAX_SCORES = 1 << 23  # coarse scores held at a time
LOWEST = -2e9
N_BINS = 64


class Likelihood(NamedTuple):
    """log theta[t, j] is floors[t], plus gains[i] * unit if buckets[i] == j for i in starts[t]:starts[t + 1]."""

    starts: np.ndarray  # int64
    buckets: np.ndarray  # uint16
    gains: np.ndarray  # uint32
    floors: np.ndarray  # float64
    unit: float


@kernel
def sum_features(
    bases: np.ndarray, offsets: np.ndarray, k: int, members: np.ndarray, first: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sum the features of sequences members[first[t]:first[t + 1]] for each t. Return (row sizes, buckets, sums)."""
    sizes = np.zeros(len(first) - 1, np.int64)
    buckets = np.empty(N_BUCKETS, np.uint16)
    sums = np.empty(N_BUCKETS, np.float32)
    row = np.zeros(N_BUCKETS)
    end = 0
    for taxon in range(len(sizes)):
        for i in members[first[taxon] : first[taxon + 1]]:
            windows, starts, norms = hashed_kmers(bases, offsets[i : i + 2], k)
            feature = 1 / norms[0]
            for bucket in windows[: starts[1]]:
                row[bucket] += feature
        buckets, sums = grown(buckets, end + N_BUCKETS), grown(sums, end + N_BUCKETS)
        start = end
        for bucket in range(N_BUCKETS):
            if row[bucket]:
                buckets[end], sums[end] = bucket, row[bucket]
                row[bucket] = 0
                end += 1
        sizes[taxon] = end - start
    return sizes, buckets[:end], sums[:end]


@kernel
def log_terms(starts: np.ndarray, counts: np.ndarray, alpha: float, unit: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the `gains` and `floors` of a Likelihood, where theta = (count + alpha) / (total + N_BUCKETS alpha)."""
    gains = np.empty(len(counts), np.uint32)
    floors = np.empty(len(starts) - 1)
    last_count, gain = 0.0, 0
    for taxon in range(len(floors)):
        total = 0.0
        for i in range(starts[taxon], starts[taxon + 1]):
            if counts[i] != last_count:  # Small taxa have runs of equal counts, and logarithms are slow.
                last_count = counts[i]
                gain = int(np.log(1 + last_count / alpha) / unit + 0.5)
            gains[i] = gain
            total += last_count
        floors[taxon] = np.log(alpha / (total + N_BUCKETS * alpha))
    return gains, floors


@kernel
def quantize(likelihood: Likelihood, table: np.ndarray) -> float:
    """Write log theta, rounded to 256 levels, to uint8 table[t // BLOCK, j, t % BLOCK]. Return nats per level."""
    starts, buckets, gains, floors, unit = likelihood
    low = high = floors[0]
    for taxon, floor in enumerate(floors):
        low = min(low, floor)
        top = 0
        for gain in gains[starts[taxon] : starts[taxon + 1]]:
            top = max(top, gain)
        high = max(high, floor + top * unit)
    step = max((high - low) / 255, 0.01)
    for block, rows in enumerate(table):
        taxa = range(block * BLOCK, min((block + 1) * BLOCK, len(floors)))
        for taxon in taxa:
            rows[0, taxon % BLOCK] = (floors[taxon] - low) / step + 0.5
        for bucket in range(1, N_BUCKETS):
            for lane in range(BLOCK):
                rows[bucket, lane] = rows[0, lane]
        for taxon in taxa:
            base, scale = (floors[taxon] - low) / step + 0.5, unit / step
            for i in range(starts[taxon], starts[taxon + 1]):
                rows[buckets[i], taxon % BLOCK] = base + gains[i] * scale
    return step


@kernel
def shortlist(scores: np.ndarray, tops: np.ndarray, unit: float, slack: float, taxa: np.ndarray) -> int:
    """List in `taxa` all but those that together have under NEGLIGIBLE probability. Return their number.

    scores[block, lane] are log posteriors in steps of `unit` nats, and any difference is right to within `slack` nats.
    """
    best = LOWEST
    for top in tops:
        best = max(best, top)
    reach = min(np.log(2 * scores.size / NEGLIGIBLE) + slack, 1e3)
    cutoff = max(best - reach / unit, LOWEST / 2)
    bins_per_step = N_BINS / (best - cutoff + 1)
    histogram = np.zeros(N_BINS, np.int64)
    n_taxa = 0
    for block, top in enumerate(tops):
        if top >= cutoff:
            for lane in range(BLOCK):
                if scores[block, lane] >= cutoff:
                    histogram[int((best - scores[block, lane]) * bins_per_step)] += 1
                    taxa[n_taxa] = block * BLOCK + lane
                    n_taxa += 1
    # That cutoff allowed for every taxon lying just beyond it. Few do, so the far bins can go too.
    n_bins, dropped = N_BINS, 0.0
    while n_bins > 1:
        dropped += histogram[n_bins - 1] * np.exp(slack - (n_bins - 1) / bins_per_step * unit)
        if not dropped < NEGLIGIBLE / 2:
            break
        n_bins -= 1
    n_kept = 0
    for taxon in taxa[:n_taxa]:
        if int((best - scores[taxon // BLOCK, taxon % BLOCK]) * bins_per_step) < n_bins:
            taxa[n_kept] = taxon
            n_kept += 1
    return n_kept


@kernel
def candidates(
    windows: np.ndarray, starts: np.ndarray, norms: np.ndarray, table: np.ndarray, step: float, log_prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Score all taxa coarsely. Return (offsets, taxa): for each read, in order, the taxa that could matter."""
    n_reads, n_blocks = len(norms), len(table)
    prior = np.empty((n_blocks, BLOCK), np.float32)
    for taxon in range(prior.size):
        prior[taxon // BLOCK, taxon % BLOCK] = log_prior[taxon] if taxon < len(log_prior) else -np.inf

    group_size = max(min(n_reads, MAX_SCORES // prior.size), 1)
    scores = np.empty((group_size, n_blocks, BLOCK), np.int32)
    tops = np.empty((group_size, n_blocks), np.int32)
    sums = np.empty(BLOCK, np.uint16)
    offsets = np.zeros(n_reads + 1, np.int64)
    taxa = np.empty(0, np.int32)
    for first in range(0, n_reads, group_size):
        group = range(first, min(first + group_size, n_reads))
        for block in range(n_blocks):
            rows, block_prior = table[block], prior[block]
            for read in group:
                lanes = scores[read - first, block]
                steps_per_nat = np.float32(norms[read] / step)
                for lane in range(BLOCK):
                    lanes[lane] = np.int32(max(block_prior[lane] * steps_per_nat, np.float32(LOWEST)))
                for i in range(starts[read], starts[read + 1], ROWS_PER_SUM):
                    sum_rows(rows, BLOCK, windows[i : min(i + ROWS_PER_SUM, starts[read + 1])], sums)
                    for lane in range(BLOCK):
                        lanes[lane] += sums[lane]
                top = lanes[0]
                for lane in range(BLOCK):
                    top = max(top, lanes[lane])
                tops[read - first, block] = top
        for read in group:
            taxa = grown(taxa, offsets[read] + prior.size)
            unit = step / norms[read]
            # Each window and the prior are rounded once in both of the scores that are compared.
            slack = (starts[read + 1] - starts[read] + 2) * unit
            n_taxa = shortlist(scores[read - first], tops[read - first], unit, slack, taxa[offsets[read] :])
            offsets[read + 1] = offsets[read] + n_taxa
    return offsets, taxa[: offsets[-1]]


@kernel
def log_likelihoods(
    windows: np.ndarray,
    starts: np.ndarray,
    norms: np.ndarray,
    likelihood: Likelihood,
    offsets: np.ndarray,
    taxa: np.ndarray,
    strip: np.ndarray,
) -> np.ndarray:
    """Return sum_j x_j log theta[t, j] for each read's taxa, which must be in order.

    `strip` is zeroed uint32[N_BUCKETS, STRIP]. The gains of a few taxa at a time are unpacked into it, for all the
    reads that need them.
    """
    n_taxa = len(likelihood.floors)
    result = np.empty(len(taxa))
    cursors = offsets.copy()
    sums, totals = np.empty(STRIP, np.uint32), np.empty(STRIP, np.int64)
    wanted = np.zeros(n_taxa, np.bool_)
    for taxon in taxa:
        wanted[taxon] = True
    for first in range(0, n_taxa, STRIP):
        last = min(first + STRIP, n_taxa)
        if not unpack(likelihood, wanted, first, last, 1, strip):
            continue
        for read in range(len(norms)):
            entry, end = cursors[read], offsets[read + 1]
            if entry == end or taxa[entry] >= last:
                continue
            totals[:] = 0
            for i in range(starts[read], starts[read + 1], ROWS_PER_SUM):
                sum_rows(strip, STRIP, windows[i : min(i + ROWS_PER_SUM, starts[read + 1])], sums)
                for lane in range(STRIP):
                    totals[lane] += sums[lane]
            n_windows, scale = starts[read + 1] - starts[read], 1 / norms[read]
            while entry < end and taxa[entry] < last:
                taxon = taxa[entry]
                result[entry] = (totals[taxon - first] * likelihood.unit + n_windows * likelihood.floors[taxon]) * scale
                entry += 1
            cursors[read] = entry
        unpack(likelihood, wanted, first, last, 0, strip)
    return result


@kernel
def unpack(likelihood: Likelihood, wanted: np.ndarray, first: int, last: int, factor: int, strip: np.ndarray) -> bool:
    """Write the gains of the wanted taxa in first:last to the strip, times 1 or 0. Return whether there are any."""
    found = False
    for lane in range(last - first):
        if wanted[first + lane]:
            found = True
            row = slice(likelihood.starts[first + lane], likelihood.starts[first + lane + 1])
            buckets, gains = likelihood.buckets[row], likelihood.gains[row]
            for i in range(len(buckets)):
                strip[buckets[i], lane] = gains[i] * factor
    return found
