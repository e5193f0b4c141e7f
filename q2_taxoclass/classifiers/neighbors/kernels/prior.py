"""From the scores of a read's clades to its posterior, under class weights and the odds of new clades."""

from typing import Any

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.features import CladeScores
from q2_taxoclass.classifiers.neighbors.prior import Prior
from q2_taxoclass.core.names import Kind
from q2_taxoclass.core.posterior import NEGLIGIBLE
from q2_taxoclass.reference.clades import SPECIES, Tree
from q2_taxoclass.runtime.jit import filling_kernel, inner_kernel

SHARES = np.dtype(
    [
        ("share", np.float64),  # of its parent's mass, if that goes to a known child
        ("new", np.float64),  # the share of its mass that goes to a new child
        ("doubted", np.float64),  # the part of its children's shares that is taken from them
        ("top", np.float64),  # the greatest score of a child
        ("total", np.float64),
        ("known", np.float64),
        ("ratio", np.float64),
        ("mass", np.float64),
    ]
)


def apply_prior(
    scores: CladeScores, tree: Tree, prior: Prior, constants: Constants
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the arrays of a Posterior."""
    offsets = np.zeros(len(scores.offsets), np.int64)
    nodes, mass = np.empty(len(scores.clades), np.int32), np.empty(len(scores.clades))
    shares = np.empty(np.diff(scores.offsets).max(initial=0), SHARES)
    _apply_prior(scores, tree, prior, constants, shares, offsets, nodes, mass)
    return offsets, nodes[: offsets[-1]], mass[: offsets[-1]]


@filling_kernel
def _apply_prior(
    scores: CladeScores,
    tree: Tree,
    prior: Prior,
    constants: Constants,
    shares: np.ndarray,
    offsets: np.ndarray,
    nodes: np.ndarray,
    mass: np.ndarray,
) -> None:
    end = 0
    for read in range(len(offsets) - 1):
        clades = scores.clades[scores.offsets[read] : scores.offsets[read + 1]]
        if len(clades):
            resolution = np.floor(constants.resolution * scores.lengths[read]) if clades[0].distance else 0.0
            share_out(clades, tree, prior, constants, max(resolution, 0.5 * prior.shares_ties), shares)
            weigh(clades, tree, prior, shares)
            prefer_names(clades, tree, prior, constants, shares)
            shares[0].mass = 1
            for place in range(1, len(clades)):
                own, parent = shares[place], shares[clades[place].parent]
                own.mass = parent.mass * (1 - parent.new) * own.share
                is_taxon, kept = not own.total, own.mass * (own.new + (1 - own.new) * own.doubted)
                if is_taxon or (kept > NEGLIGIBLE / len(clades) and tree.nodes[clades[place].clade] >= 0):
                    nodes[end] = tree.nodes[clades[place].clade]
                    mass[end] = max(own.mass, 1e-300) if is_taxon else kept
                    end += 1
        offsets[read + 1] = end


@inner_kernel
def share_out(
    clades: np.ndarray, tree: Tree, prior: Prior, constants: Constants, resolution: float, shares: np.ndarray
) -> None:
    """Apply the softmax among the children of each clade. Species within `resolution` edits of the nearest tie."""
    is_exact = clades[0].distance == 0
    sharpness, novelty = (prior.exact_sharpness, constants.exact_novelty) if is_exact else (prior.sharpness, 1.0)
    for place in range(len(clades)):
        own = shares[place]
        own.top, own.total, own.known, own.ratio, own.new, own.doubted = -np.inf, 0, 0, 0, 0, 0
        if place:
            clade = clades[place]
            too_far = max(clade.distance - 2 * clades[0].distance - constants.far, 0)
            above = max(clades[clade.parent].distance - 2 * clades[0].distance - constants.far, 0)
            own.share = clade.score - constants.far_cost * (too_far - above)
            shares[clade.parent].top = max(shares[clade.parent].top, own.share)
    for place in range(1, len(clades)):
        own, parent = shares[place], shares[clades[place].parent]
        clade = clades[place]
        parent.known += np.exp(min(max(own.share, -300), 50)) / (novelty * prior.odds[tree.levels[clade.clade]])
        if tree.levels[clade.clade] >= SPECIES and clade.distance - clades[clade.parent].distance < resolution:
            own.share = parent.top
        own.share = np.exp(max(sharpness * (own.share - parent.top), -300))
        parent.total += own.share
    for place in range(1, len(clades)):
        own, parent = shares[place], shares[clades[place].parent]
        own.share /= parent.total
        parent.new = min(1 / (1 + parent.known), 1 - 1e-9)


@inner_kernel
def weigh(clades: np.ndarray, tree: Tree, prior: Prior, shares: np.ndarray) -> None:
    """Apply Bayes' rule with the class weights, from the taxa upward.

    A new child is as rare as its known siblings if they are rare, and no commoner if they are common.
    """
    for place in range(len(clades) - 1, 0, -1):
        own = shares[place]
        if own.total:
            known, new = (1 - own.new) * own.ratio, own.new * min(own.ratio, 1)
            own.new, ratio = new / (known + new), known + new
        else:
            ratio = prior.ratios[tree.nodes[clades[place].clade]]
        own.share *= ratio
        shares[clades[place].parent].ratio += own.share
    for place in range(1, len(clades)):
        shares[place].share /= shares[clades[place].parent].ratio


@inner_kernel
def prefer_names(clades: np.ndarray, tree: Tree, prior: Prior, constants: Constants, shares: np.ndarray) -> None:
    """Give the share of a clade whose nearest reference has no name to the nearest named ones, if they are as near.

    They divide it by their numbers of references there, because beside a far larger clade their scores say little.
    What a species name may owe to a mislabelled reference goes to neither, and stays with the parent.
    """
    for place in range(1, len(clades)):
        unnamed, parent = clades[place], shares[clades[place].parent]
        if unnamed.named_distance == unnamed.distance:
            continue
        least, total = unnamed.distance + prior.margins[tree.levels[unnamed.clade]], 0.0
        for named in clades:
            if may_replace(named, unnamed, prior) and named.distance <= least:
                least, total = named.distance, sibling_weight(named, prior) + (total if named.distance == least else 0)
        if not total:
            continue
        for other, named in enumerate(clades):
            if may_replace(named, unnamed, prior) and named.distance == least:
                gained = shares[place].share * sibling_weight(named, prior) / total
                may_be_stray = tree.levels[named.clade] >= SPECIES and tree.kinds[unnamed.clade] == Kind.PLACEHOLDER
                doubted = gained * doubt(named, unnamed, constants) if may_be_stray else 0
                shares[other].share += gained - doubted
                parent.doubted += doubted
        shares[place].share = 0


@inner_kernel
def may_replace(named: Any, unnamed: Any, prior: Prior) -> bool:
    is_named_sibling = named.parent == unnamed.parent and named.named_distance == named.distance
    return is_named_sibling and prior.weights[named.clade] >= prior.weights[unnamed.clade]


@inner_kernel
def sibling_weight(named: Any, prior: Prior) -> float:
    return max(np.float64(named.support) ** prior.exact_sharpness * prior.weights[named.clade] ** 2, 1e-300)


@inner_kernel
def doubt(named: Any, unnamed: Any, constants: Constants) -> float:
    """Return how far, from 0 to 1, a name looks like a stray label among unnamed references."""
    share = max(named.typicality, named.support / (named.support + unnamed.support))
    return max(1 - max(share / constants.stray_share, (named.support - 1) / constants.most_strays), 0)
