"""Finding the reads whose two ends are of different taxa."""

import numpy as np

from q2_taxoclass.pipeline.chimeras import ChimeraRule
from q2_taxoclass.reference.library import Owners
from q2_taxoclass.runtime.jit import filling_kernel, inner_kernel, signed
from q2_taxoclass.search.hits import SLACK, Hits

TIED = 1  # edits within which another reference may as well be the parent
NONE = 1 << 20  # edits; more than any hit has


def find_chimeras(
    hits: Hits, owners: Owners, lineages: np.ndarray, genera: np.ndarray, rule: ChimeraRule
) -> np.ndarray:
    """Return a row for each read: the taxa of its two ends and the ranks that they share, or -1 if it is no chimera."""
    chimeras = np.full((len(hits.offsets) - 1, 3), -1, np.int32)
    room = np.empty((3, hits.n_blocks.max(initial=0)), np.int64)
    _find_chimeras(hits, owners, lineages, genera, rule, chimeras, *room)
    return chimeras


@filling_kernel
def _find_chimeras(
    hits: Hits,
    owners: Owners,
    lineages: np.ndarray,
    genera: np.ndarray,
    rule: ChimeraRule,
    chimeras: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    within: np.ndarray,
) -> None:
    """The last three get the least edits of any hit before each block's end, after it, and within the block."""
    for read in range(len(chimeras)):
        table, n_blocks = hits.table[hits.offsets[read] : hits.offsets[read + 1]], hits.n_blocks[read]
        edits = hits.block_edits[hits.block_offsets[read] :]
        whole, least = hits.stretches[read, 1] - hits.stretches[read, 0] - SLACK, NONE
        for hit in table:
            if hit.distance < least and hit.read_end - hit.read_start >= whole:
                least = hit.distance
        if not rule.gain <= least < NONE:
            continue
        for block in range(n_blocks):
            left[block] = right[block] = within[block] = NONE
        for i, hit in enumerate(table):
            if hit.read_end - hit.read_start >= whole:
                total = 0
                for block in range(n_blocks):
                    own = signed(edits[i * n_blocks + block])
                    total, within[block] = total + own, min(within[block], own)
                    left[block], right[block] = min(left[block], total), min(right[block], hit.distance - total)
        join = unexplained = 0
        for block in range(n_blocks):
            join = block if left[block] + right[block] < left[join] + right[join] else join
            unexplained += within[block]
        remaining = left[join] + right[join]
        # No reference can explain a sequencing error, so there are no more than the best for each block leave.
        errors = min(rule.errors_per_gap * hits.gaps[read], float(unexplained))
        needed = min(rule.ratio * (remaining - errors), rule.sure_gain + rule.sure_noise * np.sqrt(remaining))
        needed = max(needed, rule.gain + rule.noise * np.sqrt(remaining))
        if least - remaining < needed:
            continue

        found, n_shared, is_one_genus = chimeras[read], lineages.shape[1], True
        for i, hit in enumerate(table):
            total = 0
            for block in range(join + 1):
                total += edits[i * n_blocks + block]
            for side, excess in enumerate((total - left[join], hit.distance - total - right[join])):
                if excess <= TIED and hit.read_end - hit.read_start >= whole:
                    for taxon in owners.taxa[owners.starts[hit.reference] : owners.starts[hit.reference + 1]]:
                        found[2] = taxon if found[2] < 0 else found[2]
                        found[side] = taxon if found[side] < 0 and excess == 0 else found[side]
                        n_shared = min(n_shared, shared_ranks(lineages, taxon, found[2]))
                        is_one_genus &= genera[taxon] == genera[found[2]]
        found[2] = n_shared
        if found[0] == found[1] or (is_one_genus and least - remaining < rule.within_genus * needed):
            found[0] = found[1] = found[2] = -1


@inner_kernel
def shared_ranks(lineages: np.ndarray, first: int, second: int) -> int:
    rank = 0
    while rank < lineages.shape[1] and lineages[first, rank] == lineages[second, rank] >= 0:
        rank += 1
    return rank
