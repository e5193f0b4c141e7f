"""The search of a batch of reads: seeds propose references, and alignment measures them."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.kernels.jit import inner_kernel, kernel
from q2_taxoclass.core.kernels.sequences import grown, longest
from q2_taxoclass.search.hits import HIT, MAX_HITS, Hits
from q2_taxoclass.search.kernels.alignment import align, cut_blocks, has_break, new_workspace
from q2_taxoclass.search.kernels.seeds import Seeds, find_diagonals, new_ballot, take_best, vote

# A hit is near if its edits per base are at most NEAR_FACTOR times the best hit's, plus NEAR_MARGIN. The margin keeps
# the references that run on into a read's adapter among the near ones.
NEAR_FACTOR, NEAR_MARGIN = 1.5, 0.02
MISSING_COST = 0.15  # edits for each base that a hit lacks, so that a fragment does not decide the stretch for all
COVERING = 0.8  # the share of the near hits that must reach each end of the common stretch
SLACK = 3  # bases by which gaps near its ends leave a hit's coordinates uncertain
# An end of a read gets hits of its own if its edits exceed what the rest of the read leads one to expect: by MIN_EXCESS
# and by MIN_DEVIATIONS standard deviations more than the greatest that chance gives among so many blocks.
MIN_EXCESS, MIN_DEVIATIONS = 6, 0.4
N_END_HITS = 12
SHORT_READ = 250  # bases. A shorter read gets the same budget.
LONG_READ = 1000  # So does a longer one, and half the hits, because its many seeds rank the references well.


class Effort(NamedTuple):
    n_hits: int  # references to align to each read
    budget: float  # entries of the index to read, for each base of a read
    compare: bool  # as in Index.search
    usual_length: int  # of a reference


@kernel
def search(
    bases: np.ndarray,
    read_offsets: np.ndarray,
    seeds: Seeds,
    planes: np.ndarray,
    offsets: np.ndarray,
    effort: Effort,
    groups: np.ndarray,
    hidden: np.ndarray,
) -> Hits:
    """Search each read i, passing over the references r with groups[r] == hidden[i], unless `groups` is empty."""
    n_reads, n_references = len(read_offsets) - 1, len(offsets) - 1
    ballot, blocks, workspace = (
        new_ballot(n_references, longest(read_offsets)),
        np.empty((longest(read_offsets), 2), np.int64),
        new_workspace(),
    )
    ends, block_ends = np.zeros(n_reads + 1, np.int64), np.zeros(n_reads + 1, np.int64)
    stretches, block_counts = np.zeros((n_reads, 2), np.int32), np.zeros(n_reads, np.int32)
    table, block_edits = np.empty(n_reads * (effort.n_hits + N_END_HITS) + MAX_HITS, HIT), np.empty(0, np.uint8)
    is_pair, gaps = np.zeros(n_reads, np.bool_), np.zeros(n_reads, np.int32)
    for i in range(n_reads):
        read = bases[read_offsets[i] : read_offsets[i + 1]]
        start, end, n_hits, n_blocks = np.int64(0), len(read), np.int64(0), np.int64(0)
        first, last = start, end  # the bases whose seeds vote
        for n_wanted in (effort.n_hits + 1) // 2 if len(read) > LONG_READ else effort.n_hits, np.int64(N_END_HITS):
            n_seeds = vote(
                read[first:last], seeds, int(effort.budget * min(max(int(last - first), SHORT_READ), LONG_READ)), ballot
            )
            for reference in range(len(groups)):
                ballot.tally[reference] *= groups[reference] != hidden[i]
            table, n_aligned = grown(table, ends[i] + n_hits + MAX_HITS), n_hits
            for hit in table[ends[i] : ends[i] + n_aligned]:
                ballot.tally[hit.reference] = 0
            found = table[ends[i] + n_aligned :]
            n_hits += take_best(ballot, n_wanted, 0 if n_aligned else MAX_HITS, found)
            find_diagonals(seeds, ballot, n_seeds, found[: n_hits - n_aligned])
            for hit in found[: n_hits - n_aligned]:
                hit.diagonal, hit.votes = hit.diagonal - first, 0 if n_aligned else hit.votes
            hits = table[ends[i] : ends[i] + n_hits]
            for may_narrow in effort.compare and not n_aligned, False:
                n_blocks = cut_blocks(read, start, end, blocks)
                block_edits = grown(block_edits, block_ends[i] + n_hits * n_blocks)
                edits = block_edits[block_ends[i] : block_ends[i] + n_hits * n_blocks].reshape(n_hits, n_blocks)
                n_gaps = align(read, blocks[:n_blocks], planes, offsets, hits[n_aligned:], edits[n_aligned:], workspace)
                gaps[i] = gaps[i] if n_aligned else n_gaps
                if not (may_narrow and n_hits):
                    break
                start, end = common_stretch(hits, len(read), effort.usual_length)
                if end - start == len(read):
                    break
            if not (effort.compare and n_hits):
                break
            first, last = poorly_matched_end(hits, edits, blocks)
            if first == last:
                break
        ends[i + 1], block_ends[i + 1] = ends[i] + n_hits, block_ends[i] + n_hits * n_blocks
        stretches[i, 0], stretches[i, 1], block_counts[i] = start, end, n_blocks
        is_pair[i] = has_break(blocks[:n_blocks])
    return Hits(
        ends, table[: ends[-1]], stretches, is_pair, gaps, block_counts, block_ends, block_edits[: block_ends[-1]]
    )


@inner_kernel
def poorly_matched_end(hits: np.ndarray, edits: np.ndarray, blocks: np.ndarray) -> tuple[int, int]:
    """Return the first and last base of an end of the read that its best hit matches far worse than the rest, or 0s."""
    best, n_blocks = 0, edits.shape[1]
    for i, hit in enumerate(hits):
        best = i if hit.score > hits[best].score else best
    found, most, before = (0, 0), MIN_DEVIATIONS + np.sqrt(2 * np.log(n_blocks)), 0
    for n_before in range(1, n_blocks):
        before += edits[best, n_before - 1]
        share = n_before / n_blocks
        surplus = before - share * hits[best].distance
        deviations = abs(surplus) / np.sqrt(share * (1 - share) * (hits[best].distance + 1))
        if deviations > most and abs(surplus) >= MIN_EXCESS * (1 - share if surplus > 0 else share):
            found = (
                (blocks[0, 0], blocks[n_before, 0]) if surplus > 0 else (blocks[n_before, 0], blocks[n_blocks - 1, 1])
            )
            most = deviations
    return found


@kernel
def common_stretch(hits: np.ndarray, read_length: int, usual_length: int) -> tuple[int, int]:
    """Return the start and end of the part of a read that most of its near hits cover.

    Bases beyond the usual length do not lower a hit's edits per base, since they are most often conserved flanks.
    """
    widest, narrowest = 0, read_length
    for hit in hits:
        widest, narrowest = max(widest, hit.read_end - hit.read_start), min(narrowest, hit.read_end - hit.read_start)
    if narrowest >= read_length - SLACK:
        return 0, read_length
    rates, least, expected = np.empty(len(hits)), np.inf, min(widest, usual_length)
    for i, hit in enumerate(hits):
        span = min(hit.read_end - hit.read_start, usual_length)
        rates[i] = (hit.distance + MISSING_COST * (expected - span)) / expected if 2 * span > expected else np.inf
        least = min(least, rates[i])
    starts, ends = np.zeros(read_length + 1, np.int32), np.zeros(read_length + 1, np.int32)
    n_near = 0
    for i, hit in enumerate(hits):
        if rates[i] <= NEAR_FACTOR * least + NEAR_MARGIN:
            starts[hit.read_start] += 1
            ends[read_length - hit.read_end] += 1
            n_near += 1
    before, after = quantile(starts, COVERING * n_near), quantile(ends, COVERING * n_near)
    if 2 * (read_length - before - after) <= expected:  # The near hits lie on different parts.
        return 0, read_length
    return before * (before > SLACK), read_length - after * (after > SLACK)


@inner_kernel
def quantile(counts: np.ndarray, total: float) -> int:
    """Return the first position at which the counts add up to `total`."""
    for i, count in enumerate(counts):
        total -= count
        if total <= 1e-9:
            return i
    return len(counts) - 1
