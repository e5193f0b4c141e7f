"""The index of k-mers, which proposes the references that are worth aligning to a read."""

from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from q2_taxoclass.core.kernels.jit import inner_kernel, kernel
from q2_taxoclass.core.kernels.sequences import longest, write_kmers

MIN_SEEDS = 16  # that several references share are counted, whatever they cost
N_ROWS = 16  # A tally is read as so many rows, whose columns' maxima show where the best references are.
SAME_DIAGONAL = 12  # bases
MIN_LEAD = 4  # seeds. A chance match is seldom long enough for so many.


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
    """Count the seeds of `members` in starts[bucket + 2], or else enter them from starts[bucket + 1] on."""
    buckets, at = np.empty(longest(offsets), np.int64), np.empty(longest(offsets), np.int64)
    starts = seeds.starts[1 + counting :]
    for reference, member in enumerate(members):
        sequence = bases[offsets[member] : offsets[member + 1]]
        for i in range(list_seeds(sequence, seeds.k, seeds.step, len(seeds.starts) - 2, buckets, at)):
            slot = starts[uint64(buckets[i])]
            starts[uint64(buckets[i])] += 1
            if not counting:
                seeds.references[uint64(slot)], seeds.positions[uint64(slot)] = reference, at[i]


class Ballot(NamedTuple):
    """Room for the seeds of one read and their votes."""

    buckets: np.ndarray
    at: np.ndarray
    sizes: np.ndarray
    tally: np.ndarray  # uint16: the votes of each reference; all 0 between reads
    maxima: np.ndarray  # uint16
    candidates: np.ndarray  # uint32
    votes: np.ndarray  # uint16: those of the candidates


