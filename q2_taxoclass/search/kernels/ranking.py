"""Finding the references that have the most votes."""

from typing import NamedTuple

import numpy as np
from numpy import uint16, uint32, uint64

from q2_taxoclass.runtime.jit import inlined_kernel, inner_kernel, signed
from q2_taxoclass.runtime.vectors import as_bits, count_bits, first_bit, greatest, load, store, zeros
from q2_taxoclass.search.kernels.voting import ReadSeeds

N_ROWS = 16  # A tally is read as so many rows, whose columns' maxima show where the best references are.
WIDTH = 32  # votes that are compared at once


class Ballot(NamedTuple):
    """Room for the votes of one read. Candidates are the references that may be among those with most votes."""

    tally: np.ndarray  # uint16: the votes of each reference; all 0 between reads
    maxima: np.ndarray  # uint16: of the tally's columns
    candidates: np.ndarray  # uint32
    votes: np.ndarray  # uint16: those of the candidates, and then WIDTH zeros
    places: np.ndarray  # int64: for each number of votes, where the next candidate with so many goes among the hits

    @classmethod
    def for_references(cls, n_references: int) -> "Ballot":
        n_columns = (n_references // N_ROWS + 1) | 1  # With an odd number, a column is spread over the cache's sets.
        size = N_ROWS * n_columns + WIDTH
        return cls(
            tally=np.zeros(size, uint16),
            maxima=np.zeros(n_columns + WIDTH, uint16),
            candidates=np.empty(size, uint32),
            votes=np.empty(size, uint16),
            places=np.empty(1 << 16, np.int64),  # for any uint16, though only the pages that are written take memory
        )


@inner_kernel
def list_voted(references: np.ndarray, voters: ReadSeeds, n_voters: int, ballot: Ballot) -> int:
    """Move the votes from the tally to the candidates, and return their number.

    Only the references of the voters' entries are visited, so the cost does not depend on how many others there are.
    """
    n_candidates = uint64(0)
    for i in range(n_voters):
        for entry in range(uint64(voters.firsts[i]), uint64(voters.firsts[i] + voters.sizes[i])):
            reference = references[entry]
            votes = ballot.tally[reference]
            ballot.tally[reference] = 0
            ballot.candidates[n_candidates] = reference
            ballot.votes[n_candidates] = votes
            n_candidates += uint64(votes > 0)
    store(ballot.votes, signed(n_candidates), zeros(WIDTH, uint16))
    return signed(n_candidates)


@inner_kernel
def list_leading(ballot: Ballot, n_wanted: int) -> int:
    """Like `list_voted`, by reading the whole tally. Only the references that may be among the best are listed."""
    tally = ballot.tally
    n_columns = len(ballot.maxima) - WIDTH
    write_maxima(tally, n_columns, ballot.maxima)
    # If so many columns reach a number of votes, then at least so many references do.
    least_votes = cutoff_for(ballot.maxima, n_columns, most_of(ballot.maxima, n_columns), n_wanted)
    n_candidates = uint64(0)
    for start in range(0, n_columns, WIDTH):
        columns = as_bits(load(ballot.maxima, start, WIDTH) >= least_votes)
        while columns:
            column = start + first_bit(columns)
            columns &= columns - uint64(1)
            for row in range(N_ROWS):
                reference = uint64(row * n_columns + column)
                ballot.candidates[n_candidates] = reference
                ballot.votes[n_candidates] = tally[reference]
                n_candidates += uint64(tally[reference] >= least_votes)
    for i in range(len(tally)):
        tally[i] = 0
    store(ballot.votes, signed(n_candidates), zeros(WIDTH, uint16))
    return signed(n_candidates)


@inlined_kernel
def write_maxima(tally: np.ndarray, n_columns: int, maxima: np.ndarray) -> None:
    """Write the most votes in each column of the tally, and then WIDTH zeros."""
    for start in range(0, n_columns, WIDTH):
        highest = load(tally, start, WIDTH)
        for row in range(1, N_ROWS):
            highest = max(highest, load(tally, row * n_columns + start, WIDTH))
        store(maxima, start, highest)
    store(maxima, n_columns, zeros(WIDTH, uint16))


@inlined_kernel
def most_of(votes: np.ndarray, n_values: int) -> int:
    """Return the greatest of the votes, or 0 if there are none. WIDTH zeros must follow them."""
    highest = zeros(WIDTH, uint16)
    for start in range(0, n_values, WIDTH):
        highest = max(highest, load(votes, start, WIDTH))
    return signed(greatest(highest))


@inlined_kernel
def cutoff_for(votes: np.ndarray, n_values: int, most_votes: int, n_wanted: int) -> int:
    """Return the greatest number that `n_wanted` of the votes reach, or else 1. WIDTH zeros must follow them."""
    low = 1
    high = most_votes + 1
    while high - low > 1:
        middle = (low + high) // 2
        if count_reaching(votes, n_values, middle) >= n_wanted:
            low = middle
        else:
            high = middle
    return low


@inlined_kernel
def count_reaching(votes: np.ndarray, n_values: int, least: int) -> int:
    """Count the votes that are at least so high. WIDTH zeros must follow them."""
    n_reaching = 0
    for start in range(0, n_values, WIDTH):
        n_reaching += count_bits(as_bits(load(votes, start, WIDTH) >= least))
    return n_reaching


@inlined_kernel
def drop_trailing(ballot: Ballot, n_candidates: int, most_votes: int, n_wanted: int) -> int:
    """Drop most of the candidates that are not among the first `n_wanted` by votes. Return how many are left.

    The others keep their order, and all that have the most votes stay.
    """
    least_votes = cutoff_for(ballot.votes, n_candidates, most_votes, n_wanted)
    n_open = n_wanted - count_reaching(ballot.votes, n_candidates, least_votes + 1)  # places for those with the least
    n_kept = uint64(0)
    for start in range(0, n_candidates, WIDTH):
        votes = load(ballot.votes, start, WIDTH)
        kept = as_bits(votes > least_votes)
        if n_open > 0 or least_votes == most_votes:
            last_placed = as_bits(votes == least_votes)
            n_open -= count_bits(last_placed)
            kept |= last_placed
        while kept:
            i = uint64(start + first_bit(kept))
            kept &= kept - uint64(1)
            ballot.candidates[n_kept] = ballot.candidates[i]
            ballot.votes[n_kept] = ballot.votes[i]
            n_kept += uint64(1)
    return signed(n_kept)


@inner_kernel
def take_best(
    ballot: Ballot, n_candidates: int, most_votes: int, n_wanted: int, most_tied: int, hits: np.ndarray
) -> int:
    """Write the candidates with most votes to `hits`, in falling order of votes. Return their number."""
    n_candidates = drop_trailing(ballot, n_candidates, most_votes, n_wanted)
    places = ballot.places  # This is a counting sort.
    for votes in range(most_votes + 1):
        places[votes] = 0
    for i in range(n_candidates):
        places[ballot.votes[i]] += 1
    n_hits = min(max(n_wanted, min(places[most_votes], most_tied)), n_candidates)
    n_with_more = 0
    for votes in range(most_votes, 0, -1):
        n_with_these = places[votes]
        places[votes] = n_with_more
        n_with_more += n_with_these
    for i in range(n_candidates):
        votes = ballot.votes[i]
        place = places[votes]
        if place < n_hits:
            places[votes] = place + 1
            hits[place].reference = ballot.candidates[i]
            hits[place].votes = votes
    return n_hits
