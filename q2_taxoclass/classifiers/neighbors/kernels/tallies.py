"""Counting one read's hits in their taxa, and then in all the clades above those.

The read's clades have places, in the order in which they turn up. The root has place 0.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32, uint64

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.kernels.distances import (
    LEAST_NEARNESS,
    NO_HIT,
    Yardstick,
    genome_variation,
    nearness,
)
from q2_taxoclass.core.names import Kind
from q2_taxoclass.reference.clades import GENUS, SPECIES, Tree
from q2_taxoclass.reference.library import Owners
from q2_taxoclass.runtime.jit import inlined_kernel, inner_kernel, signed
from q2_taxoclass.search.hits import MAX_BLOCK_EDITS, SLACK

TALLY = np.dtype(
    [
        ("substitutions", float32),  # the fewest of any hit
        ("votes", float32),  # the most of any hit
        ("unseen", float32),  # bases of the read that the nearest hit does not reach
        ("n_nearest", float32),  # in a taxon, the references that tie for nearest
        ("next_nearest", float32),  # and the distance of the next
        ("species", float32),  # each counted by its nearness
        ("mosaic", float32),  # the distance if each block of the read may match another of the clade's references
        ("n_hits", float32),
        ("size", float32),  # its references, with or without a hit
        ("n_children", float32),  # likewise
        ("close", float32),  # hits, each counted by its nearness at a third of the width
        ("near", float32),  # at the width itself
        ("wide", float32),  # and at three times the width
        ("second", float32),  # the distance of the second nearest child
        ("outer", float32),  # and of the nearest reference outside the clade
        ("least_mosaic", float32),  # among the children
    ]
)


class ReadHits(NamedTuple):
    table: np.ndarray  # HIT
    distances: np.ndarray  # of each hit, from `measure_hits`
    block_edits: np.ndarray  # uint8[hit, block], flat


class HiddenRecords(NamedTuple):
    """The read does not see the records whose numbers are in range(start, end)."""

    of_owners: np.ndarray  # the number of each owner's first record
    start: int
    end: int


class Ledger(NamedTuple):
    """What is known of one read's clades, by place"""

    clades: np.ndarray  # CLADE
    tallies: np.ndarray  # TALLY
    mosaics: np.ndarray  # uint8[place, block], flat: the least edits of any hit in the clade
    n_blocks: int
    place_of: np.ndarray  # for each clade of the tree, or 0 if it has none yet. The last is the root's, as clade -1.


@inner_kernel
def tally_hits(
    hits: ReadHits,
    yardstick: Yardstick,
    hidden: HiddenRecords,
    owners: Owners,
    tree: Tree,
    constants: Constants,
    ledger: Ledger,
) -> int:
    """Give places to the clades that have hits, and count each hit in its taxa. Return the number of places."""
    # numba would compile a function again for each constant argument.
    root = signed(-1)
    n_places = signed(1)
    clear_place(ledger, signed(0), root, root)
    within_one_genome = yardstick.least + genome_variation(yardstick.span, constants)
    for i, hit in enumerate(hits.table):
        distance = hits.distances[i]
        n_unseen = max(yardstick.span - (hit.read_end - hit.read_start) - SLACK, 0)
        wide = nearness(distance - yardstick.least, 3 * yardstick.width)
        near = max(wide * wide * wide, LEAST_NEARNESS)
        close = max(near * near * near, LEAST_NEARNESS)
        for owner in range(owners.starts[hit.reference], owners.starts[hit.reference + 1]):
            copies = visible_copies(signed(owners.copies[owner]), owner, hidden)
            if copies == 0:
                continue
            leaf = signed(tree.leaves[owners.taxa[owner]])
            if ledger.place_of[leaf] == 0:
                n_places = add_lineage(ledger, n_places, tree, leaf)
            place = ledger.place_of[leaf]
            taxon = ledger.clades[place]
            tally = ledger.tallies[place]
            count_nearest(taxon, tally, distance, copies, constants.equal_within)
            if distance < taxon.distance:
                taxon.distance = distance
                tally.unseen = n_unseen
            if distance <= within_one_genome:
                taxon.furthest_copy = max(taxon.furthest_copy, distance)
            tally.substitutions = min(tally.substitutions, max(distance - hit.gap_bases, 0))
            tally.votes = max(tally.votes, hit.votes)
            tally.n_hits += copies
            tally.close += copies * close
            tally.near += copies * near
            tally.wide += copies * wide
            if n_unseen == 0:
                take_least(ledger.mosaics, place, hits.block_edits, i, ledger.n_blocks)
    return n_places


