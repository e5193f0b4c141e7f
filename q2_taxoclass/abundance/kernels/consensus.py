"""Majority votes over alignments to a draft.

votes[p, 0] counts each base code that is inserted before position p, and votes[p, 1] each code at p, or its deletion.
"""

import numpy as np

from q2_taxoclass.runtime.jit import filling_kernel

DELETED = 16
KEPT = 0.4  # of the reads must have a base. Long reads lose bases more often than they gain them.
ZERO, NINE, INSERTION, DELETION = b"09ID"


@filling_kernel
def add_votes(
    bases: np.ndarray,
    offsets: np.ndarray,
    paths: np.ndarray,
    path_offsets: np.ndarray,
    copies: np.ndarray,
    votes: np.ndarray,
) -> None:
    """`paths` are CIGAR strings. Of a longer insertion only the first base votes, and a later round finds the next."""
    for read in range(len(offsets) - 1):
        at, position, length = offsets[read], 0, 0
        for letter in paths[path_offsets[read] : path_offsets[read + 1]]:
            if ZERO <= letter <= NINE:
                length = 10 * length + letter - ZERO
                continue
            if letter == INSERTION:
                votes[position, 0, bases[at]] += copies[read]
                at += length
            else:
                for _ in range(length):
                    votes[position, 1, DELETED if letter == DELETION else bases[at]] += copies[read]
                    at, position = at + (letter != DELETION), position + 1
            length = 0


@filling_kernel
def write_majority(votes: np.ndarray, n_reads: float, bases: np.ndarray) -> int:
    """Write the new draft, and return its length."""
    length = 0
    for position in range(len(votes)):
        for side in range(2):
            best, present = 0, 0.0
            for code in range(DELETED):
                best = code if votes[position, side, code] > votes[position, side, best] else best
                present += votes[position, side, code]
            if present > KEPT * n_reads:
                bases[length], length = best, length + 1
    return length
