"""The first half of a search: which references are worth aligning to each read, and where it lies on them."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel, signed
from q2_taxoclass.runtime.vectors import prefetch
from q2_taxoclass.search.constants import SearchConstants
from q2_taxoclass.search.hits import HIT, MAX_HITS, Hidden
from q2_taxoclass.search.kernels.diagonals import Unplaced, list_unplaced, place_by_seeds, share_diagonal
from q2_taxoclass.search.kernels.planes import References
from q2_taxoclass.search.kernels.ranking import Ballot, count_reaching, list_leading, list_voted, most_of, take_best
from q2_taxoclass.search.kernels.seeds import Seeds
from q2_taxoclass.search.kernels.voting import (
    UNCHOSEN,
    ReadSeeds,
    choose_seeds,
    clear_hidden,
    count_entries,
    list_voters,
    look_up_seeds,
    vote,
)


class Proposals(NamedTuple):
    """The hits of read i are table[offsets[i]:offsets[i + 1]]. Each has only its reference, votes and diagonal."""

    offsets: np.ndarray  # int64
    table: np.ndarray  # HIT

    @classmethod
    def none(cls, n_reads: int) -> "Proposals":
        return cls(np.zeros(n_reads + 1, np.int64), np.empty(0, HIT))


class Request(NamedTuple):
    """What to look for, for each read."""

    n_wanted: np.ndarray  # int64: references
    most_tied: int  # All that tie for first place are taken, up to so many, since any may be identical to the read.
    budgets: np.ndarray  # int64: entries of the index to read
    stops_early: bool  # whether a part of the budget may be enough
    hidden: Hidden
    known: Proposals  # Their references are passed over too.
    constants: SearchConstants


class Room(NamedTuple):
    """For the work on one read."""

    listed: ReadSeeds  # all its seeds
    rounds: np.ndarray  # uint8: in which each of them votes
    voters: ReadSeeds  # those that vote
    ballot: Ballot
    unplaced: Unplaced


def propose(reads: Sequences, seeds: Seeds, references: References, request: Request) -> Proposals:
    n_references = len(references.offsets) - 1
    longest = reads.lengths.max(initial=0)
    room = Room(
        listed=ReadSeeds.for_length(longest),
        rounds=np.empty(longest, np.uint8),
        voters=ReadSeeds.for_length(longest),
        ballot=Ballot.for_references(n_references),
        unplaced=Unplaced.for_references(n_references),
    )
    offsets, table = Proposals.none(len(reads))
    n_done = 0
    # Ties take more room than was asked for. A table with room for all of them would need fresh pages each time.
    while n_done < len(reads):
        n_hits = offsets[n_done]
        n_expected = request.n_wanted[n_done:].sum() * 9 // 8
        table = _enlarged(table[:n_hits], 2 * n_hits + n_expected + 2 * MAX_HITS)
        n_done = _propose(*reads.arrays, n_done, seeds, references, request, room, Proposals(offsets, table))
    return Proposals(offsets, table[: offsets[-1]])


def _enlarged(table: np.ndarray, size: int) -> np.ndarray:
    larger = np.empty(size, HIT)
    larger.view(np.uint8)[: table.nbytes] = table.view(np.uint8)  # NumPy would copy the records field by field.
    return larger


@filling_kernel
def _propose(
    bases: np.ndarray,
    offsets: np.ndarray,
    first: int,
    seeds: Seeds,
    references: References,
    request: Request,
    room: Room,
    proposals: Proposals,
) -> int:
    """Go through the reads from `first` on, while the table has room. Return the first that is left."""
    _, _, voters, ballot, unplaced = room
    constants = request.constants
    known = request.known
    for i in range(first, len(offsets) - 1):
        hits = proposals.table[proposals.offsets[i] :]
        if len(hits) <= MAX_HITS:
            return i
        read = bases[offsets[i] : offsets[i + 1]]

        # The read's seeds vote.
        n_voters, is_sure = hold_vote(read, i, seeds, request, room)
        for j in range(known.offsets[i], known.offsets[i + 1]):
            ballot.tally[known.table[j].reference] = 0

        # The references with most votes become its hits.
        if constants.votes_per_visit * count_entries(voters.sizes[:n_voters]) < len(ballot.tally):
            n_candidates = list_voted(seeds.references, voters, n_voters, ballot)
        else:
            n_candidates = list_leading(ballot, request.n_wanted[i])
        most_votes = most_of(ballot.votes, n_candidates)
        n_wanted = request.n_wanted[i]
        if is_sure:
            n_wanted = min(n_wanted, count_rivals(ballot, n_candidates, most_votes, constants))
        n_hits = take_best(ballot, n_candidates, most_votes, n_wanted, request.most_tied, hits)
        proposals.offsets[i + 1] = proposals.offsets[i] + n_hits
        if not n_hits:
            continue

        # The first hit gets its diagonal from the seeds, and so do the others that cannot share it.
        for j in range(n_hits):
            prefetch(references.offsets, hits[j].reference)
        n_unplaced = list_unplaced(hits, signed(0), unplaced, signed(0))
        place_by_seeds(seeds, voters, n_voters, constants, hits, unplaced, n_unplaced)
        n_unplaced = share_diagonal(read, references, constants.sure_matches, hits[:n_hits], unplaced)
        place_by_seeds(seeds, voters, n_voters, constants, hits, unplaced, n_unplaced)
    return len(offsets) - 1


@inlined_kernel
def hold_vote(read: np.ndarray, number: int, seeds: Seeds, request: Request, room: Room) -> tuple[int, bool]:
    """Let the rarest seeds vote, and then more if no reference is near.

    List all that voted. Return their number, and whether the rarest were enough.
    """
    constants = request.constants
    rounds = room.rounds[: look_up_seeds(read, seeds, room.listed)]
    for i in range(len(rounds)):
        rounds[i] = UNCHOSEN
    first_round = signed(0)
    for this_round in range(0 if request.stops_early else 1, 2):
        share = constants.first_budget if this_round == 0 else 1
        choose_seeds(room.listed, seeds.k, int(share * request.budgets[number]), constants, this_round, rounds)
        n_voters = list_voters(room.listed, rounds, this_round, room.voters)
        most_votes = vote(seeds, room.voters, n_voters, room.ballot.tally)
        if len(request.hidden.starts):
            most_votes = clear_hidden(seeds, room.voters, n_voters, request.hidden, number, room.ballot.tally)
        is_sure = most_votes >= constants.sure_votes * n_voters and most_votes > constants.rival_edits
        if this_round == 0 and is_sure:
            return n_voters, True
    return list_voters(room.listed, rounds, first_round, room.voters), False


@inlined_kernel
def count_rivals(ballot: Ballot, n_candidates: int, most_votes: int, constants: SearchConstants) -> int:
    """Count the references with enough votes to be about as near as the best, once the rarest seeds were enough."""
    least_votes = most_votes - int(constants.rival_edits)
    return max(count_reaching(ballot.votes, n_candidates, least_votes), int(constants.least_hits))
