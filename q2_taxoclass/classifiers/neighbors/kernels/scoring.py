"""From each read's hits to the score of every clade that has one. `_fill_scores` lists the steps."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.features import N_FEATURES
from q2_taxoclass.classifiers.neighbors.kernels.distances import Yardstick, measure_hits
from q2_taxoclass.classifiers.neighbors.kernels.features import (
    FEATURES,
    ROW,
    apply_scales,
    compare_with_siblings,
    describe_nearness,
    describe_read,
    describe_references,
    run_network,
)
from q2_taxoclass.classifiers.neighbors.kernels.tallies import (
    TALLY,
    HiddenRecords,
    Ledger,
    ReadHits,
    discount_hidden,
    doubt_strays,
    measure_outward,
    sum_into_parents,
    tally_hits,
)
from q2_taxoclass.classifiers.neighbors.network import Network
from q2_taxoclass.classifiers.neighbors.scores import CLADE, CladeScores
from q2_taxoclass.core.sequences import offsets_of
from q2_taxoclass.reference.clades import Tree
from q2_taxoclass.reference.leaving_out import LeftOut
from q2_taxoclass.reference.library import Library, Owners
from q2_taxoclass.runtime.jit import filling_kernel, inner_kernel, signed
from q2_taxoclass.runtime.vectors import prefetch
from q2_taxoclass.search.hits import Hits

MAX_DESCRIBED = 1000  # A read with more clades than this is of no use in fitting, and would take most of its memory.


class Workspace(NamedTuple):
    place_of: np.ndarray  # These three become a read's Ledger.
    tallies: np.ndarray
    mosaics: np.ndarray
    features: np.ndarray  # FEATURES, for one read's clades or for those of all
    rows: np.ndarray  # the same memory, as float32[clade, ROW]
    keeps_features: bool


class Tables(NamedTuple):
    """What is the same for every read"""

    owners: Owners
    tree: Tree
    median_length: int  # of the references
    network: Network
    constants: Constants


def score_clades(
    hits: Hits, library: Library, network: Network, constants: Constants, left_out: LeftOut
) -> CladeScores:
    return _score(hits, library, network, constants, left_out, keeps_features=False)[0]


def describe_clades(
    hits: Hits, library: Library, network: Network, constants: Constants, left_out: LeftOut
) -> tuple[CladeScores, np.ndarray]:
    """Return the scores, and the features of each clade as float32[clade, N_FEATURES]. The roots have none."""
    scores, rows = _score(hits, library, network, constants, left_out, keeps_features=True)
    return scores, rows[: len(scores.clades), :N_FEATURES]


def _score(
    hits: Hits, library: Library, network: Network, constants: Constants, left_out: LeftOut, keeps_features: bool
) -> tuple[CladeScores, np.ndarray]:
    tree = library.tree
    most_clades = _most_clades(hits, library)
    scores = CladeScores(
        offsets=np.zeros(len(hits.offsets), np.int64),
        clades=np.empty(most_clades.sum(), CLADE),  # Only the pages that are written take memory.
        lengths=np.ones(len(most_clades)),
        distances=np.empty(len(hits.table), float32),
    )
    n_rows = most_clades.clip(max=MAX_DESCRIBED).sum() if keeps_features else most_clades.max(initial=0)
    rows = np.zeros((n_rows, ROW), float32)
    workspace = Workspace(
        place_of=np.zeros(len(tree.parents) + 1, np.int32),
        tallies=np.empty(most_clades.max(initial=0), TALLY),
        mosaics=np.empty((most_clades * hits.n_blocks).max(initial=0), np.uint8),
        features=rows.ravel().view(FEATURES),
        rows=rows,
        keeps_features=keeps_features,
    )
    tables = Tables(library.owners, tree, library.index.median_length, network, constants)
    _fill_scores(hits, left_out, tables, workspace, scores)
    return scores._replace(clades=scores.clades[: scores.offsets[-1]]), rows


def _most_clades(hits: Hits, library: Library) -> np.ndarray:
    """Return, for each read, a number of clades that allows for the root and a whole lineage for each hit's taxa."""
    starts = library.owners.starts
    references = hits.table["reference"].astype(np.int64)
    owners_before = offsets_of(starts[references + 1] - starts[references])
    n_owners = np.diff(owners_before[hits.offsets])
    n_clades, depth = library.tree.lineages.shape
    return 1 + np.minimum(n_owners * depth, n_clades)


