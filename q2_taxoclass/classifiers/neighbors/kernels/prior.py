"""From the scores of a read's clades to its posterior, under class weights and the odds of new clades."""

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.features import TIED, CladeScores
from q2_taxoclass.classifiers.neighbors.prior import Prior
from q2_taxoclass.core.names import Kind
from q2_taxoclass.core.posterior import NEGLIGIBLE
from q2_taxoclass.reference.clades import SPECIES, Tree
from q2_taxoclass.runtime.jit import filling_kernel, inner_kernel

SHARES = np.dtype(
    [
        ("share", np.float64),  # of its parent's mass, if that goes to a known child
        ("new", np.float64),  # the share of its mass that goes to a new child
        ("total", np.float64),  # of its children's odds
        ("ratio", np.float64),
        ("mass", np.float64),
        ("known", np.float64),  # the mass of its children
        ("left", np.float64),  # and the mass that it keeps
        ("n_tied", np.float64),  # of its children, or 1 for a species that is tied itself
        ("tied_mass", np.float64),
    ]
)
LEAST, MOST = 1e-200, 1 - 1e-9  # so that every clade keeps some mass, and every read a best taxon


def apply_prior(scores: CladeScores, tree: Tree, prior: Prior, constants: Constants) -> tuple[np.ndarray, ...]:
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
            share_out(clades, tree, prior, shares)
            judge_species(clades, tree, constants, scores.lengths[read], shares)
            weigh(clades, prior, shares)
            prefer_names(clades, tree, prior, shares)
            pass_down(clades, shares)
            for place in range(1, len(clades)):
                own, node = shares[place], tree.nodes[clades[place].clade]
                if not own.total or (own.mass * own.new > NEGLIGIBLE / len(clades) and node >= 0):
                    nodes[end], mass[end] = node, own.mass * own.new if own.total else max(own.mass, LEAST)
                    end += 1
        offsets[read + 1] = end


@inner_kernel
def share_out(clades: np.ndarray, tree: Tree, prior: Prior, shares: np.ndarray) -> None:
    """Apply the softmax among the children of each clade and a new one, whose score is 0."""
    for place in range(len(clades)):
        own, odds = shares[place], np.exp(min(max(float(clades[place].score), -50.0), 50.0))
        own.share = odds if prior.sharpness == 1 else odds**prior.sharpness
        own.total = own.new = own.ratio = own.known = own.left = own.n_tied = own.tied_mass = 0
        if place:
            parent = shares[clades[place].parent]
            parent.total += own.share
            parent.new += odds / prior.odds[tree.levels[clades[place].clade]]
    for place in range(len(clades)):
        shares[place].new = min(1 / (1 + shares[place].new), MOST)
        if place:
            shares[place].share /= shares[clades[place].parent].total


@inner_kernel
def pass_down(clades: np.ndarray, shares: np.ndarray) -> None:
    shares[0].mass = 1
    for place in range(1, len(clades)):
        parent = shares[clades[place].parent]
        shares[place].mass = parent.mass * (1 - parent.new) * shares[place].share


@inner_kernel
def mark_ties(clades: np.ndarray, tree: Tree, resolution: float, shares: np.ndarray) -> None:
    """Mark the species that the read cannot tell from the nearest one.

    They are those that lie within one genome's variation of it. After an exact match, only as much variation counts as
    the nearest species' own references show. A new species among several that are so near is one more of their group.
    """
    least, spread = np.inf, 0.0
    for clade in clades[1:]:
        if is_species(tree, clade.clade) and (
            clade.distance < least or (clade.distance == least and clade.spread > spread)
        ):
            least, spread = clade.distance, clade.spread
    limit = least + TIED + max(resolution if least else spread, 0)
    for place in range(1, len(clades)):
        if is_species(tree, clades[place].clade) and clades[place].distance <= limit:
            parent = shares[clades[place].parent]
            shares[place].n_tied, parent.n_tied = 1, parent.n_tied + 1
            if parent.n_tied > 1 and least <= max(resolution, 0):
                parent.new = 0


