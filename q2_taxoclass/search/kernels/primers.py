"""Finding primer sites by the rules of q2-feature-classifier's extract-reads.

An exact match of both primers comes first. Failing that, each primer is aligned locally, and the alignment is extended
without gaps to the primer's ends. A primer is a uint8 array of base codes, written as it appears in the sequence.
"""

import numpy as np
from numpy import int16, uint64

from q2_taxoclass.core.kernels.sequences import copy_sequence, longest
from q2_taxoclass.runtime.jit import inner_kernel, kernel

# The scores of scikit-bio's Smith-Waterman, which the stock action uses. An ambiguous base in the sequence scores 0.
MATCH, MISMATCH, GAP_OPEN, GAP_EXTEND = 2, -3, 5, 2
MARGIN = 16  # columns before the first base, and the longest gap: a longer one costs more than half a primer gains

Site = tuple[int, int, int, int]


@kernel
def exact_sites(sequence: np.ndarray, primer: np.ndarray) -> tuple[int, int]:
    """Return where the first and the last exact match of a primer end, or -1 for both."""
    masks = np.zeros(16, uint64)  # Bit i of a base's mask is set if the primer has that base at i.
    for base in 1, 2, 4, 8:
        for i, code in enumerate(primer):
            masks[base] |= uint64(code & base != 0) << uint64(i)
    first = last = -1
    state, whole = uint64(0), uint64(1) << uint64(len(primer) - 1)
    for position in range(len(sequence)):
        state = (state << uint64(1) | uint64(1)) & masks[sequence[position]]
        if state & whole:
            last = position + 1
            first = last if first < 0 else first
    return first, last


@inner_kernel
def pair_score(code: int, base: int) -> int16:
    unambiguous = (base == 1) | (base == 2) | (base == 4) | (base == 8)
    return int16(unambiguous) * (int16(MATCH) if code & base else int16(MISMATCH))


