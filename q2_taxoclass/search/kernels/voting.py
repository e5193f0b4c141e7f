"""Each seed of a read votes for the references that have it."""

from typing import NamedTuple

import numpy as np
from numpy import uint16, uint32, uint64

from q2_taxoclass.runtime.jit import inlined_kernel, inner_kernel, signed
from q2_taxoclass.runtime.vectors import CACHE_LINE, prefetch
from q2_taxoclass.search.constants import SearchConstants
from q2_taxoclass.search.hits import Hidden
from q2_taxoclass.search.kernels.seeds import Seeds, list_seeds

SEEDS_AHEAD = 3  # The entries of a seed are fetched into the cache so many seeds before its turn.
ENTRIES_AHEAD = 256  # of one seed that are fetched so. The processor follows a longer run by itself.
REFERENCES_PER_ENTRY = 2  # Going through so many references in order takes about as long as visiting one entry's.
UNCHOSEN = 255  # the round of a seed that does not vote


class ReadSeeds(NamedTuple):
    """Room for some of the seeds of one read, in the order of their positions."""

    firsts: np.ndarray  # int64: each seed's first entry in the index
    sizes: np.ndarray  # int64: its number of entries
    positions: np.ndarray  # int64: in the read

    @classmethod
    def for_length(cls, length: int) -> "ReadSeeds":
        return cls(*np.zeros((3, length), np.int64))


@inner_kernel
def look_up_seeds(read: np.ndarray, seeds: Seeds, listed: ReadSeeds) -> int:
    """List all the seeds of a read, and return their number."""
    buckets = listed.firsts
    n_seeds = list_seeds(read, seeds.k, seeds.step, len(seeds.starts) - 1, buckets, listed.positions)
    for i in range(n_seeds):
        bucket = uint64(buckets[i])
        listed.firsts[i] = seeds.starts[bucket]
        listed.sizes[i] = seeds.starts[bucket + uint64(1)] - listed.firsts[i]
    return n_seeds


@inner_kernel
def choose_seeds(
    listed: ReadSeeds, k: int, budget: int, constants: SearchConstants, this_round: int, rounds: np.ndarray
) -> None:
    """Choose the listed seeds that will vote. `rounds` has the round in which each was first chosen, or UNCHOSEN.

    Common seeds cost the most and tell the least, so only the rarest are taken, up to `budget` entries of the index.
    Where hundreds of references are nearly identical, most seeds are about equally common and the budget buys few or
    none. So somewhat commoner ones are taken too, wherever no other seed covers the read. Round 0 passes over a seed
    that starts too soon after the one before.
    """
    affordable = largest_affordable(listed.sizes[: len(rounds)], budget, int(constants.min_shared_seeds))
    affordable_if_uncovered = int(constants.commoner_seeds * (affordable + 1))
    spacing = int(constants.first_spacing) if this_round == 0 else 0
    latest = -k - spacing  # the position of the latest seed that was chosen
    for i in range(len(rounds)):
        size = listed.sizes[i]
        position = listed.positions[i]
        limit = affordable if position < latest + k else affordable_if_uncovered
        is_chosen = (size > 0) & (size <= limit) & (position >= latest + spacing)
        latest = position if is_chosen else latest
        rounds[i] = min(rounds[i], this_round if is_chosen else UNCHOSEN)


@inner_kernel
def list_voters(listed: ReadSeeds, rounds: np.ndarray, first_round: int, voters: ReadSeeds) -> int:
    """Copy the seeds that were chosen in `first_round` or later to `voters`, and return their number."""
    n_voters = uint64(0)
    for i in range(len(rounds)):
        # Every seed is written and only a chosen one is kept, because the processor could not predict a branch.
        voters.firsts[n_voters] = listed.firsts[i]
        voters.sizes[n_voters] = listed.sizes[i]
        voters.positions[n_voters] = listed.positions[i]
        n_voters += uint64((rounds[i] >= first_round) & (rounds[i] != UNCHOSEN))
    return signed(n_voters)


