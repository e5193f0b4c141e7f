"""The seeds of a read vote for the references that are worth aligning to it."""

from typing import NamedTuple

import numpy as np
from numpy import uint16, uint32, uint64

from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel, inner_kernel, signed
from q2_taxoclass.runtime.vectors import as_bits, count_bits, first_bit, greatest, load, prefetch, store, zeros
from q2_taxoclass.search.hits import BLOCK, HIT, MAX_HITS, Hidden
from q2_taxoclass.search.kernels.planes import MARGIN, as_window, count_matches, window
from q2_taxoclass.search.kernels.seeds import Seeds, list_seeds

MIN_SEEDS = 16  # that several references share are counted, whatever they cost
NEXT_SIZE = 1.5  # times the largest affordable seed. That is found to an eighth, and one species' seeds differ less.
N_ROWS = 16  # A tally is read as so many rows, whose columns' maxima show where the best references are.
SCANNING = 32  # Reading so many references' votes in order costs about as much as visiting one entry's again.
WIDTH = 32  # votes that are compared at once
SAME_DIAGONAL = 12  # bases
MIN_LEAD = 4  # seeds. A chance match is seldom long enough for so many.
SURE_MATCHES = 24  # of a block's bases, without gaps. Chance gives about 8.
AHEAD = 3  # seeds whose entries are fetched into the cache before their turn
LINE = 16  # references in a line of the cache
CHUNK = 256  # entries of a seed that are fetched so. The processor follows a longer run by itself.
BISECTING = 5  # Looking a reference up costs about as much as reading so many entries.


class Request(NamedTuple):
    """What to look for, for each read i."""

    n_wanted: np.ndarray  # int64: references
    most_tied: int  # All that tie for first place are taken, up to so many, since any may be identical to the read.
    budgets: np.ndarray  # int64: entries of the index to read
    hidden: Hidden
    known_offsets: np.ndarray  # The references of known[known_offsets[i]:known_offsets[i + 1]] are passed over too.
    known: np.ndarray  # HIT


class References(NamedTuple):
    planes: np.ndarray
    offsets: np.ndarray


class Ballot(NamedTuple):
    """Room for the seeds of one read and their votes."""

    firsts: np.ndarray  # each seed's first entry in the index
    sizes: np.ndarray  # its number of entries
    at: np.ndarray  # its position in the read
    tally: np.ndarray  # uint16: the votes of each reference; all 0 between reads
    maxima: np.ndarray  # uint16: of the tally's columns
    candidates: np.ndarray  # uint32
    votes: np.ndarray  # uint16: those of the candidates
    pending: np.ndarray  # uint32: the hits' references that have no diagonal yet
    found: np.ndarray  # int64: their entries


