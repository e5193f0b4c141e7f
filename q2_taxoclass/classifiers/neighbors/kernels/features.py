"""From a read's hits to the score of every clade that has one."""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.features import CLADE, N_FEATURES, CladeScores, Features
from q2_taxoclass.classifiers.neighbors.network import N_UNITS, Network
from q2_taxoclass.core.names import Kind
from q2_taxoclass.core.sequences import offsets_of
from q2_taxoclass.reference.clades import GENUS, SPECIES, Tree
from q2_taxoclass.reference.leaving_out import LeftOut
from q2_taxoclass.reference.library import Owners
from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel, inner_kernel, signed
from q2_taxoclass.runtime.vectors import load, prefetch, store, total, vector_of
from q2_taxoclass.search.hits import MAX_BLOCK_EDITS, SLACK, Hits

ONE = float32(1)
TINY = float32(1e-30)  # Less would round to 0.
FAR = float32(1e4)  # edits; further than any hit
MAX_DESCRIBED = 1000  # clades of one read whose features are kept for fitting

TALLY = np.dtype(
    [
        ("substitutions", float32),  # the fewest of any hit
        ("votes", float32),
        ("unseen", float32),  # by the nearest hit
        ("n_nearest", float32),  # in a taxon, the references that tie for nearest
        ("next_nearest", float32),  # and the distance of the next
        ("species", float32),  # each counted by its nearness
        ("mosaic", float32),
        ("n_hits", float32),
        ("size", float32),
        ("n_children", float32),
        ("close", float32),  # hits, each counted by its nearness at each of the three widths
        ("near", float32),
        ("wide", float32),
        ("second", float32),  # the distance of the second nearest child
        ("outer", float32),  # of the nearest reference outside the clade
        ("least_mosaic", float32),  # among the children
    ]
)


class Room(NamedTuple):
    """For the work on one read. Its clades have places, in the order in which they turn up."""

    place_of: np.ndarray  # of each clade of the tree, or 0. Clade -1 is the root, whose place is 0.
    tallies: np.ndarray  # TALLY, for each place
    mosaics: np.ndarray  # uint8[place, block]: the least edits of any hit in the clade


def score_clades(
    hits: Hits,
    median_length: int,
    owners: Owners,
    tree: Tree,
    network: Network,
    constants: Constants,
    left_out: LeftOut,
    describes: bool = False,
) -> tuple[CladeScores, np.ndarray]:
    """Return the scores of each read's clades, and with `describes` also their features."""
    n_reads, references = len(hits.offsets) - 1, hits.table["reference"].astype(np.int64)
    n_owners = np.diff(offsets_of(owners.starts[references + 1] - owners.starts[references])[hits.offsets])
    # There is room for a whole lineage for every owner, but only the pages that are written take memory.
    most = 1 + np.minimum(n_owners * tree.lineages.shape[1], len(tree.parents))
    scores = CladeScores(
        np.zeros(n_reads + 1, np.int64),
        np.empty(most.sum(), CLADE),
        np.ones(n_reads),
        np.empty(len(references), float32),
    )
    features = np.empty((most.clip(max=MAX_DESCRIBED).sum() if describes else 1, N_FEATURES), float32)
    room = Room(
        np.zeros(len(tree.parents) + 1, np.int32),
        np.empty(most.max(initial=0), TALLY),
        np.empty((most * hits.n_blocks).max(initial=0), np.uint8),
    )
    _score_clades(hits, median_length, owners, tree, network, constants, left_out, room, scores, features)
    return scores._replace(clades=scores.clades[: scores.offsets[-1]]), features[: scores.offsets[-1]]


