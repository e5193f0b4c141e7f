"""Kernels of the landmarks. Row x of a uint8 table is k-mer x's offset from one end, and its weight, which may be 0."""

import numpy as np

from q2_taxoclass.core.kernels.sequences import write_kmers
from q2_taxoclass.core.sequences import MIN_BASES
from q2_taxoclass.locate.landmarks import JITTER, MIN_AGREEING, REACH, UNKNOWN, K
from q2_taxoclass.runtime.jit import filling_kernel, inner_kernel

MARGIN = REACH + JITTER  # An end may be so far outside the read.
# A place's votes hold three sums: the landmarks' weights, their nearness to the end, and their number.
WEIGHT, NEARNESS = 1 << 40, 1 << 12


def find_ends(bases: np.ndarray, offsets: np.ndarray, table: np.ndarray, max_length: int) -> np.ndarray:
    """Return a row for each sequence, with the positions of the references' start and end on it, or UNKNOWN."""
    ends, room = np.full((len(offsets) - 1, 2), UNKNOWN, np.int64), np.diff(offsets).max(initial=0)
    votes, places = np.zeros((2, room + 2 * MARGIN + 1), np.int64), np.empty((2, room + 1), np.int64)
    _find_ends(bases, offsets, table.ravel().view(np.uint32), max_length, ends, np.empty(room, np.int64), votes, places)
    return ends


@filling_kernel
def _find_ends(
    bases: np.ndarray,
    offsets: np.ndarray,
    entries: np.ndarray,
    max_length: int,
    ends: np.ndarray,
    kmers: np.ndarray,
    votes: np.ndarray,
    places: np.ndarray,
) -> None:
    # numba would compile a function again for each constant that it is called with.
    k, zero = np.int64(K), np.int64(0)
    for i in range(len(ends)):
        n_kmers = write_kmers(bases[offsets[i] : offsets[i + 1]], k, kmers)
        for position in range(n_kmers):  # A loop of its own lets the cache misses overlap.
            kmers[position] = entries[np.uint64(max(kmers[position], 0))]  # Poly-A, which is no landmark, if ambiguous.
        starts = places[0, : cast_votes(kmers[:n_kmers], np.bool_(False), votes[0], places[0])]
        stops = places[1, : cast_votes(kmers[:n_kmers], np.bool_(True), votes[1], places[1])]
        start, start_weight = best_place(votes[0], starts, zero, votes.shape[1])
        end, end_weight = best_place(votes[1], stops, zero, votes.shape[1])
        # In a read of several copies, one's end may fall just after the next one's start.
        least = max(max_length // 8, MIN_BASES) if n_kmers > max_length else MIN_BASES
        if start_weight and end_weight and not least <= end - start <= max_length:
            # They belong to two copies of the marker, so the surer one is given a partner of its own.
            if start_weight >= end_weight:
                end, end_weight = best_place(votes[1], stops, start + least, start + max_length)
            else:
                start, start_weight = best_place(votes[0], starts, end - max_length, end - least)
        if start_weight:
            ends[i, 0] = start - MARGIN
        if end_weight:
            ends[i, 1] = end - MARGIN
        for place in starts:
            votes[0, place] = 0
        for place in stops:
            votes[1, place] = 0


@inner_kernel
def cast_votes(entries: np.ndarray, for_end: bool, votes: np.ndarray, places: np.ndarray) -> int:
    """Add the votes of a read's landmarks for one end, and list the places that get any. Return their number."""
    n_places = 0
    for position in range(len(entries)):
        entry = entries[position] >> 16 * for_end
        offset, weight = entry & 255, entry >> 8 & 255
        if weight:
            place = np.uint64(MARGIN + position + (K + offset if for_end else -offset))
            places[np.uint64(n_places)] = place
            n_places += votes[place] == 0
            votes[place] += weight * WEIGHT + (1 << (REACH - offset) // 4) * NEARNESS + 1
    return n_places


@inner_kernel
def best_place(votes: np.ndarray, places: np.ndarray, first: int, last: int) -> tuple[int, int]:
    """Return a place in the heaviest group of close ones, and that group's weight, or 0 if it has too few landmarks.

    Within the group, the landmarks that are nearest to the end decide, since the others may lie beyond an indel.
    """
    best = middle = 0
    for place in places:
        total = 0
        for near in range(place - JITTER, place + JITTER + 1):
            total += votes[near]
        if first <= place < last and total > best and total % NEARNESS >= MIN_AGREEING:
            best, middle = total, place
    chosen = middle
    for near in range(max(middle - JITTER, 0), middle + JITTER + 1):
        chosen = near if votes[near] % WEIGHT > votes[chosen] % WEIGHT else chosen
    return chosen, best // WEIGHT