def propose(reads: Sequences, seeds: Seeds, references: References, request: Request) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets and the table of `Hits`, with only the reference, the votes and the diagonal of each."""
    n_columns = (
        (len(references.offsets) - 1) // N_ROWS + 1
    ) | 1  # With an odd number, a column is spread over the cache's sets.
    size = N_ROWS * n_columns + WIDTH
    firsts, sizes, at = np.zeros((3, reads.lengths.max(initial=0) + AHEAD), np.int64)
    ballot = Ballot(
        firsts=firsts,
        sizes=sizes,
        at=at,
        tally=np.zeros(size, uint16),
        maxima=np.zeros(n_columns + WIDTH, uint16),
        candidates=np.empty(size, uint32),
        votes=np.empty(size, uint16),
        pending=np.empty(MAX_HITS, uint32),
        found=np.empty(BISECTING * MAX_HITS, np.int64),
    )
    table, offsets, n_done = np.empty(0, HIT), np.zeros(len(reads) + 1, np.int64), 0
    while n_done < len(reads):  # Ties take more room. A table with room for all would need fresh pages each time.
        earlier, n_hits = table, offsets[n_done]
        table = np.empty(2 * n_hits + request.n_wanted[n_done:].sum() * 9 // 8 + 2 * MAX_HITS, HIT)
        table.view(np.uint8)[: n_hits * HIT.itemsize] = earlier[:n_hits].view(np.uint8)
        n_done = _propose(*reads.arrays, n_done, seeds, references, request, ballot, offsets, table)
    return offsets, table[: offsets[-1]]


@filling_kernel
def _propose(
    bases: np.ndarray,
    read_offsets: np.ndarray,
    first: int,
    seeds: Seeds,
    references: References,
    request: Request,
    ballot: Ballot,
    offsets: np.ndarray,
    table: np.ndarray,
) -> int:
    """Go through the reads from `first` on, while the table has room. Return the first that is left."""
    for i in range(first, len(offsets) - 1):
        if offsets[i] + MAX_HITS >= len(table):
            return i
        read, offsets[i + 1] = bases[read_offsets[i] : read_offsets[i + 1]], offsets[i]
        n_seeds = choose_seeds(read, seeds, request.budgets[i], ballot)
        if not n_seeds:
            continue
        n_entries = vote(seeds, ballot, n_seeds)
        for hit in request.known[request.known_offsets[i] : request.known_offsets[i + 1]]:
            ballot.tally[hit.reference] = 0
        if len(request.hidden.starts):
            hide(seeds, ballot, n_seeds, request.hidden, i)
        if SCANNING * n_entries < len(ballot.tally):
            n_candidates, top = list_voted(seeds, ballot, n_seeds)
        else:
            n_candidates, top = list_leading(ballot, request.n_wanted[i])
        offsets[i + 1] += take_best(
            ballot, n_candidates, top, request.n_wanted[i], request.most_tied, table[offsets[i] :]
        )
        hits = table[offsets[i] : offsets[i + 1]]
        for hit in hits:
            hit.score = 0
            prefetch(references.offsets, hit.reference)
        find_diagonals(seeds, ballot, n_seeds, hits[:1])
        share_diagonal(read, references, hits)
        find_diagonals(seeds, ballot, n_seeds, hits[1:])
    return len(offsets) - 1


@inner_kernel
def choose_seeds(read: np.ndarray, seeds: Seeds, budget: int, ballot: Ballot) -> int:
    """List the seeds of a read that will vote, and return their number.

    Common seeds cost the most and tell the least, so only the rarest are taken, up to `budget` entries of the index.
    Where hundreds of references are nearly identical, most seeds are about equally common and the budget buys few or
    none. So those of the next size are taken too, wherever no other seed covers the read.
    """
    firsts, at, sizes = ballot.firsts, ballot.at, ballot.sizes
    n_seeds = list_seeds(read, seeds.k, seeds.step, len(seeds.starts) - 1, firsts, at)
    for i in range(n_seeds):
        start = seeds.starts[uint64(firsts[i])]
        firsts[i], sizes[i] = start, seeds.starts[uint64(firsts[i] + 1)] - start
    largest, n_used, covered = largest_affordable(sizes[:n_seeds], budget), uint64(0), -seeds.k
    for i in range(n_seeds):
        firsts[n_used], at[n_used], sizes[n_used] = firsts[i], at[i], sizes[i]
        is_used = (sizes[i] > 0) & (sizes[i] <= (largest if at[i] < covered else NEXT_SIZE * (largest + 1)))
        n_used, covered = n_used + uint64(is_used), at[i] + seeds.k if is_used else covered
    return signed(n_used)


@inlined_kernel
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
def vote(seeds: Seeds, ballot: Ballot, n_seeds: int) -> int:
    """Give each reference a vote for each of the listed seeds that it has, however often, so that 16 bits suffice.

    Return the number of entries that were read.
    """
    firsts, sizes, tally, references, n_entries = ballot.firsts, ballot.sizes, ballot.tally, seeds.references, 0
    for i in range(n_seeds):
        n_entries += sizes[i]
        prefetch(references, firsts[i])
        prefetch(seeds.positions, firsts[i])
    for i in range(n_seeds):
        for entry in range(firsts[i + AHEAD] + LINE, firsts[i + AHEAD] + min(sizes[i + AHEAD], CHUNK) + LINE, LINE):
            prefetch(references, entry)
        previous = uint32(len(tally))
        for entry in range(uint64(firsts[i]), uint64(firsts[i] + sizes[i])):
            reference = references[entry]
            tally[reference] += reference != previous
            previous = reference
    return n_entries


@inner_kernel
def count_from(values: np.ndarray, n_values: int, least: int) -> int:
    """Count the values that reach `least`. WIDTH zeros must follow them."""
    count = 0
    for start in range(0, n_values, WIDTH):
        count += count_bits(as_bits(load(values, start, WIDTH) >= least))
    return count


@inner_kernel
def cutoff_for(values: np.ndarray, n_values: int, top: int, n_wanted: int) -> int:
    """Return the greatest number, from 1 to `top`, that `n_wanted` of the values reach, or else 1."""
    low, high = 1, top + 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if count_from(values, n_values, middle) >= n_wanted else (low, middle)
    return low


@inner_kernel
def hide(seeds: Seeds, ballot: Ballot, n_seeds: int, hidden: Hidden, read: int) -> None:
    """Clear the votes of the references that a read does not see."""
    start, end, tally = hidden.starts[read], hidden.ends[read], ballot.tally
    for i in range(n_seeds):
        for entry in range(uint64(ballot.firsts[i]), uint64(ballot.firsts[i] + ballot.sizes[i])):
            reference = seeds.references[entry]
            least, most = hidden.spans[reference, 0], hidden.spans[reference, 1]
            tally[reference] *= (
                (most >= start) & (least < end) if hidden.is_inverted else (least < start) | (most >= end)
            )


@inner_kernel
def list_voted(seeds: Seeds, ballot: Ballot, n_seeds: int) -> tuple[int, int]:
    """Move the votes from the tally to the candidates. Return their number and the most votes.

    Only the references that have votes are visited, so the cost does not depend on how many others there are.
    """
    tally, candidates, votes, n_voted, top = ballot.tally, ballot.candidates, ballot.votes, uint64(0), 0
    for i in range(n_seeds):
        for entry in range(uint64(ballot.firsts[i]), uint64(ballot.firsts[i] + ballot.sizes[i])):
            reference = seeds.references[entry]
            candidates[n_voted], votes[n_voted], top = reference, tally[reference], max(top, signed(tally[reference]))
            n_voted, tally[reference] = n_voted + uint64(tally[reference] > 0), 0
    return signed(n_voted), top


@inner_kernel
def list_leading(ballot: Ballot, n_wanted: int) -> tuple[int, int]:
    """Like `list_voted`, by reading the whole tally. Only the references that may be among the best are listed."""
    tally, maxima, candidates, votes = ballot.tally, ballot.maxima, ballot.candidates, ballot.votes
    n_columns, tops = len(maxima) - WIDTH, zeros(WIDTH, uint16)
    for start in range(0, n_columns, WIDTH):
        highest = load(tally, start, WIDTH)
        for row in range(1, N_ROWS):
            highest = max(highest, load(tally, row * n_columns + start, WIDTH))
        store(maxima, start, highest)
        tops = max(tops, highest)
    store(maxima, n_columns, zeros(WIDTH, uint16))

    top, n_candidates = signed(greatest(tops)), uint64(0)
    least = cutoff_for(maxima, n_columns, top, n_wanted)
    for start in range(0, n_columns, WIDTH):
        columns = as_bits(load(maxima, start, WIDTH) >= least)
        while columns:
            for row in range(N_ROWS):
                reference = uint64(row * n_columns + start + first_bit(columns))
                candidates[n_candidates], votes[n_candidates] = reference, tally[reference]
                n_candidates += uint64(tally[reference] >= least)
            columns &= columns - uint64(1)
    for i in range(len(tally)):
        tally[i] = 0
    return signed(n_candidates), top


@inner_kernel
def take_best(ballot: Ballot, n_left: int, top: int, n_wanted: int, most_tied: int, hits: np.ndarray) -> int:
    """Write the candidates with most votes to `hits`, the best first. Return their number."""
    candidates, votes, n_hits = ballot.candidates, ballot.votes, 0
    store(votes, n_left, zeros(WIDTH, uint16))
    least = cutoff_for(votes, n_left, top, n_wanted)
    n_spare = max(n_wanted, most_tied if least == top else 0) - count_from(votes, n_left, least + 1)  # for the last tie
    for i in range(n_left):
        if votes[i] > least or (votes[i] == least and n_spare > 0):
            n_spare -= votes[i] == least
            at = 0 if n_hits and votes[i] > hits[0].votes else n_hits
            hits[n_hits].reference, hits[n_hits].votes = hits[0].reference, hits[0].votes
            hits[at].reference, hits[at].votes = candidates[i], votes[i]
            n_hits += 1
    return n_hits


@inner_kernel
def share_diagonal(read: np.ndarray, references: References, hits: np.ndarray) -> None:
    """Give the first hit's diagonal to the others whose start it matches, as most do if they are cut to one amplicon.

    That costs a tenth of finding it by their seeds.
    """
    diagonal, (planes, offsets) = signed(hits[0].diagonal) if len(hits) else 0, references
    start = min(max(-diagonal, 0), len(read))
    words = as_window(read[start : start + BLOCK])
    for hit in hits[1:]:
        prefetch(planes, 4 * ((MARGIN + offsets[hit.reference] + min(max(diagonal, 0), BLOCK)) >> 6))
    for hit in hits[1:]:
        first, length = offsets[hit.reference], offsets[hit.reference + 1] - offsets[hit.reference]
        if count_matches(words, window(planes, first, length, start + diagonal, uint64(0)), signed(0)) >= SURE_MATCHES:
            hit.diagonal, hit.score = diagonal, MIN_LEAD


@inner_kernel
def find_diagonals(seeds: Seeds, ballot: Ballot, n_seeds: int, hits: np.ndarray) -> None:
    """Give each hit whose score is 0 the first diagonal whose seeds lead by MIN_LEAD, or the last to lead."""
    tally, pending, found, references = ballot.tally, ballot.pending, ballot.found, seeds.references
    n_pending = 0
    for i, hit in enumerate(hits):  # For now, the tally holds a pending hit's number, and its score holds the lead.
        if not hit.score:
            tally[hit.reference], pending[n_pending], hit.diagonal, n_pending = i + 1, hit.reference, 0, n_pending + 1
    for i in range(n_seeds if n_pending else 0):
        first, size, n_settled = ballot.firsts[i], ballot.sizes[i], 0
        entries, positions = references[first : first + size], seeds.positions[first : first + size]
        for line in range(0, min(ballot.sizes[i + AHEAD], CHUNK), 2 * LINE):
            prefetch(seeds.positions, ballot.firsts[i + AHEAD] + line)
        for j in range(find_entries(entries, pending[:n_pending], tally, found)):
            entry = uint64(found[j])
            reference = entries[entry]
            while entry < uint64(size) and entries[entry] == reference and tally[reference]:
                hit, diagonal = hits[uint64(tally[reference] - 1)], positions[entry] - ballot.at[i]
                hit.diagonal = diagonal if hit.score == 0 else hit.diagonal
                hit.score += 1 if abs(diagonal - hit.diagonal) <= SAME_DIAGONAL else -1
                tally[reference] *= hit.score < MIN_LEAD
                entry, n_settled = entry + uint64(1), n_settled + (hit.score == MIN_LEAD)
        if n_settled:
            n_kept = uint64(0)
            for j in range(n_pending):
                pending[n_kept] = reference = pending[j]
                n_kept += uint64(tally[reference] > 0)
            n_pending = signed(n_kept)
        if not n_pending:
            break
    for hit in hits:
        tally[hit.reference] = 0


@inlined_kernel
def find_entries(entries: np.ndarray, wanted: np.ndarray, tally: np.ndarray, found: np.ndarray) -> int:
    """List where the sorted entries first have each wanted reference, and return how many they have.

    The tally marks the wanted ones. Few entries are read one by one, and many are bisected for all references at once.
    """
    n_found, size = uint64(0), len(entries)
    if size < BISECTING * len(wanted):
        previous = uint32(len(tally))
        for entry in range(size):
            found[n_found] = entry
            n_found += uint64((tally[entries[entry]] > 0) & (entries[entry] != previous))
            previous = entries[entry]
        return signed(n_found)
    for j in range(len(wanted)):
        found[j] = 0
    while size > 1:
        half = size // 2
        for j in range(len(wanted)):
            found[j] += half * (entries[uint64(found[j] + half - 1)] < wanted[j])
        size -= half
    for j in range(len(wanted)):
        found[n_found] = entry = found[j]
        n_found += uint64(entries[uint64(entry)] == wanted[j])
    return signed(n_found)
