"""The index of k-mers. Those that it holds are called seeds."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from q2_taxoclass.core.kernels.sequences import write_kmers
from q2_taxoclass.runtime.jit import filling_kernel, inner_kernel
from q2_taxoclass.runtime.vectors import prefetch


class Seeds(NamedTuple):
    """The k-mers in bucket b are at positions[i] of references[i], for i in range(starts[b], starts[b + 1])."""

    k: int
    step: int  # One k-mer in so many is indexed, chosen by its bases and not by its position.
    starts: np.ndarray  # int64
    references: np.ndarray  # uint32
    positions: np.ndarray  # uint16


@inner_kernel
def list_seeds(sequence: np.ndarray, k: int, step: int, n_buckets: int, buckets: np.ndarray, at: np.ndarray) -> int:
    """List the bucket and the position of each of a sequence's indexed k-mers. Return their number."""
    n_seeds = 0
    for position in range(write_kmers(sequence, k, buckets)):
        kmer = buckets[position]
        scrambled = (kmer ^ kmer >> k) * 2654435761 & (1 << 2 * k) - 1  # one to one
        bucket = scrambled * step * n_buckets >> 2 * k
        buckets[n_seeds], at[n_seeds] = bucket, position
        n_seeds += (kmer >= 0) & (bucket < n_buckets)
    return n_seeds


@filling_kernel
def index_seeds(
    bases: np.ndarray,
    offsets: np.ndarray,
    members: np.ndarray,
    seeds: Seeds,
    counting: bool,
    buckets: np.ndarray,
    at: np.ndarray,
) -> None:
    """Count the seeds of `members` in starts[bucket + 2], or else enter them from starts[bucket + 1] on."""
    starts = seeds.starts[1 + counting :]
    for reference, member in enumerate(members):
        sequence = bases[offsets[member] : offsets[member + 1]]
        n_seeds = list_seeds(sequence, seeds.k, seeds.step, len(seeds.starts) - 2, buckets, at)
        for i in range(0 if counting else n_seeds):  # A loop of its own lets the cache misses overlap.
            prefetch(seeds.references, starts[uint64(buckets[i])])
            prefetch(seeds.positions, starts[uint64(buckets[i])])
        for i in range(n_seeds):
            slot = starts[uint64(buckets[i])]
            starts[uint64(buckets[i])] += 1
            if not counting:
                seeds.references[uint64(slot)], seeds.positions[uint64(slot)] = reference, at[i]