@kernel
def fill_scores(sequence: np.ndarray, primer: np.ndarray, scores: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Set scores[i + 1, MARGIN + j] to the best local alignment that ends at primer[i] and sequence[j].

    Returns the best of each row. Each loop does one simple thing to a whole row, so that the compiler vectorises it.
    `gaps` is int16[3, width of scores], to work in.
    """
    n = len(sequence)
    skipping_primer = gaps[0, MARGIN:]
    skipping_primer[:n] = 0
    tops = np.zeros(len(primer), int16)
    for i in range(len(primer)):
        code, diagonal, above, row = primer[i], scores[i, MARGIN - 1 :], scores[i, MARGIN:], scores[i + 1, MARGIN:]
        for j in range(n):
            gap = max(int16(above[j] - int16(GAP_OPEN)), int16(skipping_primer[j] - int16(GAP_EXTEND)))
            skipping_primer[j] = gap
            row[j] = max(int16(diagonal[j] + pair_score(code, sequence[j])), gap, int16(0))
        # The best gap in the primer that ends at each base, from the best of the last 1, 2, 4, 8 and 16 bases.
        source, reach, side = scores[i + 1], 1, 1
        while reach < MARGIN:
            near, far, target = source[MARGIN:], source[MARGIN - reach :], gaps[side, MARGIN:]
            cost = int16(GAP_EXTEND * reach)
            for j in range(n):
                target[j] = max(near[j], int16(far[j] - cost))
            source, reach, side = gaps[side], 2 * reach, 3 - side
        before, top = source[MARGIN - 1 :], int16(0)
        for j in range(n):
            row[j] = max(row[j], int16(before[j] - int16(GAP_OPEN)))
        for j in range(n):
            top = max(top, row[j])
        tops[i] = top
    return tops


@kernel
def best_site(sequence: np.ndarray, primer: np.ndarray, scores: np.ndarray, gaps: np.ndarray) -> Site:
    """Return the start and end of a primer's best site, which may overhang, and its matches and columns.

    The stock action aligns each spelling of a degenerate primer in alphabetical order, and keeps the first best site.
    """
    first, last = exact_sites(sequence, primer)
    if 0 <= first == last:
        return first - len(primer), first, len(primer), len(primer)
    tops = fill_scores(sequence, primer, scores, gaps)
    best, site, site_j = tops.max(), (0, 0, 0, len(primer)), -1
    spelling, site_spelling = np.empty_like(primer), np.empty_like(primer)
    for i in range(len(primer)):
        j = next_equal(scores[i + 1, MARGIN:], 0, len(sequence), best) if tops[i] == best > 0 else len(sequence)
        while j < len(sequence):
            traced, k = trace_site(sequence, primer, scores, i, j, spelling), 0
            while k < len(primer) and spelling[k] == site_spelling[k]:
                k += 1
            if site_j < 0 or (spelling[k] < site_spelling[k] if k < len(primer) else j < site_j):
                site, site_j, spelling, site_spelling = traced, j, site_spelling, spelling
            j = next_equal(scores[i + 1, MARGIN:], j + 1, len(sequence), best)
    return site


@inner_kernel
def next_equal(values: np.ndarray, start: int, end: int, value: int) -> int:
    while start < end and values[start] != value:
        start += 1
    return start


@inner_kernel
def trace_site(
    sequence: np.ndarray, primer: np.ndarray, scores: np.ndarray, i: int, j: int, spelling: np.ndarray
) -> Site:
    """Like `best_site`, for the alignment that ends at i and j. `spelling` becomes the first that aligns so."""
    for k, code in enumerate(primer):
        spelling[k] = code & -np.int64(code)  # its lowest bit
    end, matches, columns = j + len(primer) - i, 0, len(primer)
    for k in range(1, min(len(primer) - i, len(sequence) - j)):
        matches += pair_score(primer[i + k], sequence[j + k]) > 0
    while scores[i + 1, MARGIN + j] > 0:
        score = scores[i + 1, MARGIN + j]
        if score == scores[i, MARGIN + j - 1] + pair_score(primer[i], sequence[j]):
            if pair_score(primer[i], sequence[j]) > 0:
                matches, spelling[i] = matches + 1, sequence[j]
            i, j = i - 1, j - 1
            continue
        for length in range(1, len(primer) + MARGIN):
            score_before = score + GAP_OPEN + GAP_EXTEND * (length - 1)
            if length <= j and scores[i + 1, MARGIN + j - length] == score_before:
                j, columns = j - length, columns + length
                break
            if length <= i and scores[i + 1 - length, MARGIN + j] == score_before:
                i -= length
                break
    for k in range(min(i, j) + 1):
        matches += pair_score(primer[i - k], sequence[j - k]) > 0
    return j - i, end, matches, columns


@kernel
def find_amplicons(
    bases: np.ndarray,
    offsets: np.ndarray,
    forward: np.ndarray,
    reverse: np.ndarray,
    strands: np.ndarray,
    identity: float,
    identity_of_each: float,
) -> np.ndarray:
    """Return a row for each sequence: the start and end of its amplicon without primers, or 0 and 0, and its strand.

    `strands` lists those to try, 0 for the sequence as it lies and 1 for its reverse complement, to which the start
    and end then refer. Both sites together must reach `identity`, and each must reach `identity_of_each`.
    """
    found = np.zeros((len(offsets) - 1, 3), np.int64)
    width = longest(offsets)
    scores = np.zeros((max(len(forward), len(reverse)) + 1, MARGIN + width), int16)
    gaps, other_strand = np.zeros((3, MARGIN + width), int16), np.empty(width, np.uint8)
    for index in range(len(found)):
        given = bases[offsets[index] : offsets[index + 1]]
        for attempt in range(2 * len(strands)):
            strand, exactly = strands[attempt % len(strands)], attempt < len(strands)
            sequence = other_strand[: len(given)] if strand else given
            if strand and exactly:
                copy_sequence(given, True, sequence)
            if exactly:
                start = exact_sites(sequence, forward)[0]
                end = exact_sites(sequence, reverse)[1] - len(reverse) if start >= 0 else start
            else:
                _, start, f_matches, f_columns = best_site(sequence, forward, scores, gaps)
                end, _, r_matches, r_columns = best_site(sequence, reverse, scores, gaps)
                together = (f_matches + r_matches) / (f_columns + r_columns)
                if together < identity or min(f_matches / f_columns, r_matches / r_columns) < identity_of_each:
                    continue
            if start < end:
                found[index] = start, end, strand
                break
    return found


@kernel
def site_identities(bases: np.ndarray, offsets: np.ndarray, primer: np.ndarray) -> np.ndarray:
    """Return the identity of the primer's best site in each sequence."""
    identities, width = np.empty(len(offsets) - 1), MARGIN + longest(offsets)
    scores, gaps = np.zeros((len(primer) + 1, width), int16), np.zeros((3, width), int16)
    for index in range(len(identities)):
        _, _, matches, columns = best_site(bases[offsets[index] : offsets[index + 1]], primer, scores, gaps)
        identities[index] = matches / columns
    return identities
