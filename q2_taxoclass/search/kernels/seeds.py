"""The index of k-mers. Those that it holds are called seeds, and each place where one occurs is an entry."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from q2_taxoclass.core.kernels.sequences import write_kmers
from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.runtime.jit import filling_kernel, inner_kernel
from q2_taxoclass.runtime.vectors import prefetch

SCRAMBLER = 2654435761  # Knuth's multiplier. It is odd, so no two k-mers are scrambled to the same number.


class Seeds(NamedTuple):
    """The k-mers in bucket b are at positions[i] of references[i], for i in range(starts[b], starts[b + 1])."""

    k: int
    step: int  # One k-mer in so many is indexed, chosen by its bases and not by its position.
    starts: np.ndarray  # int64
    references: np.ndarray  # uint32, in rising order within a bucket
    positions: np.ndarray  # uint16


def index_seeds(sequences: Sequences, members: np.ndarray, k: int, step: int, n_buckets: int) -> Seeds:
    """Index sequences[members[r]] as reference r, by a counting sort of their seeds."""
    buckets, positions = np.empty((2, sequences.lengths[members].max()), np.int64)
    starts = np.zeros(n_buckets + 2, np.int64)
    counts = Seeds(k, step, starts[2:], np.empty(0, np.uint32), np.empty(0, np.uint16))
    _enter_seeds(*sequences.arrays, members, counts, buckets, positions)
    n_entries = np.cumsum(starts, out=starts)[-1]
    # Now starts[b + 1] is the start of bucket b. Entering the seeds moves it to the end, where bucket b + 1 starts.
    seeds = Seeds(k, step, starts[1:-1], np.empty(n_entries, np.uint32), np.empty(n_entries, np.uint16))
    _enter_seeds(*sequences.arrays, members, seeds, buckets, positions)
    return seeds._replace(starts=starts[:-1])


@filling_kernel
def _enter_seeds(
    bases: np.ndarray,
    offsets: np.ndarray,
    members: np.ndarray,
    seeds: Seeds,
    buckets: np.ndarray,
    positions: np.ndarray,
) -> None:
    """Write each seed at starts[its bucket], and add 1 to that. If there is no room for entries, only do the adding."""
    next_entries = seeds.starts
    has_room = len(seeds.references) > 0
    for reference in range(len(members)):
        member = members[reference]
        sequence = bases[offsets[member] : offsets[member + 1]]
        n_seeds = list_seeds(sequence, seeds.k, seeds.step, len(next_entries), buckets, positions)
        if has_room:
            for i in range(n_seeds):  # A loop of its own lets the cache misses overlap.
                entry = next_entries[uint64(buckets[i])]
                prefetch(seeds.references, entry)
                prefetch(seeds.positions, entry)
        for i in range(n_seeds):
            bucket = uint64(buckets[i])
            entry = next_entries[bucket]
            next_entries[bucket] = entry + 1
            if has_room:
                seeds.references[uint64(entry)] = reference
                seeds.positions[uint64(entry)] = positions[i]


@inner_kernel
def list_seeds(
    sequence: np.ndarray, k: int, step: int, n_buckets: int, buckets: np.ndarray, positions: np.ndarray
) -> int:
    """List the bucket and the position of each of a sequence's indexed k-mers. Return their number."""
    kmers = buckets  # Each bucket is written over a k-mer that has been read.
    n_seeds = 0
    for position in range(write_kmers(sequence, k, kmers)):
        kmer = kmers[position]
        scrambled = ((kmer ^ (kmer >> k)) * SCRAMBLER) & ((1 << 2 * k) - 1)
        bucket = (scrambled * step * n_buckets) >> 2 * k
        # Every k-mer is written and only a seed is kept, because the processor could not predict a branch.
        buckets[uint64(n_seeds)] = bucket
        positions[uint64(n_seeds)] = position
        n_seeds += int((kmer >= 0) & (bucket < n_buckets))
    return n_seeds