@inlined_kernel
def count_entries(sizes: np.ndarray) -> int:
    """Return the number of entries that seeds of these sizes have together."""
    n_entries = 0
    for i in range(len(sizes)):
        n_entries += sizes[i]
    return n_entries


@inlined_kernel
def largest_affordable(sizes: np.ndarray, budget: int, min_shared: int) -> int:
    """Return a size such that the seeds no larger fit the budget together, or have at most `min_shared` shared ones."""
    total = count_entries(sizes)
    if total <= budget:
        return total
    low = 0
    high = total + 1
    while high - low > 1 + low // 8:  # Sizes span orders of magnitude, so this bisects their logarithm.
        limit = max(int(np.sqrt((low + 1) * high)), low + 1)
        cost = 0
        n_shared = 0
        for i in range(len(sizes)):
            size = sizes[i] if sizes[i] <= limit else 0
            cost += size
            n_shared += int(size > 1)
        if n_shared <= min_shared or cost <= budget:
            low = limit
        else:
            high = limit
    return low


@inner_kernel
def vote(seeds: Seeds, voters: ReadSeeds, n_voters: int, tally: np.ndarray) -> int:
    """Give each reference a vote for each seed that it has, however often, so that 16 bits suffice.

    Return the most votes that one of them then has.
    """
    most_votes = uint16(0)
    for i in range(n_voters):
        prefetch_coming(seeds.references, voters, i, n_voters)
        previous = uint32(len(tally))  # no reference
        for entry in range(uint64(voters.firsts[i]), uint64(voters.firsts[i] + voters.sizes[i])):
            reference = seeds.references[entry]
            votes = uint16(tally[reference] + int(reference != previous))
            tally[reference] = votes
            most_votes = max(most_votes, votes)
            previous = reference
    return signed(most_votes)


@inlined_kernel
def prefetch_coming(entries: np.ndarray, voters: ReadSeeds, turn: int, n_voters: int) -> None:
    """At one seed's turn, start to fetch the entries of a later one. At the first turn, fetch those before it too."""
    entries_per_line = CACHE_LINE // entries.itemsize
    coming = turn + SEEDS_AHEAD
    for i in range(coming if turn else 0, min(coming + 1, n_voters)):
        end = voters.firsts[i] + min(voters.sizes[i], ENTRIES_AHEAD)
        for entry in range(voters.firsts[i], end + entries_per_line - 1, entries_per_line):
            prefetch(entries, entry)


@inner_kernel
def clear_hidden(seeds: Seeds, voters: ReadSeeds, n_voters: int, hidden: Hidden, read: int, tally: np.ndarray) -> int:
    """Clear the votes of the references that a read does not see. Return the most votes that another one has.

    It goes through all the references, or through the entries that voted if that is quicker.
    """
    most_votes = uint16(0)
    start = hidden.starts[read]
    end = hidden.ends[read]
    if REFERENCES_PER_ENTRY * count_entries(voters.sizes[:n_voters]) > len(hidden.spans):
        for reference in range(uint64(len(hidden.spans))):
            votes = clear_if_hidden(hidden, start, end, reference, tally)
            most_votes = max(most_votes, votes)
        return signed(most_votes)
    for i in range(n_voters):
        for entry in range(uint64(voters.firsts[i]), uint64(voters.firsts[i] + voters.sizes[i])):
            votes = clear_if_hidden(hidden, start, end, uint64(seeds.references[entry]), tally)
            most_votes = max(most_votes, votes)
    return signed(most_votes)


@inlined_kernel
def clear_if_hidden(hidden: Hidden, start: int, end: int, reference: int, tally: np.ndarray) -> np.uint16:
    """Return the votes that a reference keeps, for a read whose range in `hidden` is start:end."""
    least = hidden.spans[reference, 0]
    most = hidden.spans[reference, 1]
    is_inside = (least >= start) & (most < end)
    is_outside = (most < start) | (least >= end)
    is_hidden = is_outside if hidden.is_inverted else is_inside
    votes = uint16(0) if is_hidden else tally[reference]
    tally[reference] = votes
    return votes
