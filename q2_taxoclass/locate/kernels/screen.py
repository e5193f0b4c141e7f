"""Kernels of the screen. `members` is a bit set over all 4**k k-mers, as uint8. A hit is a k-mer that it has."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from q2_taxoclass.core.kernels.sequences import copy_sequence, write_kmers
from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.locate.constants import ScreenConstants
from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel, inner_kernel
from q2_taxoclass.runtime.vectors import prefetch

WINDOW = 48  # k-mers. A reference is learnt in windows, so that reads from any part of it are recognised.
N_RECENT = 1024  # slots for the k-mers that a read has had
UNITS_PER_NAT = 1000  # Log odds are added up as whole numbers.


class ScreenTables(NamedTuple):
    k: int
    members: np.ndarray
    gains: np.ndarray  # int64: gains[2 * previous_hit + hit] is the log odds of one k-mer, for kinship against chance
    log_next_base: np.ndarray  # for each short word, the log probability of its last base after the others
    constants: ScreenConstants


class Strands(NamedTuple):
    """What the screen finds in each read. A column is for the read as it lies, and the other for its other strand."""

    is_reverse: np.ndarray
    evidence: np.ndarray  # float[n_reads, 2]: nats, which are positive if the strand passes
    middles: np.ndarray  # int64[n_reads, 2]: the k-mer in the middle of the stretch that has this evidence


class Room(NamedTuple):
    """For the work on one strand of one read."""

    bases: np.ndarray  # uint8
    kmers: np.ndarray  # int64
    hits: np.ndarray  # uint8: a 0, and then whether each k-mer is a hit
    recent: np.ndarray  # int32[N_RECENT]
    composition: np.ndarray  # float[4]


def compare_strands(reads: Sequences, tables: ScreenTables) -> Strands:
    """A tie goes to the strand that sorts first, so that a read and its reverse complement always end up the same."""
    strands = Strands(np.empty(len(reads), bool), np.empty((len(reads), 2)), np.empty((len(reads), 2), np.int64))
    size = reads.lengths.max(initial=0) + 1
    room = Room(
        bases=np.empty(size, np.uint8),
        kmers=np.empty(size, np.int64),
        hits=np.empty(size, np.uint8),
        recent=np.empty(N_RECENT, np.int32),
        composition=np.empty(4),
    )
    _compare_strands(*reads.arrays, tables, room, strands)
    return strands


@filling_kernel
def _compare_strands(bases: np.ndarray, offsets: np.ndarray, tables: ScreenTables, room: Room, found: Strands) -> None:
    for i in range(len(offsets) - 1):
        read = bases[offsets[i] : offsets[i + 1]]
        strand = room.bases[: len(read)]
        for side in range(2):
            copy_sequence(read, side == 1, strand)
            found.evidence[i, side], found.middles[i, side] = weigh_strand(strand, tables, room)
        if found.evidence[i, 1] == found.evidence[i, 0]:
            found.is_reverse[i] = sorts_before(strand, read)
        else:
            found.is_reverse[i] = found.evidence[i, 1] > found.evidence[i, 0]


@inlined_kernel
def weigh_strand(strand: np.ndarray, tables: ScreenTables, room: Room) -> tuple[float, int]:
    """Return the evidence that a strand is of the reference's marker, and the middle of the stretch that has it."""
    constants = tables.constants
    kmers = room.kmers[: write_kmers(strand, tables.k, room.kmers)]
    n_distinct = blank_repeats(kmers, room.recent, tables.members)
    if n_distinct < min(constants.min_distinct, max(len(kmers), 1)):
        return -np.inf, 0
    odds, middle = kinship(kmers, tables.members, tables.gains, room.hits)
    if constants.least_doubtful < odds < constants.most_doubtful:
        vote = constants.word_weight * word_odds(kmers, tables.log_next_base, room.composition)
        odds += min(max(vote, constants.significance - constants.most_doubtful), -constants.least_doubtful)
    return odds - constants.significance, middle


@inlined_kernel
def sorts_before(one: np.ndarray, other: np.ndarray) -> bool:
    for i in range(len(one)):
        if one[i] != other[i]:
            return one[i] < other[i]
    return False


@inner_kernel
def is_member(members: np.ndarray, kmer: int) -> int:
    index = uint64(max(kmer, 0))  # An ambiguous k-mer is looked up as poly-A, which is never a member.
    return (members[index >> uint64(3)] >> (index & uint64(7))) & uint64(1)


