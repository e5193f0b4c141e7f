"""Kernels of the k-mer profiles: counting the k-mers of each taxon, and scoring reads against chosen taxa exactly."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from q2_taxoclass.core.kernels.hashing import hashing_scratch, write_features
from q2_taxoclass.core.sequences import N_BUCKETS, offsets_of
from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel
from q2_taxoclass.runtime.vectors import Lanes, aligned_zeros, convert, load, prefetch, store, zeros

MAX_GAIN = (1 << 24) - 1  # Gains are integers, so that no order of summation can change a result.
GAINS_PER_WORD = 128  # The sum of so many fits an int32.
# Taxa that are scored together. Those next to each other are related, so a read that needs one often needs most.
TILE = 8


class HashedKmers(NamedTuple):
    """What `hashed_kmers` returns: the bucket of each window of read i is in buckets[starts[i]:starts[i + 1]]."""

    buckets: np.ndarray  # uint16
    starts: np.ndarray  # int64
    norms: np.ndarray  # A feature is a bucket's count over its read's norm.


class Counts(NamedTuple):
    """The sums of some taxa's features, as the rows of a sparse matrix."""

    row_sizes: np.ndarray  # int64
    buckets: np.ndarray  # uint16
    sums: np.ndarray  # float32


class Likelihood(NamedTuple):
    """log theta[t, j] is floors[t], plus gains[i] * unit if buckets[i] == j for i in starts[t]:starts[t + 1]."""

    starts: np.ndarray  # int64
    buckets: np.ndarray  # uint16
    gains: np.ndarray  # int32
    floors: np.ndarray  # float64
    unit: float


class Room(NamedTuple):
    """For scoring a batch of reads, a tile of taxa at a time."""

    table: np.ndarray  # int32[N_BUCKETS, TILE], flat: the tile's gains; all 0 between tiles
    totals: np.ndarray  # int64[TILE]: of one read
    next_entries: np.ndarray  # int64: each read's first entry that is not scored yet
    next_taxa: np.ndarray  # int64: that entry's taxon, or the number of taxa if the read is done


def sum_features(bases: np.ndarray, offsets: np.ndarray, k: int, members: np.ndarray, first: np.ndarray) -> Counts:
    """Sum the features of sequences members[first[t]:first[t + 1]] for each taxon t."""
    n_windows = offsets[members + 1] - offsets[members] + 4  # at most, since a reference has at most one break
    most_windows = n_windows.max(initial=0)
    of_one = HashedKmers(np.empty(most_windows, np.uint16), np.zeros(2, np.int64), np.zeros(1))
    size = np.diff(offsets_of(n_windows)[first]).clip(max=N_BUCKETS).sum()
    counts = Counts(np.zeros(len(first) - 1, np.int64), np.empty(size, np.uint16), np.empty(size, np.float32))
    _sum_features(bases, offsets, k, members, first, of_one, hashing_scratch(most_windows), np.zeros(N_BUCKETS), counts)
    n_entries = counts.row_sizes.sum()
    return Counts(counts.row_sizes, counts.buckets[:n_entries], counts.sums[:n_entries])


@filling_kernel
def _sum_features(
    bases: np.ndarray,
    offsets: np.ndarray,
    k: int,
    members: np.ndarray,
    first: np.ndarray,
    of_one: HashedKmers,
    scratch: tuple,
    row: np.ndarray,
    counts: Counts,
) -> None:
    n_entries = 0
    for taxon in range(len(first) - 1):
        for member in members[first[taxon] : first[taxon + 1]]:
            write_features(
                bases, offsets[member : member + 2], k, of_one.buckets, of_one.starts, of_one.norms, *scratch
            )
            feature = 1 / of_one.norms[0]
            for bucket in of_one.buckets[: of_one.starts[1]]:
                row[bucket] += feature
        for bucket in range(N_BUCKETS):
            if row[bucket]:
                counts.buckets[n_entries] = bucket
                counts.sums[n_entries] = row[bucket]
                counts.row_sizes[taxon] += 1
                n_entries += 1
                row[bucket] = 0


@filling_kernel
def log_terms(counts: np.ndarray, alpha: float, likelihood: Likelihood) -> None:
    """Fill in `gains` and `floors`, where theta = (count + alpha) / (total + N_BUCKETS alpha)."""
    starts, _, gains, floors, unit = likelihood
    last_count = 0.0
    gain = 0
    for taxon in range(len(floors)):
        total = 0.0
        for i in range(np.uint64(starts[taxon]), np.uint64(starts[taxon + 1])):
            if counts[i] != last_count:  # Small taxa have runs of equal counts, and logarithms are slow.
                last_count = counts[i]
                gain = int(np.log(1 + last_count / alpha) / unit + 0.5)
            gains[i] = gain
            total += last_count
        floors[taxon] = np.log(alpha / (total + N_BUCKETS * alpha))


