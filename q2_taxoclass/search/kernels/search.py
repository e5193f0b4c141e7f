"""The search of a batch of reads: seeds propose references, and alignment measures them."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.kernels.jit import inner_kernel, kernel
from q2_taxoclass.core.kernels.sequences import grown, longest
from q2_taxoclass.search.hits import HIT, Hits
from q2_taxoclass.search.kernels.alignment import align, cut_blocks, new_workspace
from q2_taxoclass.search.kernels.seeds import VOTE, Seeds, take_best, vote

MAX_TIED = 1024  # references
# A hit is near if its edits per base are at most NEAR_FACTOR times the best hit's, plus NEAR_MARGIN. The margin keeps
# the references that run on into a read's adapter among the near ones.
NEAR_FACTOR, NEAR_MARGIN = 1.5, 0.02
COVERING = 0.8  # the share of the near hits that must reach each end of the common stretch
SLACK = 3  # bases by which gaps near its ends leave a hit's coordinates uncertain


class Effort(NamedTuple):
    n_hits: int  # references to align to each read
    n_end_hits: int  # further ones, for its first and for its last third, in case it is a chimera
    budget: float  # entries of the index to read, for each base of a read
    usual_length: int  # of a reference. If it is not 0, all hits are measured on the stretch that they have in common.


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
    tally, touched = np.zeros(n_references, np.uint32), np.empty(n_references + 1, np.uint32)
    chosen = np.empty(max(effort.n_hits, MAX_TIED) + 2 * effort.n_end_hits, np.int64)
    blocks, workspace = np.empty((longest(read_offsets), 2), np.int64), new_workspace()
    ends, block_ends = np.zeros(n_reads + 1, np.int64), np.zeros(n_reads + 1, np.int64)
    stretches, block_counts = np.zeros((n_reads, 2), np.int32), np.zeros(n_reads, np.int32)
    table, block_edits = np.empty(n_reads * effort.n_hits, HIT), np.empty(0, np.uint8)
    for i in range(n_reads):
        read = bases[read_offsets[i] : read_offsets[i + 1]]
        n_touched = vote(read, seeds, int(effort.budget * max(len(read), 250)), tally, touched)
        if len(groups):
            n_touched = hide(touched[:n_touched], groups, hidden[i], tally)
        n_hits = take_best(tally, touched[:n_touched], effort.n_hits, MAX_TIED, chosen)
        ends[i + 1] = ends[i] + n_hits
        table = grown(table, ends[i + 1])
        hits = table[ends[i] : ends[i + 1]]
        for j in range(n_hits):
            hits[j].reference, hits[j].votes = chosen[j] >> 32, (chosen[j] & 0xFFFFFFFF) // VOTE
            hits[j].diagonal = chosen[j] % VOTE - VOTE // 2

        start, end = np.int64(0), len(read)
        for last_pass in (effort.usual_length == 0, True):
            n_blocks = cut_blocks(read, start, end, blocks)
            block_ends[i + 1] = block_ends[i] + n_hits * n_blocks
            block_edits = grown(block_edits, block_ends[i + 1])
            edits = block_edits[block_ends[i] : block_ends[i + 1]].reshape(n_hits, n_blocks)
            align(read, blocks[:n_blocks], planes, offsets, hits, edits, workspace)
            if last_pass or not n_hits:
                break
            start, end = common_stretch(hits, len(read), effort.usual_length)
            if end - start == len(read):
                break
        stretches[i, 0], stretches[i, 1], block_counts[i] = start, end, n_blocks
    return Hits(ends, table[: ends[-1]], stretches, block_counts, block_ends, block_edits[: block_ends[-1]])


@inner_kernel
def hide(touched: np.ndarray, groups: np.ndarray, hidden: int, tally: np.ndarray) -> int:
    n_kept = 0
    for reference in touched:
        if groups[reference] == hidden:
            tally[reference] = 0
        else:
            touched[n_kept] = reference
            n_kept += 1
    return n_kept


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
    rates, least = np.empty(len(hits)), np.inf
    for i, hit in enumerate(hits):
        span = min(hit.read_end - hit.read_start, usual_length)
        # The 1 is what a shorter hit is expected to miss. A hit on under half as much as others is a fragment.
        rates[i] = (hit.distance + 1) / span if 2 * span > min(widest, usual_length) else np.inf
        least = min(least, rates[i])
    starts, ends = np.zeros(read_length + 1, np.int32), np.zeros(read_length + 1, np.int32)
    n_near = 0
    for i, hit in enumerate(hits):
        if rates[i] <= NEAR_FACTOR * least + NEAR_MARGIN:
            starts[hit.read_start] += 1
            ends[read_length - hit.read_end] += 1
            n_near += 1
    before, after = quantile(starts, COVERING * n_near), quantile(ends, COVERING * n_near)
    if 2 * (read_length - before - after) <= min(widest, usual_length):  # The near hits lie on different parts.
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