@filling_kernel
def _score_clades(
    hits: Hits,
    median_length: int,
    owners: Owners,
    tree: Tree,
    network: Network,
    constants: Constants,
    left_out: LeftOut,
    room: Room,
    scores: CladeScores,
    described: np.ndarray,
) -> None:
    offsets, (place_of, tallies, mosaics), is_fitting = scores.offsets, room, len(described) > 1
    for read in range(len(offsets) - 1):
        table, n_blocks = hits.table[hits.offsets[read] : hits.offsets[read + 1]], signed(hits.n_blocks[read])
        is_hiding = len(left_out.leaves) > 0
        start, end = (left_out.hidden.starts[read], left_out.hidden.ends[read]) if is_hiding else (0, 0)
        hidden = left_out.places, start, end
        own, block_edits = scores.clades[offsets[read] :], hits.block_edits[hits.block_offsets[read] :]
        following = hits.table[hits.offsets[read + 1] : hits.offsets[min(read + 2, len(offsets) - 1)]]
        for hit in following:
            prefetch(owners.taxa, owners.starts[hit.reference])
            prefetch(owners.copies, owners.starts[hit.reference])
        distances = scores.distances[hits.offsets[read] :]
        span, least = measure_hits(table, constants, distances)
        width, spanned = (
            constants.width * (1 + constants.width_growth * least),
            least + constants.resolution * span - constants.least_resolved,
        )
        n_clades = gather(
            table,
            distances,
            (least, width, spanned),
            span,
            block_edits,
            n_blocks,
            owners,
            tree,
            constants,
            hidden,
            room,
            own,
        )
        if is_hiding:
            shrink(tree, left_out.leaves[read], left_out.clades[read], end - start, place_of, tallies)
        doubt_strays(own[:n_clades], tallies, tree, constants, least, width)
        sum_into_parents(own[:n_clades], tallies, mosaics, n_blocks, tree, constants, least, width)
        for place in range(1, n_clades):
            place_of[own[place].clade] = 0
        if n_clades == 1 or (is_fitting and n_clades > MAX_DESCRIBED):
            n_clades = 0
        offsets[read + 1] = offsets[read] + n_clades
        # Bases beyond the median length of a reference are most often conserved flanks, which would hide a divergence.
        scores.lengths[read] = length = float32(min(span, median_length * (2 if hits.is_pair[read] else 1)))
        for place in range(1, n_clades):
            own_nearness = nearness(own[place].distance - least, width)
            own[place].support = max(tallies[place].near / own_nearness, ONE)
            features = described[offsets[read] + place if is_fitting else 0]
            store(features, 0, vector_of(describe(own, tallies, place, tree, length, hits.gaps[read], own_nearness)))
            own[place].score = run_network(network, features, tree.levels[own[place].clade])


@filling_kernel
def list_taxa(scores: CladeScores, tree: Tree, offsets: np.ndarray, taxa: np.ndarray, excess: np.ndarray) -> None:
    """List each read's taxa that have hits, and how much further each is than the nearest."""
    for read in range(len(offsets) - 1):
        clades, end = scores.clades[scores.offsets[read] : scores.offsets[read + 1]], offsets[read]
        for clade in clades[1:]:
            if not tree.n_children[clade.clade]:
                taxa[end], excess[end], end = tree.nodes[clade.clade], clade.distance - clades[0].distance, end + 1
        offsets[read + 1] = end


@inner_kernel
def measure_hits(table: np.ndarray, constants: Constants, distances: np.ndarray) -> tuple[int, Any]:
    """Write each hit's distance over the bases that the best hit covers. Return their number, and the least distance.

    An N in a reference is no match: it takes an edit off that reference's lead, and never puts it behind.
    """
    best, span, rate = -FAR, 1, 0.0
    for hit in table:
        covered = max(hit.read_end - hit.read_start, 1)
        if hit.score > best:
            best, span, rate = float32(hit.score), covered, hit.distance / covered
    least = least_without_ns = FAR
    # Of a very short read, a chance overlap of a few bases lacks too few for the usual cost to tell.
    unseen_cost = min(constants.unseen_cost * max(constants.short_read / span, 1) ** 2, constants.most_unseen_cost)
    for i, hit in enumerate(table):
        covered = max(hit.read_end - hit.read_start, 1)
        unseen = span - covered if span - covered > SLACK else 0
        distances[i] = hit.distance + unseen * (
            unseen_cost + max(hit.distance / covered, constants.unseen_factor * rate)
        )
        least_without_ns = least_without_ns if hit.n_unknown else min(least_without_ns, distances[i])
    for i, hit in enumerate(table):
        distances[i] = min(distances[i] + hit.n_unknown, max(distances[i], least_without_ns))
        least = min(least, distances[i])
    return span, least