def log_scores(
    features: tuple[np.ndarray, ...],
    likelihood: Likelihood,
    offsets: np.ndarray,
    taxa: np.ndarray,
    sums: np.ndarray,
    log_prior: np.ndarray,
    n_summed: int = 0,
) -> np.ndarray:
    """Return log_prior[t] + sum_j x_j log theta[t, j] for each read's taxa, which are in rising order.

    The result takes the place of `sums`, which holds any further gains, and all those of the first `n_summed` taxa.
    """
    windows, starts, norms = features
    room = Room(
        table=aligned_zeros((N_BUCKETS * TILE,), np.int32),
        totals=np.empty(TILE, np.int64),
        next_entries=np.empty(len(norms), np.int64),
        next_taxa=np.empty(len(norms), np.int64),
    )
    _add_gains(windows, starts, likelihood, offsets, taxa, sums, n_summed, room)
    _scale_sums(starts, norms, likelihood, offsets, taxa, sums, log_prior)
    return sums


@filling_kernel
def _add_gains(
    windows: np.ndarray,
    starts: np.ndarray,
    likelihood: Likelihood,
    offsets: np.ndarray,
    taxa: np.ndarray,
    sums: np.ndarray,
    n_summed: int,
    room: Room,
) -> None:
    """Go through the taxa a tile at a time. Its gains are spread over the table, for all the reads that need any."""
    table, totals, next_entries, next_taxa = room
    n_taxa = len(likelihood.floors)
    first = n_taxa  # the first taxon that any read still needs
    for read in range(len(next_taxa)):
        entry = offsets[read + 1]
        while entry > offsets[read] and taxa[entry - 1] >= n_summed:
            entry -= 1
        next_entries[read] = entry
        next_taxa[read] = taxa[entry] if entry < offsets[read + 1] else n_taxa
        first = min(first, next_taxa[read])
    while first < n_taxa:
        end = min(first + TILE, n_taxa)
        following = n_taxa
        fill_table(table, likelihood, first, end)
        for read in range(len(next_taxa)):
            if next_taxa[read] < end:
                entry = next_entries[read]
                prefetch(taxa, entry + TILE)
                prefetch(sums, entry + TILE)
                store(totals, 0, sum_rows(table, windows[starts[read] : starts[read + 1]]))
                while entry < offsets[read + 1] and taxa[entry] < end:
                    sums[entry] += totals[uint64(taxa[entry] - first)]
                    entry += 1
                next_entries[read] = entry
                next_taxa[read] = taxa[entry] if entry < offsets[read + 1] else n_taxa
            following = min(following, next_taxa[read])
        clear_table(table, likelihood.buckets[likelihood.starts[first] : likelihood.starts[end]])
        first = following


@inlined_kernel
def fill_table(table: np.ndarray, likelihood: Likelihood, first: int, end: int) -> None:
    """Spread the gains of the taxa first:end over the table."""
    for taxon in range(first, end):
        column = table[taxon - first :]
        for i in range(uint64(likelihood.starts[taxon]), uint64(likelihood.starts[taxon + 1])):
            column[uint64(TILE * likelihood.buckets[i])] += likelihood.gains[i]


@inlined_kernel
def clear_table(table: np.ndarray, filled: np.ndarray) -> None:
    """Clear the buckets that were filled, or all of them if that is quicker."""
    if len(filled) > N_BUCKETS // 2:
        for i in range(len(table)):
            table[i] = 0
    else:
        for bucket in filled:
            store(table, TILE * bucket, zeros(TILE, np.int32))


@inlined_kernel
def sum_rows(table: np.ndarray, rows: np.ndarray) -> Lanes:
    totals = zeros(TILE, np.int64)
    for first in range(0, len(rows), GAINS_PER_WORD):
        part = zeros(TILE, np.int32)
        for i in range(uint64(first), uint64(min(first + GAINS_PER_WORD, len(rows)))):
            part += load(table, TILE * rows[i], TILE)
        totals += convert(part, np.int64)
    return totals


@filling_kernel
def _scale_sums(
    starts: np.ndarray,
    norms: np.ndarray,
    likelihood: Likelihood,
    offsets: np.ndarray,
    taxa: np.ndarray,
    sums: np.ndarray,
    log_prior: np.ndarray,
) -> None:
    for read in range(len(norms)):
        n_windows = starts[read + 1] - starts[read]
        scale = 1 / norms[read]
        for entry in range(uint64(offsets[read]), uint64(offsets[read + 1])):
            floor = likelihood.floors[np.uint32(taxa[entry])]
            prior = log_prior[np.uint32(taxa[entry])]
            sums[entry] = (sums[entry] * likelihood.unit + n_windows * floor) * scale + prior
