"""The index of k-mers, which proposes the references that are worth aligning to a read."""

from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from q2_taxoclass.core.kernels.jit import inner_kernel, kernel
from q2_taxoclass.core.kernels.sequences import longest, write_kmers

MIN_SEEDS = 16  # are counted whatever they cost
MAX_VOTES = 1023  # More count as so many.
VOTE = 1 << 17  # A tally is votes * VOTE + diagonal + VOTE // 2.
FULL = (1 << 32) - 1  # A tally that wrapped round to 0 would be listed twice.
SAME_DIAGONAL = 12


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


@kernel
def index_seeds(bases: np.ndarray, offsets: np.ndarray, members: np.ndarray, seeds: Seeds, counting: bool) -> None:
    """Pass over the sequences `members`: count each bucket in starts[bucket + 2], or fill it from starts[bucket + 1]."""
    buckets, at = np.empty(longest(offsets), np.int64), np.empty(longest(offsets), np.int64)
    starts = seeds.starts[1 + counting :]
    for reference, member in enumerate(members):
        sequence = bases[offsets[member] : offsets[member + 1]]
        for i in range(list_seeds(sequence, seeds.k, seeds.step, len(seeds.starts) - 2, buckets, at)):
            slot = starts[uint64(buckets[i])]
            starts[uint64(buckets[i])] += 1
            if not counting:
                seeds.references[uint64(slot)], seeds.positions[uint64(slot)] = reference, at[i]


@kernel
def vote(read: np.ndarray, seeds: Seeds, budget: int, tally: np.ndarray, touched: np.ndarray) -> int:
    """Tally the read's seeds in each reference, and list in `touched` those with any. Return their number.

    Common seeds cost the most and tell the least, so only the rarest are counted, up to `budget` entries of the index.
    A reference's diagonal is that of its first two seeds that agree, which chance matches seldom do.
    """
    buckets, at, sizes = np.empty(len(read), np.int64), np.empty(len(read), np.int64), np.empty(len(read), np.int64)
    n_seeds = list_seeds(read, seeds.k, seeds.step, len(seeds.starts) - 1, buckets, at)
    for i in range(n_seeds):
        sizes[i] = seeds.starts[uint64(buckets[i] + 1)] - seeds.starts[uint64(buckets[i])]
    largest = largest_affordable(sizes[:n_seeds], budget)
    n_touched = uint64(0)
    for i in range(n_seeds):
        if sizes[i] > largest:
            continue
        first, shift = uint64(seeds.starts[buckets[i]]), VOTE // 2 - at[i]
        for entry in range(first, first + uint64(sizes[i])):
            reference, diagonal = seeds.references[entry], np.int64(seeds.positions[entry]) + shift
            earlier = np.int64(tally[reference])
            touched[n_touched] = reference
            n_touched += uint64(earlier == 0)
            counts = (earlier >= 2 * VOTE) | (uint64(earlier - VOTE - diagonal + SAME_DIAGONAL) <= 2 * SAME_DIAGONAL)
            tally[reference] = min(earlier + VOTE, FULL) if counts else VOTE + diagonal
    return np.int64(n_touched)


@inner_kernel
def largest_affordable(sizes: np.ndarray, budget: int) -> int:
    """Return a limit such that the buckets no larger fit the budget together, or are MIN_SEEDS shared ones."""
    total = 0
    for size in sizes:
        total += size
    low, high = 0, total + 1
    while total > budget and high - low > 1 + low // 16:
        limit = max(int(np.sqrt((low + 1) * high)), low + 1)
        cost = n_shared = 0
        for size in sizes:
            cost += size if size < limit else 0
            n_shared += (size < limit) & (size > 1)
        if n_shared < MIN_SEEDS or cost <= budget:
            low = limit
        else:
            high = limit
    return low if total > budget else total


@kernel
def take_best(tally: np.ndarray, touched: np.ndarray, n_wanted: int, most_tied: int, chosen: np.ndarray) -> int:
    """Clear the tally, having listed reference << 32 | tally for those with the most votes. Return their number.

    All that tie for first place are taken, up to `most_tied`, since any of them may be identical to the read.
    """
    counts = np.zeros(MAX_VOTES + 1, np.int32)
    for reference in touched:
        counts[min(tally[reference] // uint32(VOTE), uint32(MAX_VOTES))] += 1
    cutoff = MAX_VOTES
    while cutoff > 1 and not counts[cutoff]:
        cutoff -= 1
    n_at_cutoff = max(n_wanted, min(counts[cutoff], most_tied))
    while cutoff > 1 and counts[cutoff] < n_at_cutoff:
        n_at_cutoff -= counts[cutoff]
        cutoff -= 1
    n_chosen = 0
    for reference in touched:
        entry = np.int64(tally[reference])
        tally[reference] = 0
        if entry >= cutoff * VOTE:
            at_cutoff = min(entry // VOTE, MAX_VOTES) == cutoff
            if n_at_cutoff or not at_cutoff:
                n_at_cutoff -= at_cutoff
                chosen[n_chosen] = np.int64(reference) << 32 | entry
                n_chosen += 1
    return n_chosen