@inner_kernel
def gather(
    table: np.ndarray,
    distances: np.ndarray,
    scale: tuple[float, float, float],
    span: int,
    block_edits: np.ndarray,
    n_blocks: int,
    owners: Owners,
    tree: Tree,
    constants: Constants,
    hidden: tuple[np.ndarray, int, int],
    room: Room,
    clades: np.ndarray,
) -> int:
    """List the clades that have hits, tally each hit in its taxa, and return the number of clades."""
    (place_of, tallies, mosaics), (least, width, spanned), (places, start, end) = room, scale, hidden
    root, n_clades = signed(-1), signed(1)  # numba would compile a function again for each constant argument.
    clear(clades[0], tallies[0], mosaics[:n_blocks], root, root)
    for i, hit in enumerate(table):
        distance, is_whole = distances[i], hit.read_end - hit.read_start >= span - SLACK
        wide = nearness(distance - least, 3 * width)
        near = max(wide * wide * wide, TINY)
        close = max(near * near * near, TINY)
        for owner in range(owners.starts[hit.reference], owners.starts[hit.reference + 1]):
            leaf, copies = signed(tree.leaves[owners.taxa[owner]]), signed(owners.copies[owner])
            if start < end:
                copies -= max(min(places[owner] + copies, end) - max(places[owner], start), 0)
            if not copies:
                continue
            if not place_of[leaf]:
                n_clades = add_lineage(tree, leaf, n_clades, place_of, clades, tallies, mosaics, n_blocks)
            clade, tally = clades[place_of[leaf]], tallies[place_of[leaf]]
            if distance < clade.distance - constants.equal_within:
                tally.next_nearest, tally.n_nearest = clade.distance, copies
            elif distance <= clade.distance + constants.equal_within:
                tally.n_nearest += copies
            else:
                tally.next_nearest = min(tally.next_nearest, distance)
            if distance < clade.distance:
                clade.distance, tally.unseen = distance, max(span - hit.read_end + hit.read_start - SLACK, 0)
            clade.spread = max(clade.spread, distance) if distance <= spanned else clade.spread
            tally.substitutions = min(tally.substitutions, max(distance - hit.gap_bases, 0))
            tally.votes, tally.n_hits = max(tally.votes, hit.votes), tally.n_hits + copies
            tally.close, tally.near, tally.wide = (
                tally.close + copies * close,
                tally.near + copies * near,
                tally.wide + copies * wide,
            )
            if is_whole:
                take_least(mosaics, place_of[leaf], block_edits, i, n_blocks)
    return n_clades


@inner_kernel
def doubt_strays(
    clades: np.ndarray, tallies: np.ndarray, tree: Tree, constants: Constants, least: float, width: float
) -> None:
    """Move a taxon back toward its next reference if its nearest is a stray among the many of another taxon.

    A stray in another genus is measured against its whole genus. Unnamed references cast doubt only on a species.
    """
    crowd = 0
    for place in range(1, len(clades)):
        kind = tree.kinds[clades[place].clade]
        if clades[place].distance <= least + constants.equal_within and kind not in (Kind.INTERIM, Kind.HYBRID):
            crowd = place if tallies[place].n_nearest > tallies[crowd].n_nearest else crowd
    for place in range(1, len(clades) if tallies[crowd].n_nearest > 1 else 0):
        clade, tally = clades[place], tallies[place]
        if (
            place != crowd
            and clade.distance <= least + constants.equal_within
            and tally.n_nearest <= constants.most_strays
        ):
            size = tally.size
            if clade.parent != clades[crowd].parent:
                if tree.kinds[clades[crowd].clade] > Kind.STRAIN:
                    continue
                size = tallies[clade.parent].size if tree.levels[clade.clade] == SPECIES else size
            if tally.n_nearest < constants.stray_share * min(size, tally.n_nearest + tallies[crowd].n_nearest):
                shift = min(tally.next_nearest - clade.distance, constants.stray_widths * width)
                clade.distance, tally.substitutions = clade.distance + shift, tally.substitutions + shift