@inner_kernel
def judge_species(clades: np.ndarray, tree: Tree, constants: Constants, length: float, shares: np.ndarray) -> None:
    """Allow for ties and for wrong labels. What a species loses to either stays with its genus.

    Tied species get equal mass. If only one lies outside the genus of the others, it may be mislabelled, so the scores
    keep a say between the genera. No tied species gets more than half.
    """
    mark_ties(clades, tree, np.floor(constants.resolution * length - constants.least_resolved), shares)
    pass_down(clades, shares)
    n_tied, most_tied, tied_mass = 0, 0.0, 0.0
    for place in range(1, len(clades)):
        own, parent = shares[place], shares[clades[place].parent]
        if own.n_tied and is_species(tree, clades[place].clade):
            n_tied, most_tied, tied_mass = n_tied + 1, max(most_tied, parent.n_tied), tied_mass + own.mass
            parent.tied_mass += own.mass
    tie_share = constants.tie_share if n_tied - most_tied < 2 else 1
    for place in range(len(clades) - 1, 0, -1):  # `known` becomes the new mass of the children, from the species up.
        own, parent, left = shares[place], shares[clades[place].parent], 0.0
        if is_species(tree, clades[place].clade):
            if own.n_tied and n_tied > 1:
                by_scores, equal = parent.tied_mass / parent.n_tied, tied_mass / n_tied
                own.mass = by_scores + tie_share * (equal - by_scores)
                left = max(own.mass - tied_mass / 2, 0)
            left += (own.mass - left) * constants.label_error / clades[place].support
            own.mass -= left
        elif own.total:
            own.left += own.mass * own.new
            own.mass, own.new = own.known + own.left, min(own.left / max(own.known + own.left, LEAST), MOST)
        own.mass = max(own.mass, LEAST)
        parent.known, parent.left = parent.known + own.mass, parent.left + left
    shares[0].new = min(shares[0].new + shares[0].left, MOST)
    for place in range(1, len(clades)):
        shares[place].share = shares[place].mass / shares[clades[place].parent].known


@inner_kernel
def is_species(tree: Tree, clade: int) -> bool:
    return tree.levels[clade] == SPECIES and tree.kinds[clade] <= Kind.STRAIN


@inner_kernel
def weigh(clades: np.ndarray, prior: Prior, shares: np.ndarray) -> None:
    """Apply Bayes' rule with the class weights, from the taxa upward.

    A new child is as rare as its known siblings if they are rare, and no commoner if they are common.
    """
    for place in range(len(clades) - 1, 0, -1):
        own, ratio = shares[place], prior.ratios[clades[place].clade]
        if own.total:
            known, new = (1 - own.new) * own.ratio, own.new * min(own.ratio, 1)
            own.new, ratio = new / (known + new), known + new
        own.share = max(own.share * ratio, LEAST)
        shares[clades[place].parent].ratio += own.share
    for place in range(1, len(clades)):
        shares[place].share /= shares[clades[place].parent].ratio


@inner_kernel
def prefer_names(clades: np.ndarray, tree: Tree, prior: Prior, shares: np.ndarray) -> None:
    """Give the share of a clade whose nearest reference has no name to the named siblings that are as near.

    A named family or order whose nearest reference has no genus gives way only to one with more near references.
    """
    for place in range(1, len(clades)):
        unnamed, total = clades[place], 0.0
        has_name = unnamed.named_distance == unnamed.distance
        if has_name and not (unnamed.genus_distance > unnamed.distance >= clades[unnamed.parent].genus_distance - TIED):
            continue
        limit = unnamed.distance + TIED + prior.margin * (tree.levels[unnamed.clade] < SPECIES and not has_name)
        for is_giving in False, True:
            for other, named in enumerate(clades):
                distance = named.genus_distance if has_name else named.named_distance
                is_near = named.parent == unnamed.parent and distance == named.distance <= limit
                is_backed = not has_name or named.support > unnamed.support
                if is_near and is_backed and prior.weights[named.clade] >= prior.weights[unnamed.clade]:
                    if is_giving:
                        shares[other].share *= 1 + shares[place].share / total
                    else:
                        total += shares[other].share
        shares[place].share *= total == 0