@kernel
def new_ballot(n_references: int, longest_read: int) -> Ballot:
    n_columns = (n_references // N_ROWS + 1) | 1  # With an odd number, a column is spread over the cache's sets.
    seeds = np.empty((3, longest_read), np.int64)
    tally, maxima = np.zeros(N_ROWS * n_columns, np.uint16), np.zeros(n_columns, np.uint16)
    return Ballot(
        seeds[0], seeds[1], seeds[2], tally, maxima, np.empty(len(tally), uint32), np.empty(len(tally), np.uint16)
    )


@inner_kernel
def vote(read: np.ndarray, seeds: Seeds, budget: int, ballot: Ballot) -> int:
    """Give each reference a vote for each seed that it shares with the read. List those seeds, and return their number.

    Common seeds cost the most and tell the least, so only the rarest are counted, up to `budget` entries of the index.
    """
    buckets, at, sizes, tally = ballot.buckets, ballot.at, ballot.sizes, ballot.tally
    n_seeds = list_seeds(read, seeds.k, seeds.step, len(seeds.starts) - 1, buckets, at)
    for i in range(n_seeds):
        start = seeds.starts[uint64(buckets[i])]
        buckets[i], sizes[i] = start, seeds.starts[uint64(buckets[i] + 1)] - start
    largest, n_used = largest_affordable(sizes[:n_seeds], budget), 0
    for i in range(n_seeds):
        buckets[n_used], at[n_used], sizes[n_used] = buckets[i], at[i], sizes[i]
        n_used += 0 < sizes[i] <= largest
    references = seeds.references
    for i in range(n_used):
        for entry in range(uint64(buckets[i]), uint64(buckets[i] + sizes[i])):
            tally[references[entry]] += 1
    return n_used


@inner_kernel
def largest_affordable(sizes: np.ndarray, budget: int) -> int:
    """Return a limit such that the buckets no larger fit the budget together, or are MIN_SEEDS shared ones."""
    total = 0
    for i in range(len(sizes)):
        total += sizes[i]
    low, high = 0, total + 1
    while total > budget and high - low > 1 + low // 8:
        limit = max(int(np.sqrt((low + 1) * high)), low + 1)
        cost = n_shared = 0
        for i in range(len(sizes)):
            cost += sizes[i] * (sizes[i] <= limit)
            n_shared += (sizes[i] <= limit) & (sizes[i] > 1)
        low, high = (limit, high) if n_shared <= MIN_SEEDS or cost <= budget else (low, limit)
    return low if total > budget else total


@inner_kernel
def count_from(values: np.ndarray, least: int) -> int:
    count, limit = np.int32(0), np.uint16(least)
    for i in range(len(values)):
        count = np.int32(count + np.int32(values[i] >= limit))
    return int(count)


@inner_kernel
def cutoff_for(values: np.ndarray, top: int, n_wanted: int) -> int:
    """Return the greatest number, from 1 to `top`, that `n_wanted` of the values reach, or else 1."""
    low, high = 1, top + 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if count_from(values, middle) >= n_wanted else (low, middle)
    return low


@inner_kernel
def take_best(ballot: Ballot, n_wanted: int, most_tied: int, hits: np.ndarray) -> int:
    """Clear the tally, having written the references with most votes to `hits`, the best first. Return their number.

    All that tie for first place are taken, up to `most_tied`, since any of them may be identical to the read.
    """
    tally, maxima, candidates, votes = ballot.tally, ballot.maxima, ballot.candidates, ballot.votes
    n_columns, top = uint64(len(maxima)), np.uint16(0)
    for column in range(n_columns):
        maxima[column] = 0
    for row in range(0, N_ROWS, 2):
        first, second = tally[row * len(maxima) :], tally[(row + 1) * len(maxima) :]
        for column in range(n_columns):
            maxima[column] = max(maxima[column], max(first[column], second[column]))
    for column in range(n_columns):
        top = max(top, maxima[column])
    least, n_candidates = cutoff_for(maxima, int(top), n_wanted), uint64(0)
    for column in range(n_columns):
        if maxima[column] >= least:
            for row in range(N_ROWS):
                reference = uint64(row) * n_columns + column
                candidates[n_candidates], votes[n_candidates] = reference, tally[reference]
                n_candidates += uint64(tally[reference] >= least)

    votes, n_hits = votes[:n_candidates], 0
    least = cutoff_for(votes, int(top), n_wanted)
    n_spare = max(n_wanted, most_tied if least == top else 0) - count_from(votes, least + 1)  # places for the last tie
    for i in range(len(votes)):
        if votes[i] > least or (votes[i] == least and n_spare):
            n_spare -= votes[i] == least
            at = 0 if n_hits and votes[i] > hits[0].votes else n_hits
            hits[n_hits].reference, hits[n_hits].votes = hits[0].reference, hits[0].votes
            hits[at].reference, hits[at].votes = candidates[i], votes[i]
            n_hits += 1
    for reference in range(len(tally)):
        tally[reference] = 0
    return n_hits


@inner_kernel
def find_diagonals(seeds: Seeds, ballot: Ballot, n_used: int, hits: np.ndarray) -> None:
    """Give each hit the first diagonal whose seeds lead the others by MIN_LEAD, or the last to lead."""
    tally, references, n_left = ballot.tally, seeds.references, len(hits)
    for i in range(len(hits)):
        tally[hits[i].reference], hits[i].diagonal, hits[i].score = i + 1, 0, 0  # The score holds the lead for now.
    for i in range(n_used):
        for entry in range(uint64(ballot.buckets[i]), uint64(ballot.buckets[i] + ballot.sizes[i])):
            if tally[references[entry]]:
                hit, diagonal = hits[tally[references[entry]] - 1], seeds.positions[entry] - ballot.at[i]
                hit.diagonal = diagonal if hit.score == 0 else hit.diagonal
                hit.score += 1 if abs(diagonal - hit.diagonal) <= SAME_DIAGONAL else -1
                if hit.score == MIN_LEAD:
                    tally[references[entry]], n_left = 0, n_left - 1
        if not n_left:
            break
    for hit in hits:
        tally[hit.reference] = 0
