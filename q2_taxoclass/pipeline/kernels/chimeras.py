"""Finding the reads whose two ends are of different taxa.

A read's alignments count their edits in blocks of bases. The read is cut after the block at which the best reference
for its left part and the best for its right part have the fewest edits together.
"""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.pipeline.chimera_rule import ChimeraRule
from q2_taxoclass.reference.clades import GENUS, SPECIES, Tree
from q2_taxoclass.reference.library import Owners
from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel, inner_kernel, signed
from q2_taxoclass.search.hits import SLACK, Hits

PARENT_MARGIN = 1  # A reference with so many more edits than the best for an end may as well be that end's parent.
NO_HIT = 1 << 20  # edits; more than any hit has


class Parents(NamedTuple):
    """Each int32 array has a row for each read, which is -1 if the read is no chimera."""

    first: np.ndarray  # the taxon of its left part
    second: np.ndarray  # and of its right part
    shared_clade: np.ndarray  # the deepest clade of the tree that fits both parts
    edits: np.ndarray  # two columns: to the best single reference, and to the two parents


class ReadHits(NamedTuple):
    """The hits of one read."""

    table: np.ndarray
    block_edits: np.ndarray  # Those of hit i start at i * n_blocks.
    n_blocks: int
    least_length: int  # A hit that aligns fewer bases of the read is no parent.


class LeastEdits(NamedTuple):
    """For each block of one read, the fewest edits that any hit has in a part of the read."""

    left: np.ndarray  # up to the block's end
    right: np.ndarray  # after the block
    within: np.ndarray  # in the block


def find_parents(hits: Hits, owners: Owners, tree: Tree, rule: ChimeraRule) -> Parents:
    n_reads = len(hits.offsets) - 1
    parents = Parents(
        first=np.full(n_reads, -1, np.int32),
        second=np.full(n_reads, -1, np.int32),
        shared_clade=np.full(n_reads, -1, np.int32),
        edits=np.full((n_reads, 2), -1, np.int32),
    )
    least = LeastEdits(*np.empty((3, hits.n_blocks.max(initial=0)), np.int64))
    _find_parents(hits, owners, tree, rule, least, np.full(len(tree.nodes), -1, np.int32), parents)
    return parents


@filling_kernel
def _find_parents(
    hits: Hits, owners: Owners, tree: Tree, rule: ChimeraRule, least: LeastEdits, marks: np.ndarray, parents: Parents
) -> None:
    """`marks` gets, for each clade, the last read whose left part it fitted."""
    for read in range(len(parents.first)):
        own = ReadHits(
            hits.table[hits.offsets[read] : hits.offsets[read + 1]],
            hits.block_edits[hits.block_offsets[read] :],
            signed(hits.n_blocks[read]),
            signed(hits.stretches[read, 1] - hits.stretches[read, 0] - SLACK),
        )
        to_one = edits_to_one_reference(own)
        if not rule.gain <= to_one < NO_HIT:
            continue
        cut = best_cut(own, least)
        to_two = least.left[cut] + least.right[cut]
        # No reference can explain a sequencing error, so the best hit of each block has at least the errors.
        n_errors = min(rule.errors_per_gap * hits.gaps[read], float(least.within[: own.n_blocks].sum()))
        needed = gain_needed(rule, to_two, n_errors)
        if to_one - to_two < needed:
            continue

        first = mark_left_parents(own, cut, least.left[cut], owners, tree, marks, read)
        second, shared = find_right_parent(own, cut, least.right[cut], owners, tree, marks, read)
        if shared >= 0 and (tree.levels[shared] >= SPECIES or not tree.n_children[shared]):
            continue  # One species has both ends.
        if shared >= 0 and tree.levels[shared] == GENUS and to_one - to_two < rule.within_genus * needed:
            continue
        parents.first[read] = first
        parents.second[read] = second
        parents.shared_clade[read] = shared
        parents.edits[read, 0] = to_one
        parents.edits[read, 1] = to_two


@inlined_kernel
def is_whole(own: ReadHits, i: int) -> bool:
    return own.table[i].read_end - own.table[i].read_start >= own.least_length


@inlined_kernel
def edits_to_one_reference(own: ReadHits) -> int:
    least = NO_HIT
    for i in range(len(own.table)):
        if own.table[i].distance < least and is_whole(own, i):
            least = own.table[i].distance
    return least


@inner_kernel
def best_cut(own: ReadHits, least: LeastEdits) -> int:
    """Fill in `least`, and return the block after which a change of reference leaves the fewest edits."""
    for block in range(own.n_blocks):
        least.left[block] = least.right[block] = least.within[block] = NO_HIT
    for i, hit in enumerate(own.table):
        if not is_whole(own, i):
            continue
        so_far = 0
        for block in range(own.n_blocks):
            edits = signed(own.block_edits[i * own.n_blocks + block])
            so_far += edits
            least.within[block] = min(least.within[block], edits)
            least.left[block] = min(least.left[block], so_far)
            least.right[block] = min(least.right[block], hit.distance - so_far)
    cut = 0
    for block in range(own.n_blocks):
        if least.left[block] + least.right[block] < least.left[cut] + least.right[cut]:
            cut = block
    return cut


@inner_kernel
def gain_needed(rule: ChimeraRule, n_remaining: int, n_errors: float) -> float:
    """Return how many edits two references must save, if so many remain and so many of those are sequencing errors."""
    beyond_chance = rule.gain + rule.noise * np.sqrt(n_remaining)
    beyond_novelty = rule.ratio * (n_remaining - n_errors)
    sure = rule.sure_gain + rule.sure_noise * np.sqrt(n_remaining)
    return max(beyond_chance, min(beyond_novelty, sure))


@inner_kernel
def left_edits(own: ReadHits, i: int, cut: int) -> int:
    edits = 0
    for block in range(cut + 1):
        edits += signed(own.block_edits[i * own.n_blocks + block])
    return edits


@inner_kernel
def mark_left_parents(
    own: ReadHits, cut: int, least: int, owners: Owners, tree: Tree, marks: np.ndarray, read: int
) -> int:
    """Mark each clade that fits the left part with this read, and return a taxon that fits it best."""
    parent = -1
    for i, hit in enumerate(own.table):
        excess = left_edits(own, i, cut) - least
        if excess > PARENT_MARGIN or not is_whole(own, i):
            continue
        for taxon in owners.taxa[owners.starts[hit.reference] : owners.starts[hit.reference + 1]]:
            if parent < 0 and excess == 0:
                parent = taxon
            clade = tree.leaves[taxon]
            while clade >= 0 and marks[clade] != read:
                marks[clade] = read
                clade = tree.parents[clade]
    return parent


@inner_kernel
def find_right_parent(
    own: ReadHits, cut: int, least: int, owners: Owners, tree: Tree, marks: np.ndarray, read: int
) -> tuple[int, int]:
    """Return a taxon that fits the right part best, and the deepest marked clade that fits it, or -1."""
    parent = -1
    shared = -1
    for i, hit in enumerate(own.table):
        excess = hit.distance - left_edits(own, i, cut) - least
        if excess > PARENT_MARGIN or not is_whole(own, i):
            continue
        for taxon in owners.taxa[owners.starts[hit.reference] : owners.starts[hit.reference + 1]]:
            if parent < 0 and excess == 0:
                parent = taxon
            clade = tree.leaves[taxon]
            while clade >= 0 and marks[clade] != read:
                clade = tree.parents[clade]
            if clade >= 0 and (shared < 0 or tree.n_ancestors[clade] > tree.n_ancestors[shared]):
                shared = clade
    return parent, shared
