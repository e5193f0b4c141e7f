"""What the first hits of a read show: which part of it they all cover, and whether they match an end of it poorly."""

import numpy as np

from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel
from q2_taxoclass.search.hits import SLACK, Hits, SearchConstants
from q2_taxoclass.search.kernels.alignment import cut_blocks


@filling_kernel
def narrow_stretches(
    offsets: np.ndarray,
    table: np.ndarray,
    stretches: np.ndarray,
    median_length: int,
    constants: SearchConstants,
    rates: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Cut each whole read's stretch to the part that most of its near hits cover.

    Bases beyond the references' median length do not lower a hit's edits per base, since they are most often conserved
    flanks. `rates` has room for the hits of a read, and each of the two rows of `counts` for its bases.
    """
    for read in range(len(stretches)):
        hits, length = table[offsets[read] : offsets[read + 1]], np.int64(stretches[read, 1])
        widest, narrowest = 0, length
        for hit in hits:
            widest, narrowest = (
                max(widest, hit.read_end - hit.read_start),
                min(narrowest, hit.read_end - hit.read_start),
            )
        if narrowest >= length - SLACK:
            continue
        least, expected, n_near = np.inf, min(widest, median_length), 0
        for i, hit in enumerate(hits):
            span = min(hit.read_end - hit.read_start, median_length)
            rates[i] = (
                (hit.distance + constants.missing_cost * (expected - span)) / expected
                if 2 * span > expected
                else np.inf
            )
            least = min(least, rates[i])
        for i in range(length + 1):
            counts[0, i] = counts[1, i] = 0
        for i, hit in enumerate(hits):
            if rates[i] <= constants.near_factor * least + constants.near_margin:
                counts[0, hit.read_start] += 1
                counts[1, length - hit.read_end] += 1
                n_near += 1
        before, after = (
            quantile(counts[0], constants.covering * n_near),
            quantile(counts[1], constants.covering * n_near),
        )
        if 2 * (length - before - after) > expected:  # Otherwise the near hits lie on different parts.
            stretches[read, 0], stretches[read, 1] = before * (before > SLACK), length - after * (after > SLACK)


@inlined_kernel
def quantile(counts: np.ndarray, total: float) -> int:
    """Return the first position at which the counts add up to `total`."""
    i = 0
    while total - counts[i] > 1e-9:
        total, i = total - counts[i], i + 1
    return i


@filling_kernel
def find_poor_ends(
    bases: np.ndarray, offsets: np.ndarray, hits: Hits, constants: SearchConstants, blocks: np.ndarray, ends: np.ndarray
) -> None:
    """Where a read's best hit matches one end far worse than the rest, write the bounds of that end to `ends`."""
    for read in range(len(ends)):
        table, best = hits.table[hits.offsets[read] : hits.offsets[read + 1]], 0
        for i, hit in enumerate(table):
            best = i if hit.score > table[best].score else best
        n_blocks, before = hits.n_blocks[read] if len(table) else 0, 0
        edits, most = hits.block_edits[hits.block_offsets[read] + best * n_blocks :], 0.0
        for n_before in range(1, n_blocks):
            before += edits[n_before - 1]
            share = n_before / n_blocks
            surplus = before - share * table[best].distance
            if abs(surplus) < constants.min_excess * (1 - share if surplus > 0 else share):
                continue
            deviations = abs(surplus) / np.sqrt(share * (1 - share) * (table[best].distance + 1))
            if deviations > max(most, constants.min_deviations + np.sqrt(2 * np.log(n_blocks))):
                cut_blocks(bases[offsets[read] :], hits.stretches[read, 0], hits.stretches[read, 1], blocks)
                ends[read, 0] = blocks[0 if surplus > 0 else n_before, 0]
                ends[read, 1] = blocks[n_before, 0] if surplus > 0 else blocks[n_blocks - 1, 1]
                most = deviations
