"""Aligning reads to a draft, and the majority vote over those alignments.

The alignment is by furthest-reaching diagonals (Ukkonen 1985), whose cost grows with the edits and not with the square
of the length. A diagonal is a position in the draft less the position in the read that meets it. Bases by which either
sequence overhangs the other cost nothing.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel, inner_kernel, signed

REACH = 256  # diagonals to either side of the middle one
MOST_OVERHANG = 0.3  # of a sequence may lie before the other's start
MOST_EDITS = 0.3  # per base. A read that needs more is not of this draft, and has no vote.
LAG = 25  # bases. A diagonal at the edge that is so far behind the best is given up. Chance matches are far shorter.
UNREACHED = -(1 << 20)
N_CODES = 16  # of bases, with the ambiguous ones and the break in a pair
KEPT_SHARE = 0.4  # of the reads must have a base. Long reads lose bases more often than they gain them.
# For each vote of the reads. A base that the guide has then needs a sixth of the reads, and any other over half.
GUIDE_VOTES = 0.4


class BaseVotes(NamedTuple):
    """Each array has a row for each position of the draft."""

    voters: np.ndarray  # the votes of all the sequences that reach the position
    bases: np.ndarray  # for each code, the votes that it stands there
    insertions: np.ndarray  # for each code, the votes that it stands just before

    @classmethod
    def none(cls, length: int) -> "BaseVotes":
        return cls(np.zeros(length, np.float32), *np.zeros((2, length, N_CODES), np.float32))


def polish(draft: bytes, reads: Sequences, copies: np.ndarray, guide: bytes) -> bytes:
    """Return the draft with each base and gap given to the majority of these reads.

    Most noisy reads lose a base from a long run of one letter, so their majority alone would lack it too. The guide,
    which is a near reference or empty, therefore votes on the gaps, but never on which base stands somewhere.
    """
    codes = np.frombuffer(bytearray(draft), np.uint8)
    # furthest[edits, REACH + diagonal] is the position in a read that so many edits reach on a diagonal.
    furthest = np.empty((int(MOST_EDITS * len(draft)) + 1, 2 * REACH + 1), np.int32)
    of_reads = BaseVotes.none(len(draft))
    _vote(codes, *reads.arrays, copies.astype(float), furthest, of_reads)
    of_guide = BaseVotes.none(len(draft))
    if guide:
        _vote(codes, *Sequences.pack([guide]).arrays, np.array([GUIDE_VOTES]), furthest, of_guide)
    polished = np.empty(2 * len(draft), np.uint8)
    return polished[: _write_majority(codes, of_reads, of_guide, polished)].tobytes()


@filling_kernel
def _vote(
    draft: np.ndarray,
    bases: np.ndarray,
    offsets: np.ndarray,
    copies: np.ndarray,
    furthest: np.ndarray,
    votes: BaseVotes,
) -> None:
    for i in range(len(copies)):
        read = bases[offsets[i] : offsets[i + 1]]
        edits, column = align(read, draft, furthest)
        if edits >= 0:
            add_votes(read, furthest, edits, column, copies[i], votes)


@inner_kernel
def align(read: np.ndarray, draft: np.ndarray, furthest: np.ndarray) -> tuple[int, int]:
    """Fill `furthest` until a diagonal comes to the end of either sequence. Return that row and column, or -1."""
    low = REACH - min(int(MOST_OVERHANG * len(read)), REACH - 2)
    high = REACH + min(int(MOST_OVERHANG * len(draft)), REACH - 2)
    for edits in range(len(furthest)):
        row = furthest[edits]
        best = low
        for column in range(low, high + 1):
            diagonal = column - REACH
            position = step(furthest[edits - 1], column)[0] if edits else max(-diagonal, 0)
            end = min(len(read), len(draft) - diagonal)
            while position < end and read[uint64(position)] == draft[uint64(position + diagonal)]:
                position += 1
            row[column] = position
            if position == end:
                return edits, column
            if aligned_length(row, column) > aligned_length(row, best):
                best = column
        while aligned_length(row, low) < aligned_length(row, best) - LAG:
            low += 1
        while aligned_length(row, high) < aligned_length(row, best) - LAG:
            high -= 1
        row[low - 2] = row[low - 1] = row[high + 1] = row[high + 2] = UNREACHED
        low = max(low - 1, 2)
        high = min(high + 1, 2 * REACH - 2)
    return -1, -1


@inlined_kernel
def aligned_length(row: np.ndarray, column: int) -> int:
    """Return how far a diagonal has come in the sequence in which it has come less far."""
    return row[column] + min(column - REACH, 0)


@inlined_kernel
def step(earlier: np.ndarray, column: int) -> tuple[int, int]:
    """Return the furthest position that one more edit reaches in a column, and the column from which it comes."""
    substitution = earlier[column] + 1
    insertion = earlier[column + 1] + 1
    deletion = signed(earlier[column - 1])
    if substitution >= max(insertion, deletion):
        return substitution, column
    if deletion >= insertion:
        return deletion, column - 1
    return insertion, column + 1


@inner_kernel
def add_votes(
    read: np.ndarray, furthest: np.ndarray, n_edits: int, column: int, copies: float, votes: BaseVotes
) -> None:
    """Trace an alignment back from its end. Of a longer insertion one base votes, and a later round finds the next."""
    last_insertion = -1
    for edits in range(n_edits, -1, -1):
        diagonal = column - REACH
        start, origin = step(furthest[edits - 1], column) if edits else (max(-diagonal, 0), column)
        if edits and origin == column:
            start -= 1  # The substituted base votes as the matching ones do.
        for position in range(start, furthest[edits, column]):
            votes.voters[position + diagonal] += copies
            votes.bases[position + diagonal, read[position]] += copies
        place = start + diagonal
        if origin < column:
            votes.voters[place - 1] += copies
        elif origin > column and place != last_insertion:
            votes.insertions[place, read[start - 1]] += copies
            last_insertion = place
        column = origin


@filling_kernel
def _write_majority(draft: np.ndarray, of_reads: BaseVotes, of_guide: BaseVotes, polished: np.ndarray) -> int:
    """Write the new draft, and return its length. A position that no read reaches stays as it is."""
    length = 0
    for position in range(len(draft)):
        n_reads = of_reads.voters[position]
        if not n_reads:
            polished[length] = draft[position]
            length += 1
            continue
        needed = KEPT_SHARE * (1 + of_guide.voters[position])
        for votes, guide_votes in (of_reads.insertions, of_guide.insertions), (of_reads.bases, of_guide.bases):
            best = signed(draft[position])
            of_all_reads = 0.0
            of_the_guide = 0.0
            for code in range(N_CODES):
                of_all_reads += votes[position, code]
                of_the_guide += guide_votes[position, code]
                if votes[position, code] > votes[position, best]:
                    best = code
            if of_all_reads / n_reads + of_the_guide > needed:
                polished[length] = best
                length += 1
    return length
