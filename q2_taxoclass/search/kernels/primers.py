"""Finding primer sites by the rules of q2-feature-classifier's extract-reads.

An exact match of both primers comes first. Failing that, each primer is aligned locally, and the alignment is extended
without gaps to the primer's ends. A primer is a uint8 array of base codes, written as it appears in the sequence.
"""

from typing import NamedTuple

import numpy as np
from numpy import int16, uint64

from q2_taxoclass.core.kernels.sequences import copy_sequence, longest
from q2_taxoclass.runtime.jit import inner_kernel, kernel, signed

# The scores of scikit-bio's Smith-Waterman, which the stock action uses. An ambiguous base in the sequence scores 0.
MATCH = 2
MISMATCH = -3
GAP_OPEN = 5
GAP_EXTEND = 2
MARGIN = 16  # columns before the first base, and the longest gap: a longer one costs more than half a primer gains


class Site(NamedTuple):
    """Where a primer aligns to a sequence. It may hang over an end."""

    start: int
    end: int
    n_matches: int
    n_columns: int  # of the alignment


@kernel
def exact_sites(sequence: np.ndarray, primer: np.ndarray) -> tuple[int, int]:
    """Return where the first and the last exact match of a primer end, or -1 for both. This is the Shift-And method."""
    masks = np.zeros(16, uint64)  # Bit i of a base's mask is set if the primer has that base at i.
    for base in 1, 2, 4, 8:
        for i, code in enumerate(primer):
            if code & base:
                masks[base] |= uint64(1) << uint64(i)
    first = last = -1
    matched = uint64(0)  # Bit i is set if primer[: i + 1] ends here.
    whole_primer = uint64(1) << uint64(len(primer) - 1)
    for position in range(len(sequence)):
        matched = ((matched << uint64(1)) | uint64(1)) & masks[sequence[position]]
        if matched & whole_primer:
            last = position + 1
            if first < 0:
                first = last
    return first, last


@inner_kernel
def pair_score(code: int, base: int) -> int16:
    is_unambiguous = (base == 1) | (base == 2) | (base == 4) | (base == 8)
    score = int16(MATCH) if code & base else int16(MISMATCH)
    return score if is_unambiguous else int16(0)