@inner_kernel
def nearness(excess: float, width: float) -> Any:
    return max(np.exp(float32(-excess / width)), TINY)


@inner_kernel
def clear(clade: Any, tally: Any, mosaic: np.ndarray, number: int, parent: int) -> None:
    clade.clade, clade.parent = number, parent
    clade.score = clade.support = clade.spread = tally.n_nearest = tally.species = tally.unseen = 0
    tally.next_nearest = clade.genus_distance = FAR
    clade.distance = clade.named_distance = tally.substitutions = tally.second = tally.outer = tally.least_mosaic = FAR
    tally.votes = tally.n_hits = tally.close = tally.near = tally.wide = tally.size = tally.n_children = 0
    for block in range(len(mosaic)):
        mosaic[block] = MAX_BLOCK_EDITS


@inner_kernel
def add_lineage(
    tree: Tree,
    leaf: int,
    n_clades: int,
    place_of: np.ndarray,
    clades: np.ndarray,
    tallies: np.ndarray,
    mosaics: np.ndarray,
    n_blocks: int,
) -> int:
    """Give places to a clade and to those of its ancestors that have none, the highest first."""
    known, end = leaf, n_clades
    while known >= 0 and not place_of[known]:
        known, end = tree.parents[known], end + 1
    clade = leaf
    for place in range(end - 1, n_clades - 1, -1):
        parent = place - 1 if place > n_clades else place_of[known]
        clear(clades[place], tallies[place], mosaics[place * n_blocks : (place + 1) * n_blocks], clade, parent)
        place_of[clade], tallies[place].size = place, tree.sizes[clade]
        tallies[place].n_children = tree.n_children[clade]
        clade = tree.parents[clade]
    return end


@inner_kernel
def take_least(target: np.ndarray, row: int, source: np.ndarray, source_row: int, width: int) -> None:
    to, start = np.uint64(row * width), np.uint64(source_row * width)
    for i in range(np.uint64(width)):
        target[to + i] = min(target[to + i], source[start + i])


@inner_kernel
def sum_into_parents(
    clades: np.ndarray,
    tallies: np.ndarray,
    mosaics: np.ndarray,
    n_blocks: int,
    tree: Tree,
    constants: Constants,
    least: float,
    width: float,
) -> None:
    for place in range(len(clades) - 1, -1, -1):
        clade, tally = clades[place], tallies[place]
        is_named = place > 0 and tree.kinds[clade.clade] <= Kind.STRAIN
        if is_named:
            clade.named_distance = clade.distance
        if is_named and tree.levels[clade.clade] >= GENUS:
            clade.genus_distance = clade.distance
        if is_named and tree.levels[clade.clade] == SPECIES:
            tally.species = nearness(clade.distance - least, width)
        elif not tally.species:
            tally.species = tally.near
        edits = 0
        for block in range(np.uint64(place * n_blocks), np.uint64((place + 1) * n_blocks)):
            edits += mosaics[block]
        tally.mosaic = min(edits, clade.distance)
        if place:
            parent, sums = clades[clade.parent], tallies[clade.parent]
            take_least(mosaics, clade.parent, mosaics, place, n_blocks)
            sums.second = min(sums.second, max(clade.distance, parent.distance))
            sums.unseen = tally.unseen if clade.distance < parent.distance else sums.unseen
            parent.distance, parent.spread = min(parent.distance, clade.distance), max(parent.spread, clade.spread)
            parent.named_distance = min(parent.named_distance, clade.named_distance)
            parent.genus_distance = min(parent.genus_distance, clade.genus_distance)
            sums.species += tally.species
            sums.substitutions, sums.votes = min(sums.substitutions, tally.substitutions), max(sums.votes, tally.votes)
            sums.least_mosaic, sums.n_hits = min(sums.least_mosaic, tally.mosaic), sums.n_hits + tally.n_hits
            sums.close, sums.near, sums.wide = sums.close + tally.close, sums.near + tally.near, sums.wide + tally.wide
    furthest = float32(0)
    for clade in clades:
        furthest = max(furthest, clade.distance)
    tallies[0].outer = constants.no_hit_factor * furthest + constants.no_hit_edits
    for place in range(1, len(clades)):
        parent, sums = clades[clades[place].parent], tallies[clades[place].parent]
        rival = sums.second if clades[place].distance == parent.distance else parent.distance
        tallies[place].outer = min(sums.outer, rival)