@inner_kernel
def visible_copies(copies: int, owner: int, hidden: HiddenRecords) -> int:
    if hidden.start == hidden.end:
        return copies
    first = hidden.of_owners[owner]
    n_hidden = min(first + copies, hidden.end) - max(first, hidden.start)
    return copies - max(n_hidden, 0)


@inner_kernel
def count_nearest(taxon: Any, tally: Any, distance: float, copies: int, equal_within: float) -> None:
    """Count a hit's copies among a taxon's nearest references, or note it as the next nearest."""
    if distance < taxon.distance - equal_within:
        tally.next_nearest = taxon.distance
        tally.n_nearest = copies
    elif distance <= taxon.distance + equal_within:
        tally.n_nearest += copies
    else:
        tally.next_nearest = min(tally.next_nearest, distance)


@inlined_kernel
def clear_place(ledger: Ledger, place: int, clade: int, parent_place: int) -> None:
    own = ledger.clades[place]
    own.clade = clade
    own.parent = parent_place
    own.distance = own.named_distance = own.genus_distance = NO_HIT
    own.score = own.n_near = own.furthest_copy = 0
    tally = ledger.tallies[place]
    tally.next_nearest = tally.substitutions = tally.second = tally.outer = tally.least_mosaic = NO_HIT
    tally.n_nearest = tally.n_hits = tally.close = tally.near = tally.wide = tally.species = 0
    tally.unseen = tally.votes = tally.size = tally.n_children = 0
    for block in blocks_of(place, ledger.n_blocks):
        ledger.mosaics[block] = MAX_BLOCK_EDITS


@inlined_kernel
def add_lineage(ledger: Ledger, n_places: int, tree: Tree, leaf: int) -> int:
    """Give places to a clade and to those of its ancestors that have none, the highest first. Return the new count."""
    placed_ancestor = leaf
    end = n_places
    while placed_ancestor >= 0 and ledger.place_of[placed_ancestor] == 0:
        placed_ancestor = tree.parents[placed_ancestor]
        end += 1
    clade = leaf
    for place in range(end - 1, n_places - 1, -1):
        parent_place = place - 1 if place > n_places else ledger.place_of[placed_ancestor]
        clear_place(ledger, place, clade, parent_place)
        ledger.place_of[clade] = place
        ledger.tallies[place].size = tree.sizes[clade]
        ledger.tallies[place].n_children = tree.n_children[clade]
        clade = tree.parents[clade]
    return end


@inner_kernel
def blocks_of(row: int, n_blocks: int) -> range:
    """Unsigned positions spare numba its check for negative ones."""
    return range(uint64(row * n_blocks), uint64((row + 1) * n_blocks))


@inner_kernel
def take_least(target: np.ndarray, row: int, source: np.ndarray, source_row: int, n_blocks: int) -> None:
    """Lower each block of a row of `target` to that of a row of `source`."""
    start = uint64(row * n_blocks)
    source_start = uint64(source_row * n_blocks)
    for block in range(uint64(n_blocks)):
        target[start + block] = min(target[start + block], source[source_start + block])


@inner_kernel
def discount_hidden(ledger: Ledger, tree: Tree, leaf: int, emptied: int, n_records: int) -> None:
    """Take a read's hidden records out of the sizes of their clades, which would otherwise give the read away.

    `leaf` is the clade of the read's own taxon, and `emptied` the highest clade that has no record left, or -1.
    """
    if emptied >= 0:
        parent_place = ledger.place_of[tree.parents[emptied]]
        ledger.tallies[parent_place].n_children -= 1  # A parent without a place changes the root's, which is not used.
    clade = leaf
    while clade >= 0:
        place = ledger.place_of[clade]
        if place > 0:
            ledger.tallies[place].size -= n_records
        clade = tree.parents[clade]


