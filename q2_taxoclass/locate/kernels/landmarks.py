"""The landmarks of a read vote for the places where the references begin and end on it."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from q2_taxoclass.core.kernels.sequences import write_kmers
from q2_taxoclass.core.sequences import MIN_BASES, Sequences
from q2_taxoclass.locate.constants import JITTER, LANDMARK_REACH, LANDMARK_SIZE, UNKNOWN
from q2_taxoclass.runtime.jit import filling_kernel, inner_kernel, signed

MARGIN = LANDMARK_REACH + JITTER  # An end may be so far outside the read. Its place is its position plus this.
# A place's votes are three sums in one number: the landmarks' weights in units of WEIGHT, their nearness to the end in
# units of NEARNESS, and their count.
WEIGHT = 1 << 40
NEARNESS = 1 << 12


class EndVotes(NamedTuple):
    """Room for the votes for one end, in one read."""

    votes: np.ndarray  # int64: of each place; all 0 between reads
    places: np.ndarray  # int64: those that have any

    @classmethod
    def for_length(cls, length: int) -> "EndVotes":
        return cls(np.zeros(length + 2 * MARGIN + 1, np.int64), np.empty(length + 1, np.int64))


def find_ends(sequences: Sequences, table: np.ndarray, max_length: int, min_agreeing: int) -> np.ndarray:
    """Return a row for each sequence, with the positions of the references' start and end on it, or UNKNOWN."""
    ends = np.full((len(sequences), 2), UNKNOWN, np.int64)
    longest = sequences.lengths.max(initial=0)
    room = np.empty(longest, np.int64), EndVotes.for_length(longest), EndVotes.for_length(longest)
    _find_ends(*sequences.arrays, table, max_length, min_agreeing, *room, ends)
    return ends


@filling_kernel
def _find_ends(
    bases: np.ndarray,
    offsets: np.ndarray,
    table: np.ndarray,
    max_length: int,
    min_agreeing: int,
    kmers: np.ndarray,
    for_start: EndVotes,
    for_end: EndVotes,
    ends: np.ndarray,
) -> None:
    # Constants are given types, since numba would compile a function again for each one that it is called with.
    first_place = signed(0)
    n_places = len(for_start.votes)
    for i in range(len(ends)):
        n_kmers = write_kmers(bases[offsets[i] : offsets[i + 1]], signed(LANDMARK_SIZE), kmers)
        entries = kmers[:n_kmers]  # Each k-mer is replaced by its entry, in a loop that lets the cache misses overlap.
        for position in range(n_kmers):
            entries[position] = table[uint64(max(kmers[position], 0))]  # Poly-A, which is no landmark, if ambiguous.
        start_votes = cast_votes(entries, np.bool_(False), for_start)
        end_votes = cast_votes(entries, np.bool_(True), for_end)
        start, start_weight = best_place(start_votes, first_place, n_places, min_agreeing)
        end, end_weight = best_place(end_votes, first_place, n_places, min_agreeing)

        # In a read of several copies, one's end may fall just after the next one's start.
        min_length = max(max_length // 8, MIN_BASES) if n_kmers > max_length else MIN_BASES
        if start_weight and end_weight and not min_length <= end - start <= max_length:
            # They belong to two copies of the marker, so the surer one is given a partner of its own.
            if start_weight >= end_weight:
                end, end_weight = best_place(end_votes, start + min_length, start + max_length, min_agreeing)
            else:
                start, start_weight = best_place(start_votes, end - max_length, end - min_length, min_agreeing)
        if start_weight:
            ends[i, 0] = start - MARGIN
        if end_weight:
            ends[i, 1] = end - MARGIN
        clear_votes(start_votes)
        clear_votes(end_votes)


@inner_kernel
def cast_votes(entries: np.ndarray, is_for_end: bool, room: EndVotes) -> EndVotes:
    """Return the votes of a read's landmarks for one end, with just the places that get any."""
    n_places = uint64(0)
    shift = 16 if is_for_end else 0
    for position in range(len(entries)):
        offset = (entries[position] >> shift) & 255
        weight = (entries[position] >> (shift + 8)) & 255
        if weight:
            place = uint64(MARGIN + position + (LANDMARK_SIZE + offset if is_for_end else -offset))
            room.places[n_places] = place
            n_places += uint64(room.votes[place] == 0)
            nearness = 1 << ((LANDMARK_REACH - offset) >> 2)  # It doubles with every four bases.
            room.votes[place] += weight * WEIGHT + nearness * NEARNESS + 1
    return EndVotes(room.votes, room.places[: signed(n_places)])


@inner_kernel
def best_place(cast: EndVotes, first: int, last: int, min_agreeing: int) -> tuple[int, int]:
    """Return a place in the heaviest group of close ones, and that group's weight, or 0 if it has too few landmarks.

    Within the group, the landmarks that are nearest to the end decide, since the others may lie beyond an indel.
    """
    votes = cast.votes
    most_votes = 0
    middle = 0
    for place in cast.places:
        group_votes = 0
        for near in range(place - JITTER, place + JITTER + 1):
            group_votes += votes[near]
        if first <= place < last and group_votes > most_votes and group_votes % NEARNESS >= min_agreeing:
            most_votes = group_votes
            middle = place
    chosen = middle
    for near in range(max(middle - JITTER, 0), middle + JITTER + 1):
        if votes[near] % WEIGHT > votes[chosen] % WEIGHT:
            chosen = near
    return chosen, most_votes // WEIGHT


@inner_kernel
def clear_votes(cast: EndVotes) -> None:
    for i in range(len(cast.places)):
        cast.votes[cast.places[i]] = 0
