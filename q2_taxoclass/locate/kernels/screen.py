"""Kernels of the screen. `members` is a bit set over all 4**k k-mers, as uint8."""

import numpy as np

from q2_taxoclass.core.kernels.sequences import copy_sequence, write_kmers
from q2_taxoclass.locate.screen import ScreenConstants
from q2_taxoclass.runtime.jit import filling_kernel, inner_kernel
from q2_taxoclass.runtime.vectors import prefetch

WINDOW = 48  # k-mers; a reference is learnt in windows, so that reads from any part of it are recognised
SEEN_SLOTS = 1024
MIN_DISTINCT = 12  # k-mers


@inner_kernel
def is_member(members: np.ndarray, kmer: int) -> int:
    index = np.uint64(max(kmer, 0))  # An ambiguous k-mer is looked up as poly-A, which is never a member.
    return members[index >> np.uint64(3)] >> (index & np.uint64(7)) & np.uint64(1)


@inner_kernel
def blank_repeats(kmers: np.ndarray, seen: np.ndarray, members: np.ndarray) -> int:
    """Set to -1 the k-mers that came shortly before, so that a tandem repeat counts once. Return how many are left.

    Meanwhile their bytes of `members` are fetched into the cache.
    """
    for i in range(SEEN_SLOTS):
        seen[i] = -1
    n_left = 0
    for i in range(len(kmers)):
        kmer = kmers[i]
        prefetch(members, kmer >> 3)
        slot = np.uint64(kmer * 2654435761 >> 20) % np.uint64(SEEN_SLOTS)
        kmers[i] = -1 if seen[slot] == kmer else kmer
        seen[slot] = kmer
        n_left += kmers[i] >= 0
    return n_left


@inner_kernel
def kinship(kmers: np.ndarray, members: np.ndarray, gains: np.ndarray, hits: np.ndarray) -> tuple[float, int]:
    """Return the log odds, for the best stretch of a sequence, of its hits coming from kinship and not chance.

    gains[2 * previous_hit + hit] is the log odds of one step, in thousandths. The middle of the stretch comes second.
    """
    hits[0] = 0
    for i in range(len(kmers)):  # A loop of its own lets the cache misses overlap.
        hits[i + 1] = is_member(members, kmers[i])
    best = total = start = middle = 0
    for i in range(len(kmers)):
        total = max(total + gains[np.uint64(2 * hits[i] + hits[i + 1])], 0)
        start = start if total else i
        middle = (start + i) // 2 if total > best else middle
        best = max(best, total)
    return best / 1000 - np.log(len(kmers) + 1), middle


@inner_kernel
def word_odds(kmers: np.ndarray, log_next_base: np.ndarray, counts: np.ndarray) -> float:
    """Return the log odds of the reference's Markov chain against independent bases of the read's own composition."""
    counts[0] = counts[1] = counts[2] = counts[3] = 0
    odds = 0.0
    for kmer in kmers:
        if kmer >= 0:
            counts[kmer & 3] += 1
            odds += log_next_base[kmer & (len(log_next_base) - 1)]
    total = counts[0] + counts[1] + counts[2] + counts[3]
    for count in counts:
        if count:
            odds -= count * np.log(count / total)
    return odds


def strand_evidence(
    bases: np.ndarray,
    offsets: np.ndarray,
    k: int,
    members: np.ndarray,
    gains: np.ndarray,
    log_next_base: np.ndarray,
    constants: ScreenConstants,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return whether each sequence is reversed, and for both its strands the evidence and where that lies.

    A tie goes to the strand that sorts first, so that a sequence and its reverse complement always end up the same.
    """
    n, room = len(offsets) - 1, np.diff(offsets).max(initial=0) + 1
    results = np.empty(n, bool), np.empty((n, 2)), np.empty((n, 2), np.int64)
    scratch = *np.empty((2, room), np.uint8), np.empty(room, np.int64), np.empty(SEEN_SLOTS, np.int32), np.empty(4)
    _strand_evidence(bases, offsets, k, members, gains, log_next_base, constants, *results, *scratch)
    return results


@filling_kernel
def _strand_evidence(
    bases: np.ndarray,
    offsets: np.ndarray,
    k: int,
    members: np.ndarray,
    gains: np.ndarray,
    log_next_base: np.ndarray,
    constants: ScreenConstants,
    is_reverse: np.ndarray,
    evidence: np.ndarray,
    middles: np.ndarray,
    strand: np.ndarray,
    hits: np.ndarray,
    buffer: np.ndarray,
    seen: np.ndarray,
    composition: np.ndarray,
) -> None:
    for i in range(len(is_reverse)):
        sequence = bases[offsets[i] : offsets[i + 1]]
        for side in range(2):
            copy_sequence(sequence, side == 1, strand[: len(sequence)])
            kmers = buffer[: write_kmers(strand[: len(sequence)], k, buffer)]
            is_repeat = blank_repeats(kmers, seen, members) < min(MIN_DISTINCT, max(len(kmers), 1))
            odds, middles[i, side] = (-np.inf, 0) if is_repeat else kinship(kmers, members, gains, hits)
            if constants.least_doubtful < odds < constants.most_doubtful:
                vote = constants.word_weight * word_odds(kmers, log_next_base, composition)
                odds += min(max(vote, constants.significance - constants.most_doubtful), -constants.least_doubtful)
            evidence[i, side] = odds - constants.significance
        is_reverse[i] = evidence[i, 1] > evidence[i, 0]
        if evidence[i, 1] == evidence[i, 0]:
            for j in range(len(sequence)):
                if sequence[j] != strand[j]:
                    is_reverse[i] = sequence[j] > strand[j]
                    break


@inner_kernel
def count_kinds(kmer: int, k: int) -> int:
    """Return the number of different bases in a k-mer."""
    present = 0
    for i in range(k):
        present |= 1 << (kmer >> 2 * i & 3)
    return (present & 1) + (present >> 1 & 1) + (present >> 2 & 1) + (present >> 3)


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

    The new k-mers are listed in `added`. Return their number. `kmers` has room for those of a sequence.
    """
    n_added = 0
    for i in range(len(offsets) - 1):
        n_kmers = write_kmers(bases[offsets[i] : offsets[i + 1]], k, kmers)
        for start in range(0, n_kmers, WINDOW):
            end = min(start + WINDOW, n_kmers)
            window = kmers[max(end - WINDOW, 0) : end]
            missing = known_share[i] * len(window)
            for kmer in window:
                missing -= is_member(members, kmer)
                if missing <= 0:
                    break
            else:
                for kmer in window:
                    if kmer >= 0 and not is_member(members, kmer) and count_kinds(kmer, k) >= least_kinds:
                        members[kmer >> 3] |= 1 << (kmer & 7)
                        added[n_added] = kmer
                        n_added += 1
    return n_added


@filling_kernel
def count_words(bases: np.ndarray, offsets: np.ndarray, size: int, counts: np.ndarray, words: np.ndarray) -> None:
    for i in range(len(offsets) - 1):
        for word in words[: write_kmers(bases[offsets[i] : offsets[i + 1]], size, words)]:
            if word >= 0:
                counts[word] += 1