@inner_kernel
def blank_repeats(kmers: np.ndarray, recent: np.ndarray, members: np.ndarray) -> int:
    """Set to -1 the k-mers that came shortly before, so that a tandem repeat counts once. Return how many are left.

    Meanwhile their bytes of `members` are fetched into the cache.
    """
    for i in range(N_RECENT):
        recent[i] = -1
    n_left = 0
    for i in range(len(kmers)):
        kmer = kmers[i]
        prefetch(members, kmer >> 3)
        slot = uint64((kmer * 2654435761) >> 20) % uint64(N_RECENT)  # Knuth's multiplicative hash
        kmers[i] = -1 if recent[slot] == kmer else kmer
        recent[slot] = kmer
        n_left += int(kmers[i] >= 0)
    return n_left


@inner_kernel
def kinship(kmers: np.ndarray, members: np.ndarray, gains: np.ndarray, hits: np.ndarray) -> tuple[float, int]:
    """Return the log odds, for the best stretch of a read, that its hits come from kinship and not from chance.

    The middle of the stretch comes second.
    """
    hits[0] = 0
    for i in range(len(kmers)):  # A loop of its own lets the cache misses overlap.
        hits[i + 1] = is_member(members, kmers[i])
    best_odds = 0
    middle = 0
    odds = 0  # of the best stretch that ends here
    start = 0
    for i in range(len(kmers)):
        odds = max(odds + gains[uint64(2 * hits[i] + hits[i + 1])], 0)
        start = start if odds else i
        middle = (start + i) // 2 if odds > best_odds else middle
        best_odds = max(best_odds, odds)
    # A longer read has more places at which a stretch could start by chance.
    return best_odds / UNITS_PER_NAT - np.log(len(kmers) + 1), middle


@inner_kernel
def word_odds(kmers: np.ndarray, log_next_base: np.ndarray, counts: np.ndarray) -> float:
    """Return the log odds of the reference's Markov chain against independent bases of the read's own composition."""
    for base in range(4):
        counts[base] = 0
    odds = 0.0
    n_bases = 0
    for i in range(len(kmers)):
        if kmers[i] >= 0:
            last_word = kmers[i] & (len(log_next_base) - 1)
            odds += log_next_base[last_word]
            counts[last_word & 3] += 1
            n_bases += 1
    for base in range(4):
        if counts[base]:
            odds -= counts[base] * np.log(counts[base] / n_bases)
    return odds


@filling_kernel
def learn(
    bases: np.ndarray,
    offsets: np.ndarray,
    k: int,
    members: np.ndarray,
    known_share: np.ndarray,
    least_kinds: int,
    added: np.ndarray,
    kmers: np.ndarray,
) -> int:
    """Add the k-mers of each window of sequence i that has under known_share[i] of them in `members`.

    A k-mer needs `least_kinds` different bases. The new ones are listed in `added`, and their number is returned.
    `kmers` has room for those of a sequence.
    """
    n_added = 0
    for i in range(len(offsets) - 1):
        n_kmers = write_kmers(bases[offsets[i] : offsets[i + 1]], k, kmers)
        for start in range(0, n_kmers, WINDOW):
            end = min(start + WINDOW, n_kmers)
            window = kmers[max(end - WINDOW, 0) : end]
            if has_members(window, members, known_share[i] * len(window)):
                continue
            for j in range(len(window)):
                kmer = window[j]
                if kmer >= 0 and not is_member(members, kmer) and count_kinds(kmer, k) >= least_kinds:
                    members[kmer >> 3] |= 1 << (kmer & 7)
                    added[n_added] = kmer
                    n_added += 1
    return n_added


@inlined_kernel
def has_members(kmers: np.ndarray, members: np.ndarray, n_needed: float) -> bool:
    for i in range(len(kmers)):
        n_needed -= is_member(members, kmers[i])
        if n_needed <= 0:
            return True
    return False


@inner_kernel
def count_kinds(kmer: int, k: int) -> int:
    """Return the number of different bases in a k-mer."""
    present = 0
    for i in range(k):
        present |= 1 << ((kmer >> 2 * i) & 3)
    return (present & 1) + (present >> 1 & 1) + (present >> 2 & 1) + (present >> 3)
