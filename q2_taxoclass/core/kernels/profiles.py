"""Kernels of the k-mer profiles. The `features` of some reads are what `hashed_kmers` returns."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.kernels.hashing import write_features
from q2_taxoclass.core.kernels.jit import filling_kernel, inlined_kernel, inner_kernel, kernel
from q2_taxoclass.core.kernels.sequences import grown
from q2_taxoclass.core.sequences import N_BUCKETS

MAX_GAIN = (1 << 24) - 1  # Gains are integers, so that no order of summation can change a result.
# A taxon with more gains than this is quicker to score by going through the read's windows than through its gains.
FEW_GAINS = 128


class Likelihood(NamedTuple):
    """log theta[t, j] is floors[t], plus gains[i] * unit if buckets[i] == j for i in starts[t]:starts[t + 1]."""

    starts: np.ndarray  # int64
    buckets: np.ndarray  # uint16
    gains: np.ndarray  # int32
    floors: np.ndarray  # float64
    unit: float


@kernel
def sum_features(
    bases: np.ndarray, offsets: np.ndarray, k: int, members: np.ndarray, first: np.ndarray, scratch: tuple
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sum the features of sequences members[first[t]:first[t + 1]] for each t. Return (row sizes, buckets, sums).

    `scratch` is from `hashing_scratch`.
    """
    windows, starts, norms = np.empty(len(scratch[0]), np.uint16), np.zeros(2, np.int64), np.zeros(1)
    sizes = np.zeros(len(first) - 1, np.int64)
    buckets = np.empty(N_BUCKETS, np.uint16)
    sums = np.empty(N_BUCKETS, np.float32)
    row = np.zeros(N_BUCKETS)
    end = 0
    for taxon in range(len(sizes)):
        for i in members[first[taxon] : first[taxon + 1]]:
            write_features(bases, offsets[i : i + 2], k, windows, starts, norms, *scratch)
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


@filling_kernel
def log_terms(counts: np.ndarray, alpha: float, likelihood: Likelihood) -> None:
    """Fill in `gains` and `floors`, where theta = (count + alpha) / (total + N_BUCKETS alpha)."""
    starts, _, gains, floors, unit = likelihood
    last_count, gain = 0.0, 0
    for taxon in range(len(floors)):
        total = 0.0
        for i in range(np.uint64(starts[taxon]), np.uint64(starts[taxon + 1])):
            if counts[i] != last_count:  # Small taxa have runs of equal counts, and logarithms are slow.
                last_count = counts[i]
                gain = int(np.log(1 + last_count / alpha) / unit + 0.5)
            gains[i] = gain
            total += last_count
        floors[taxon] = np.log(alpha / (total + N_BUCKETS * alpha))


@inner_kernel
def add_counts(windows: np.ndarray, amount: int, counts: np.ndarray) -> None:
    for i in range(len(windows)):
        counts[windows[i]] += amount


@inlined_kernel
def sum_gains(likelihood: Likelihood, taxon: int, counts: np.ndarray) -> int:
    """Return the sum of a taxon's gains over the windows of a read, which has counts[j] of them in bucket j."""
    total = 0
    for i in range(np.uint64(likelihood.starts[taxon]), np.uint64(likelihood.starts[taxon + 1])):
        total += likelihood.gains[i] * counts[likelihood.buckets[i]]
    return total


def log_scores(
    features: tuple[np.ndarray, ...],
    likelihood: Likelihood,
    offsets: np.ndarray,
    taxa: np.ndarray,
    sums: np.ndarray,
    log_prior: np.ndarray,
) -> np.ndarray:
    """Return log_prior[t] + sum_j x_j log theta[t, j] for each read's taxa.

    The result takes the place of `sums`, which holds any gains besides those of the likelihood.
    """
    scratch = np.zeros(N_BUCKETS, np.int32), np.full(len(likelihood.floors), -1), np.empty((len(taxa), 3), np.int32)
    _log_scores(*features, likelihood, offsets, taxa, sums, log_prior, *scratch)
    return sums


@filling_kernel
def _log_scores(
    windows: np.ndarray,
    starts: np.ndarray,
    norms: np.ndarray,
    likelihood: Likelihood,
    offsets: np.ndarray,
    taxa: np.ndarray,
    sums: np.ndarray,
    log_prior: np.ndarray,
    by_bucket: np.ndarray,
    last_waiting: np.ndarray,
    waiting: np.ndarray,
) -> None:
    # Taxa with few gains are scored read by read. The entries of any other taxon wait in a linked list, as rows of
    # (entry, read, next row), so that its gains are spread over `by_bucket` only once.
    n_waiting = 0
    for read in range(len(norms)):
        add_counts(windows[starts[read] : starts[read + 1]], np.int64(1), by_bucket)
        for entry in range(np.uint64(offsets[read]), np.uint64(offsets[read + 1])):
            taxon = np.int64(np.uint32(taxa[entry]))
            if likelihood.starts[taxon + 1] - likelihood.starts[taxon] <= FEW_GAINS:
                sums[entry] += sum_gains(likelihood, taxon, by_bucket)
            else:
                waiting[n_waiting, 0], waiting[n_waiting, 1], waiting[n_waiting, 2] = entry, read, last_waiting[taxon]
                last_waiting[taxon] = n_waiting
                n_waiting += 1
        add_counts(windows[starts[read] : starts[read + 1]], np.int64(-1), by_bucket)
    for large in range(len(last_waiting)):
        link = last_waiting[large]
        if link >= 0:
            own = range(np.uint64(likelihood.starts[large]), np.uint64(likelihood.starts[large + 1]))
            for i in own:
                by_bucket[likelihood.buckets[i]] = likelihood.gains[i]
            read = waiting[link, 1]
            while link >= 0:
                # What is needed after the loop is loaded before it, so that the wait for memory overlaps the work.
                entry, link = waiting[link, 0], waiting[link, 2]
                before, next_read, total = sums[entry], waiting[max(link, 0), 1], 0
                for j in range(np.uint64(starts[read]), np.uint64(starts[read + 1])):
                    total += by_bucket[windows[j]]
                sums[entry], read = before + total, next_read
            for bucket in range(N_BUCKETS):
                by_bucket[bucket] = 0
    for read in range(len(norms)):
        n_windows, scale = starts[read + 1] - starts[read], 1 / norms[read]
        for entry in range(np.uint64(offsets[read]), np.uint64(offsets[read + 1])):
            floor, prior = likelihood.floors[np.uint32(taxa[entry])], log_prior[np.uint32(taxa[entry])]
            sums[entry] = (sums[entry] * likelihood.unit + n_windows * floor) * scale + prior
