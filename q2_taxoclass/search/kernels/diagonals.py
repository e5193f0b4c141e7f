"""Finding where a read lies on each of its hits, so that the alignment can start there."""

from typing import NamedTuple

import numpy as np
from numpy import uint16, uint32, uint64

from q2_taxoclass.runtime.jit import inlined_kernel, inner_kernel, signed
from q2_taxoclass.search.constants import SearchConstants
from q2_taxoclass.search.hits import BLOCK, MAX_HITS
from q2_taxoclass.search.kernels.planes import NO_BITS, References, as_window, count_matches, prefetch_window, window
from q2_taxoclass.search.kernels.seeds import Seeds
from q2_taxoclass.search.kernels.voting import ReadSeeds, prefetch_coming

ENTRIES_PER_BISECTION = 5  # Looking a reference up costs about as much as reading so many entries.


class Unplaced(NamedTuple):
    """Room for the hits of one read that have no diagonal yet."""

    references: np.ndarray  # uint32
    hit_numbers: np.ndarray  # uint16: for each reference of the index, its hit's number from 1 if it is listed, or 0
    leads: np.ndarray  # int64: for each hit, the seeds that are on its diagonal so far, less those that are not
    found: np.ndarray  # int64: the entries of one seed that are of listed references

    @classmethod
    def for_references(cls, n_references: int) -> "Unplaced":
        return cls(
            references=np.empty(MAX_HITS, uint32),
            hit_numbers=np.zeros(n_references, uint16),
            leads=np.empty(MAX_HITS, np.int64),
            found=np.empty(ENTRIES_PER_BISECTION * MAX_HITS, np.int64),
        )


@inlined_kernel
def list_unplaced(hits: np.ndarray, number: int, unplaced: Unplaced, n_unplaced: int) -> int:
    """Add a hit to the list, and return the list's new length."""
    hit = hits[number]
    hit.diagonal = 0
    unplaced.references[n_unplaced] = hit.reference
    unplaced.hit_numbers[hit.reference] = number + 1
    unplaced.leads[number] = 0
    return n_unplaced + 1


@inner_kernel
def share_diagonal(
    read: np.ndarray, references: References, sure_matches: float, hits: np.ndarray, unplaced: Unplaced
) -> int:
    """Give the first hit's diagonal to the others whose start matches there. List the rest, and return their number.

    Most match if the references are cut to one amplicon, and this costs a tenth of finding a diagonal by seeds.
    """
    diagonal = signed(hits[0].diagonal)
    read_start = min(max(-diagonal, 0), len(read))
    first_block = as_window(read[read_start : read_start + BLOCK])
    for i in range(1, len(hits)):
        prefetch_window(references.planes, references.offsets[hits[i].reference] + read_start + diagonal)
    n_unplaced = 0
    for i in range(1, len(hits)):
        hit = hits[i]
        start = references.offsets[hit.reference]
        length = references.offsets[hit.reference + 1] - start
        opposite = window(references.planes, start, length, read_start + diagonal, NO_BITS)
        if count_matches(first_block, opposite) >= sure_matches:
            hit.diagonal = diagonal
        else:
            n_unplaced = list_unplaced(hits, i, unplaced, signed(n_unplaced))
    return n_unplaced


@inner_kernel
def place_by_seeds(
    seeds: Seeds,
    voters: ReadSeeds,
    n_voters: int,
    constants: SearchConstants,
    hits: np.ndarray,
    unplaced: Unplaced,
    n_unplaced: int,
) -> None:
    """Give each listed hit the first diagonal whose seeds lead by `min_lead`, or else the last one to lead.

    This is Boyer and Moore's majority vote, over the read's seeds from its start on.
    """
    hit_numbers = unplaced.hit_numbers
    same_diagonal = int(constants.same_diagonal)
    min_lead = int(constants.min_lead)
    for i in range(n_voters):
        if not n_unplaced:
            break
        prefetch_coming(seeds.positions, voters, i, n_voters)
        first = voters.firsts[i]
        entries = seeds.references[first : first + voters.sizes[i]]
        is_any_placed = False
        for j in range(find_entries(entries, unplaced, n_unplaced)):
            entry = unplaced.found[j]
            reference = entries[uint64(entry)]
            # A reference that has the seed several times has as many entries in a row.
            while entry < len(entries) and entries[uint64(entry)] == reference and hit_numbers[reference]:
                number = uint64(hit_numbers[reference] - 1)
                hit = hits[number]
                diagonal = seeds.positions[uint64(first + entry)] - voters.positions[i]
                if unplaced.leads[number] == 0:
                    hit.diagonal = diagonal
                unplaced.leads[number] += 1 if abs(diagonal - hit.diagonal) <= same_diagonal else -1
                if unplaced.leads[number] >= min_lead:
                    hit_numbers[reference] = 0
                    is_any_placed = True
                entry += 1
        if is_any_placed:
            n_unplaced = drop_placed(unplaced, n_unplaced)
    for i in range(n_unplaced):
        hit_numbers[unplaced.references[i]] = 0


@inlined_kernel
def drop_placed(unplaced: Unplaced, n_listed: int) -> int:
    """Shorten the list to the references that still have a hit number, and return its length."""
    n_kept = uint64(0)
    for i in range(n_listed):
        reference = unplaced.references[i]
        unplaced.references[n_kept] = reference
        n_kept += uint64(unplaced.hit_numbers[reference] > 0)
    return signed(n_kept)


@inlined_kernel
def find_entries(entries: np.ndarray, unplaced: Unplaced, n_unplaced: int) -> int:
    """Write to `found` where a seed's entries first have each listed reference, and return how many they have."""
    found = unplaced.found
    n_found = uint64(0)
    if len(entries) < ENTRIES_PER_BISECTION * n_unplaced:
        previous = uint32(len(unplaced.hit_numbers))  # no reference
        for entry in range(len(entries)):
            reference = entries[entry]
            found[n_found] = entry
            n_found += uint64((unplaced.hit_numbers[reference] > 0) & (reference != previous))
            previous = reference
        return signed(n_found)

    # Many entries are bisected, for all the references in step, so that the cache misses overlap.
    wanted = unplaced.references
    for j in range(n_unplaced):
        found[j] = 0
    size = len(entries)
    while size > 1:
        half = size // 2
        for j in range(n_unplaced):
            last_of_half = signed(entries[uint64(found[j] + half - 1)])
            found[j] += half & ((last_of_half - wanted[j]) >> 63)  # the half, if that is before it, without a branch
        size -= half
    for j in range(n_unplaced):
        entry = found[j]
        found[n_found] = entry
        n_found += uint64(entries[uint64(entry)] == wanted[j])
    return signed(n_found)