@filling_kernel
def _fill_scores(hits: Hits, left_out: LeftOut, tables: Tables, workspace: Workspace, scores: CladeScores) -> None:
    tree = tables.tree
    constants = tables.constants
    for read in range(len(scores.lengths)):
        start = scores.offsets[read]
        scores.offsets[read + 1] = start
        prefetch_owners(hits, read + 1, tables.owners)
        own_hits = hits_of(hits, read, scores.distances)
        if len(own_hits.table) == 0:
            continue
        hidden = hidden_from(left_out, read)
        n_blocks = signed(hits.n_blocks[read])
        ledger = Ledger(scores.clades[start:], workspace.tallies, workspace.mosaics, n_blocks, workspace.place_of)

        yardstick = measure_hits(own_hits.table, constants, own_hits.distances)
        n_places = tally_hits(own_hits, yardstick, hidden, tables.owners, tree, constants, ledger)
        clades = ledger.clades[:n_places]
        if len(left_out.leaves):
            discount_hidden(ledger, tree, left_out.leaves[read], left_out.clades[read], hidden.end - hidden.start)
        doubt_strays(clades, ledger.tallies, yardstick, tree, constants)
        sum_into_parents(ledger, n_places, yardstick, tree)
        measure_outward(clades, ledger.tallies, constants)
        for clade in clades[1:]:
            ledger.place_of[clade.clade] = 0

        # Bases beyond the median length of a reference are most often conserved flanks, which would hide a divergence.
        n_parts = 2 if hits.is_pair[read] else 1
        length = float32(min(yardstick.span, n_parts * tables.median_length))
        scores.lengths[read] = length
        if n_places == 1 or (workspace.keeps_features and n_places > MAX_DESCRIBED):
            continue
        first_row = start if workspace.keeps_features else 0
        describe(clades, ledger.tallies, yardstick, length, hits.gaps[read], tree, workspace.features[first_row:])
        score(clades, workspace.rows[first_row:], tree, tables.network)
        scores.offsets[read + 1] = start + n_places


@inner_kernel
def hits_of(hits: Hits, read: int, distances: np.ndarray) -> ReadHits:
    start, end = hits.offsets[read], hits.offsets[read + 1]
    return ReadHits(hits.table[start:end], distances[start:end], hits.block_edits[hits.block_offsets[read] :])


@inner_kernel
def hidden_from(left_out: LeftOut, read: int) -> HiddenRecords:
    if len(left_out.leaves) == 0:
        return HiddenRecords(left_out.places, signed(0), signed(0))
    return HiddenRecords(left_out.places, left_out.hidden.starts[read], left_out.hidden.ends[read])


@inner_kernel
def prefetch_owners(hits: Hits, read: int, owners: Owners) -> None:
    """Start to fetch the taxa of a later read's hits, which lie all over memory."""
    if read + 1 < len(hits.offsets):
        for hit in hits.table[hits.offsets[read] : hits.offsets[read + 1]]:
            prefetch(owners.taxa, owners.starts[hit.reference])
            prefetch(owners.copies, owners.starts[hit.reference])


@inner_kernel
def describe(
    clades: np.ndarray,
    tallies: np.ndarray,
    yardstick: Yardstick,
    length: float,
    n_gaps: int,
    tree: Tree,
    features: np.ndarray,
) -> None:
    """Write the features of each of a read's clades, before they are scaled."""
    root = tallies[0]
    for place in range(1, len(clades)):
        clade = clades[place]
        tally = tallies[place]
        sums = tallies[clade.parent]
        describe_nearness(features[place], clade, tally, length, root)
        compare_with_siblings(features[place], clade, tally, clades[clade.parent], sums)
        describe_references(features[place], clade, tally, sums, yardstick, tree)
        describe_read(features[place], length, n_gaps, root)


@inner_kernel
def score(clades: np.ndarray, rows: np.ndarray, tree: Tree, network: Network) -> None:
    for place in range(1, len(clades)):
        apply_scales(rows[place])
    for place in range(1, len(clades)):
        clades[place].score = run_network(network, rows[place], tree.levels[clades[place].clade])


@filling_kernel
def list_taxa(scores: CladeScores, tree: Tree, offsets: np.ndarray, taxa: np.ndarray, excess: np.ndarray) -> None:
    """List each read's taxa that have hits, and how much further each is than the nearest."""
    end = 0
    for read in range(len(offsets) - 1):
        clades = scores.clades[scores.offsets[read] : scores.offsets[read + 1]]
        for clade in clades[1:]:
            if tree.n_children[clade.clade] == 0:
                taxa[end] = tree.nodes[clade.clade]
                excess[end] = clade.distance - clades[0].distance
                end += 1
        offsets[read + 1] = end