@kernel
def fill_scores(sequence: np.ndarray, primer: np.ndarray, scores: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Set scores[i + 1, MARGIN + j] to the best local alignment that ends at primer[i] and sequence[j].

    Returns the best of each row. Each loop does one simple thing to a whole row, so that the compiler vectorises it.
    `gaps` is int16[3, width of scores], to work in.
    """
    n_bases = len(sequence)
    skipping_primer = gaps[0, MARGIN:]
    skipping_primer[:n_bases] = 0
    best_of_rows = np.zeros(len(primer), int16)
    for i in range(len(primer)):
        code = primer[i]
        diagonal = scores[i, MARGIN - 1 :]
        above = scores[i, MARGIN:]
        row = scores[i + 1, MARGIN:]
        for j in range(n_bases):
            gap = max(int16(above[j] - int16(GAP_OPEN)), int16(skipping_primer[j] - int16(GAP_EXTEND)))
            skipping_primer[j] = gap
            row[j] = max(int16(diagonal[j] + pair_score(code, sequence[j])), gap, int16(0))
        allow_skipping_bases(scores[i + 1], n_bases, gaps)
        best = int16(0)
        for j in range(n_bases):
            best = max(best, row[j])
        best_of_rows[i] = best
    return best_of_rows


@inner_kernel
def allow_skipping_bases(padded_row: np.ndarray, n_bases: int, gaps: np.ndarray) -> None:
    """Raise a row's scores wherever a gap in the primer does better. The last two rows of `gaps` are used in turn."""
    # Each pass doubles the bases from which the best gap may start: the last 2, 4, 8 and then 16.
    source = padded_row
    target_row = 1
    reach = 1
    while reach < MARGIN:
        near = source[MARGIN:]
        far = source[MARGIN - reach :]
        target = gaps[target_row, MARGIN:]
        cost = int16(GAP_EXTEND * reach)
        for j in range(n_bases):
            target[j] = max(near[j], int16(far[j] - cost))
        source = gaps[target_row]
        target_row = 2 if target_row == 1 else 1
        reach *= 2
    row = padded_row[MARGIN:]
    before = source[MARGIN - 1 :]
    for j in range(n_bases):
        row[j] = max(row[j], int16(before[j] - int16(GAP_OPEN)))


@kernel
def best_site(sequence: np.ndarray, primer: np.ndarray, scores: np.ndarray, gaps: np.ndarray) -> Site:
    """The stock action aligns each spelling of a degenerate primer in alphabetical order, and keeps the first best."""
    first, last = exact_sites(sequence, primer)
    if 0 <= first == last:
        return Site(first - len(primer), first, len(primer), len(primer))
    best_of_rows = fill_scores(sequence, primer, scores, gaps)
    best_score = best_of_rows.max()
    site = Site(signed(0), signed(0), signed(0), len(primer))
    site_column = -1
    site_spelling = np.empty_like(primer)
    spelling = np.empty_like(primer)
    for i in range(len(primer)):
        if not best_of_rows[i] == best_score > 0:
            continue
        row = scores[i + 1, MARGIN : MARGIN + len(sequence)]
        j = next_equal(row, signed(0), best_score)
        while j < len(sequence):
            traced = trace_site(sequence, primer, scores, i, j, spelling)
            order = compare_spellings(spelling, site_spelling)
            if site_column < 0 or order < 0 or (order == 0 and j < site_column):
                site = traced
                site_column = j
                spelling, site_spelling = site_spelling, spelling
            j = next_equal(row, j + 1, best_score)
    return site


@inner_kernel
def next_equal(values: np.ndarray, position: int, value: int) -> int:
    while position < len(values) and values[position] != value:
        position += 1
    return position


@inner_kernel
def compare_spellings(one: np.ndarray, other: np.ndarray) -> int:
    """Return a negative number if the first comes first in the alphabet, and 0 if they are the same."""
    for i in range(len(one)):
        if one[i] != other[i]:
            return signed(one[i]) - signed(other[i])
    return 0


@inner_kernel
def trace_site(
    sequence: np.ndarray, primer: np.ndarray, scores: np.ndarray, i: int, j: int, spelling: np.ndarray
) -> Site:
    """Return the site whose alignment ends at primer[i] and sequence[j]. `spelling` becomes the first to align so."""
    for k, code in enumerate(primer):
        spelling[k] = code & -signed(code)  # its lowest bit
    end = j + len(primer) - i
    n_matches = 0
    n_columns = len(primer)
    for k in range(1, min(len(primer) - i, len(sequence) - j)):  # from the alignment's end to the primer's
        n_matches += int(pair_score(primer[i + k], sequence[j + k]) > 0)

    while scores[i + 1, MARGIN + j] > 0:
        score = scores[i + 1, MARGIN + j]
        gain = pair_score(primer[i], sequence[j])
        if score == scores[i, MARGIN + j - 1] + gain:
            if gain > 0:
                n_matches += 1
                spelling[i] = sequence[j]
            i -= 1
            j -= 1
            continue
        for length in range(1, len(primer) + MARGIN):
            score_before_gap = score + GAP_OPEN + GAP_EXTEND * (length - 1)
            if length <= j and scores[i + 1, MARGIN + j - length] == score_before_gap:
                j -= length
                n_columns += length
                break
            if length <= i and scores[i + 1 - length, MARGIN + j] == score_before_gap:
                i -= length
                break

    for k in range(min(i, j) + 1):  # from the alignment's start to the primer's
        n_matches += int(pair_score(primer[i - k], sequence[j - k]) > 0)
    return Site(j - i, end, n_matches, n_columns)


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
    gaps = np.zeros((3, MARGIN + width), int16)
    other_strand = np.empty(width, np.uint8)
    for index in range(len(found)):
        given = bases[offsets[index] : offsets[index + 1]]
        for attempt in range(2 * len(strands)):  # Every strand is tried for exact sites before any is aligned.
            strand = strands[attempt % len(strands)]
            sequence = other_strand[: len(given)] if strand else given
            if attempt < len(strands):
                if strand:
                    copy_sequence(given, True, sequence)
                start, _ = exact_sites(sequence, forward)
                if start < 0:
                    continue
                _, last_end = exact_sites(sequence, reverse)
                end = last_end - len(reverse)
            else:
                f_site = best_site(sequence, forward, scores, gaps)
                r_site = best_site(sequence, reverse, scores, gaps)
                together = (f_site.n_matches + r_site.n_matches) / (f_site.n_columns + r_site.n_columns)
                least = min(f_site.n_matches / f_site.n_columns, r_site.n_matches / r_site.n_columns)
                if together < identity or least < identity_of_each:
                    continue
                start = f_site.end
                end = r_site.start
            if start < end:
                found[index] = start, end, strand
                break
    return found


@kernel
def site_identities(bases: np.ndarray, offsets: np.ndarray, primer: np.ndarray) -> np.ndarray:
    """Return the identity of the primer's best site in each sequence."""
    identities = np.empty(len(offsets) - 1)
    width = MARGIN + longest(offsets)
    scores = np.zeros((len(primer) + 1, width), int16)
    gaps = np.zeros((3, width), int16)
    for index in range(len(identities)):
        site = best_site(bases[offsets[index] : offsets[index + 1]], primer, scores, gaps)
        identities[index] = site.n_matches / site.n_columns
    return identities
