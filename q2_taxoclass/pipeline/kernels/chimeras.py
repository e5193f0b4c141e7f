"""Finding the reads whose two ends are of different taxa."""

import numpy as np

from q2_taxoclass.pipeline.chimeras import ChimeraRule
from q2_taxoclass.reference.clades import GENUS, SPECIES, Tree
from q2_taxoclass.reference.library import Owners
from q2_taxoclass.runtime.jit import filling_kernel, signed
from q2_taxoclass.search.hits import SLACK, Hits

TIED = 1  # edits within which another reference may as well be the parent
NONE = 1 << 20  # edits; more than any hit has


def find_chimeras(hits: Hits, owners: Owners, tree: Tree, rule: ChimeraRule) -> np.ndarray:
    """Return a row for each read, of -1 if it is no chimera.

    It has the taxa of the two ends, the deepest clade that fits both, and the edits to one reference and to two.
    """
    chimeras = np.full((len(hits.offsets) - 1, 5), -1, np.int32)
    room = np.empty((3, hits.n_blocks.max(initial=0)), np.int64)
    _find_chimeras(hits, owners, tree, rule, chimeras, np.full(len(tree.nodes), -1, np.int32), *room)
    return chimeras


@filling_kernel
def _find_chimeras(
    hits: Hits,
    owners: Owners,
    tree: Tree,
    rule: ChimeraRule,
    chimeras: np.ndarray,
    marks: np.ndarray,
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

        # Each clade that fits the first end is marked with this read. The deepest that also fits the second is kept.
        found, shared = chimeras[read], -1
        for side in range(2):
            for i, hit in enumerate(table):
                total = 0
                for block in range(join + 1):
                    total += edits[i * n_blocks + block]
                excess = hit.distance - total - right[join] if side else total - left[join]
                if excess > TIED or hit.read_end - hit.read_start < whole:
                    continue
                for taxon in owners.taxa[owners.starts[hit.reference] : owners.starts[hit.reference + 1]]:
                    found[side], clade = taxon if found[side] < 0 and excess == 0 else found[side], tree.leaves[taxon]
                    while clade >= 0 and marks[clade] != read:
                        marks[clade] = marks[clade] if side else read
                        clade = tree.parents[clade]
                    if side and clade >= 0 and (shared < 0 or tree.n_ancestors[clade] > tree.n_ancestors[shared]):
                        shared = clade
        found[2], level = shared, tree.levels[shared] if shared >= 0 else -1
        is_one_taxon = shared >= 0 and (level >= SPECIES or not tree.n_children[shared])
        if is_one_taxon or (level == GENUS and least - remaining < rule.within_genus * needed):
            found[0] = found[1] = found[2] = -1
        else:
            found[3], found[4] = least, remaining