@inner_kernel
def shrink(tree: Tree, leaf: int, gone: int, n_records: int, place_of: np.ndarray, tallies: np.ndarray) -> None:
    """Take what is left out from the counts of its ancestors, which would otherwise give it away."""
    if gone >= 0:
        tallies[place_of[tree.parents[gone]]].n_children -= 1  # The root's count, in place 0, is not used.
    clade = leaf
    while clade >= 0:
        if place_of[clade]:
            tallies[place_of[clade]].size -= n_records
        clade = tree.parents[clade]


@inner_kernel
def single(value: Any) -> Any:
    return float32(value)


@inner_kernel
def log(value: float) -> float:
    return np.log(float32(value))


@inlined_kernel
def describe(
    clades: np.ndarray, tallies: np.ndarray, place: int, tree: Tree, length: float, gaps: int, own_nearness: float
) -> Features:
    clade, tally = clades[place], tallies[place]
    parent, sums, root = clades[clade.parent], tallies[clade.parent], tallies[0]
    distance, percent = clade.distance, float32(100) / length
    excess, margin = distance - parent.distance, max(min(sums.second, sums.outer) - distance, float32(0))
    is_first = clade.parent == 0
    return Features(
        log(1 + distance * percent),
        single(min(distance * percent / 10, 5)),
        single(1 / (1 + distance)),
        log(1 + tally.substitutions * percent),
        log(1 + tally.unseen * percent),
        single(tally.votes / max(root.votes, 1)),
        log(1 + excess),
        log(1 + excess / (parent.distance + 2)),
        log(1 + tally.substitutions - sums.substitutions),
        log(1 + margin),
        log(1 + margin / (distance + 2)),
        single(sums.second == FAR),
        log(1 + max(sums.outer - distance, 0)),
        log(tally.close / sums.close + 1e-4) / float32(3),
        log(tally.near / sums.near + 1e-4) / float32(3),
        log(tally.wide / sums.wide + 1e-4) / float32(3),
        log(tally.species / sums.species + 1e-4) / float32(3),
        log(1 + tally.mosaic - sums.least_mosaic),
        log(1 + distance - tally.mosaic),
        log(clade.support) / float32(2),
        log(max(tally.species / own_nearness, ONE)) / float32(2),
        log(tally.n_hits) / float32(2),
        log(tally.size) / float32(3),
        log(1 + tally.n_children * (tree.levels[clade.clade] < SPECIES)) / float32(2),
        log(tally.size if is_first else sums.size) / float32(3),
        log(1 if is_first else sums.n_children) / float32(2),
        single(tree.kinds[clade.clade] > Kind.STRAIN),
        log(length / 250),
        log(1 + gaps * percent),
        log(1 + root.mosaic * percent),
    )


@inner_kernel
def run_network(network: Network, features: np.ndarray, level: int) -> float:
    units = load(network.biases, level * N_UNITS, N_UNITS)
    for i in range(N_FEATURES):
        units += features[i] * load(network.inputs, i * N_UNITS, N_UNITS)
    return network.offsets[level] + total(max(units, 0) * load(network.outputs, 0, N_UNITS))