@inner_kernel
def doubt_strays(
    clades: np.ndarray, tallies: np.ndarray, yardstick: Yardstick, tree: Tree, constants: Constants
) -> None:
    """Move a taxon back toward its next reference if its nearest is a stray among the many of another taxon.

    A stray in another genus is measured against its whole genus. Unnamed references cast doubt only on a species.
    """
    nearest = yardstick.least + constants.equal_within
    crowd = 0  # the place of the taxon that has the most of the nearest references
    for place in range(1, len(clades)):
        is_larger = clades[place].distance <= nearest and tallies[place].n_nearest > tallies[crowd].n_nearest
        if is_larger and tree.kinds[clades[place].clade] not in (Kind.INTERIM, Kind.HYBRID):
            crowd = place
    if tallies[crowd].n_nearest <= 1:
        return
    is_crowd_named = tree.kinds[clades[crowd].clade] <= Kind.STRAIN
    for place in range(1, len(clades)):
        taxon = clades[place]
        tally = tallies[place]
        if place == crowd or taxon.distance > nearest or tally.n_nearest > constants.most_strays:
            continue
        is_beside_crowd = taxon.parent == clades[crowd].parent
        if not (is_beside_crowd or is_crowd_named):
            continue
        n_relatives = tally.size
        if not is_beside_crowd and tree.levels[taxon.clade] == SPECIES:
            n_relatives = tallies[taxon.parent].size
        n_as_near = tally.n_nearest + tallies[crowd].n_nearest
        if tally.n_nearest < constants.stray_share * min(n_relatives, n_as_near):
            shift = min(tally.next_nearest - taxon.distance, constants.stray_widths * yardstick.width)
            taxon.distance += shift
            tally.substitutions += shift


@inner_kernel
def sum_into_parents(ledger: Ledger, n_places: int, yardstick: Yardstick, tree: Tree) -> None:
    """Complete each clade's tally and add it to its parent's, from the taxa up."""
    for place in range(n_places - 1, -1, -1):
        clade = ledger.clades[place]
        tally = ledger.tallies[place]
        is_named = place > 0 and tree.kinds[clade.clade] <= Kind.STRAIN
        if is_named:
            clade.named_distance = clade.distance
        if is_named and tree.levels[clade.clade] >= GENUS:
            clade.genus_distance = clade.distance
        if is_named and tree.levels[clade.clade] == SPECIES:
            tally.species = nearness(clade.distance - yardstick.least, yardstick.width)
        elif tally.species == 0:  # Without names, each reference counts as a species.
            tally.species = tally.near
        mosaic_edits = 0
        for block in blocks_of(place, ledger.n_blocks):
            mosaic_edits += ledger.mosaics[block]
        tally.mosaic = min(mosaic_edits, clade.distance)
        if place:
            take_least(ledger.mosaics, clade.parent, ledger.mosaics, place, ledger.n_blocks)
            add_child(ledger.clades[clade.parent], ledger.tallies[clade.parent], clade, tally)


@inner_kernel
def add_child(parent: Any, sums: Any, child: Any, tally: Any) -> None:
    sums.second = min(sums.second, max(child.distance, parent.distance))
    if child.distance < parent.distance:
        parent.distance = child.distance
        sums.unseen = tally.unseen
    parent.furthest_copy = max(parent.furthest_copy, child.furthest_copy)
    parent.named_distance = min(parent.named_distance, child.named_distance)
    parent.genus_distance = min(parent.genus_distance, child.genus_distance)
    sums.substitutions = min(sums.substitutions, tally.substitutions)
    sums.least_mosaic = min(sums.least_mosaic, tally.mosaic)
    sums.votes = max(sums.votes, tally.votes)
    sums.species += tally.species
    sums.n_hits += tally.n_hits
    sums.close += tally.close
    sums.near += tally.near
    sums.wide += tally.wide


@inner_kernel
def measure_outward(clades: np.ndarray, tallies: np.ndarray, constants: Constants) -> None:
    """Find the distance of the nearest reference outside each clade, from the root down."""
    furthest = float32(0)
    for clade in clades:
        furthest = max(furthest, clade.distance)
    tallies[0].outer = constants.no_hit_factor * furthest + constants.no_hit_edits
    for place in range(1, len(clades)):
        parent = clades[clades[place].parent]
        sums = tallies[clades[place].parent]
        nearest_sibling = sums.second if clades[place].distance == parent.distance else parent.distance
        tallies[place].outer = min(sums.outer, nearest_sibling)
