"""From the scores of a read's clades to its posterior. `_fill_posteriors` lists the stages."""

from typing import Any, NamedTuple

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.kernels.distances import genome_variation
from q2_taxoclass.classifiers.neighbors.kernels.shares import LEAST_SHARE, MOST_NEW, SHARE, is_named_species, pass_down
from q2_taxoclass.classifiers.neighbors.kernels.weighing import WEIGHING, may_give_way, weigh
from q2_taxoclass.classifiers.neighbors.scores import CladeScores
from q2_taxoclass.classifiers.neighbors.weighing import Weighing
from q2_taxoclass.core.posterior import NEGLIGIBLE, Posterior
from q2_taxoclass.reference.clades import SPECIES, Tree
from q2_taxoclass.runtime.jit import filling_kernel, inner_kernel

GREATEST_SCORE = 50.0  # Odds beyond this change no probability, and their products could overflow.

# What the stages add up over each clade's children
CHILDREN = np.dtype(
    [
        ("odds", np.float64),  # against each other
        ("odds_against_new", np.float64),
        ("n_nearest_species", np.float64),
        ("mass", np.float64),
        ("returned", np.float64),  # the mass that they give back to their parent, as a new child's
    ]
)


class Workspace(NamedTuple):
    """For the work on one read. Each array has an entry for each of its clades."""

    shares: np.ndarray  # SHARE
    children: np.ndarray  # CHILDREN
    notes: np.ndarray  # WEIGHING
    takers: np.ndarray  # int32: the places of the clades that take the share of one without a name


def posterior_of(
    scores: CladeScores, tree: Tree, new_odds: np.ndarray, weighing: Weighing, constants: Constants
) -> Posterior:
    """`new_odds` has, for each level, the odds of a new clade as a multiple of those that the scores assume."""
    most_clades = np.diff(scores.offsets).max(initial=0)
    workspace = Workspace(*(np.empty(most_clades, dtype) for dtype in (SHARE, CHILDREN, WEIGHING, np.int32)))
    offsets = np.zeros(len(scores.offsets), np.int64)
    nodes = np.empty(len(scores.clades), np.int32)
    mass = np.empty(len(scores.clades))
    _fill_posteriors(scores, tree, new_odds, weighing, constants, workspace, offsets, nodes, mass)
    return Posterior(offsets, nodes[: offsets[-1]], mass[: offsets[-1]], follows_majority=True)


@filling_kernel
def _fill_posteriors(
    scores: CladeScores,
    tree: Tree,
    new_odds: np.ndarray,
    weighing: Weighing,
    constants: Constants,
    workspace: Workspace,
    offsets: np.ndarray,
    nodes: np.ndarray,
    mass: np.ndarray,
) -> None:
    shares, children, notes, takers = workspace
    end = 0
    for read in range(len(offsets) - 1):
        clades = scores.clades[scores.offsets[read] : scores.offsets[read + 1]]
        length = scores.lengths[read]
        if len(clades):
            share_by_scores(clades, tree, new_odds, shares, children)
            mark_nearest_species(clades, tree, length, constants, shares, children)
            absorb_new_species(clades, length, constants, shares, children)
            # The next two stages move `mass` between species, and `sum_up` turns it into shares again.
            pass_down(clades, shares)
            level_ties(shares[: len(clades)])
            doubt_labels(clades, tree, constants, shares, children)
            sum_up(clades, tree, shares, children)
            pass_down(clades, shares)
            weigh(clades, length, weighing, constants, shares, notes)
            prefer_names(clades, tree, weighing, constants, shares, takers)
            prefer_genera(clades, weighing, constants, shares, takers)
            pass_down(clades, shares)
            end += write_entries(clades, tree, shares, nodes[end:], mass[end:])
        offsets[read + 1] = end


@inner_kernel
def share_by_scores(
    clades: np.ndarray, tree: Tree, new_odds: np.ndarray, shares: np.ndarray, children: np.ndarray
) -> None:
    """Apply the softmax among the children of each clade and a new child, whose score is 0."""
    for place, clade in enumerate(clades):
        clear(shares[place], children[place])
        if place:
            odds = np.exp(min(max(float(clade.score), -GREATEST_SCORE), GREATEST_SCORE))
            shares[place].share = odds
            shares[clade.parent].has_children = True
            children[clade.parent].odds += odds
            # No domain is new, so its `new_odds` are 0. In a kernel that division gives infinity, and then `new` is 0.
            children[clade.parent].odds_against_new += odds / new_odds[tree.levels[clade.clade]]
    for place, clade in enumerate(clades):
        shares[place].new = min(1 / (1 + children[place].odds_against_new), MOST_NEW)
        if place:
            shares[place].share /= children[clade.parent].odds


@inner_kernel
def clear(own: Any, children: Any) -> None:
    own.share = 1
    own.has_children = own.is_nearest_species = False
    children.odds = children.odds_against_new = children.n_nearest_species = 0
    children.mass = children.returned = 0


@inner_kernel
def mark_nearest_species(
    clades: np.ndarray, tree: Tree, length: float, constants: Constants, shares: np.ndarray, children: np.ndarray
) -> None:
    """Mark the nearest species, and those that the read cannot tell from it. If several are marked, they are tied.

    They are those that lie within one genome's variation of it. After an exact match, only as much variation counts as
    the nearest species' own references show.

    `level_ties` gives the marked species equal mass. That is the usual cause of the reason `tie`, though
    `pipeline.reasons` sees only the probabilities, and also reports a tie between species that are not marked.
    """
    least = np.inf
    own_variation = 0.0
    for clade in clades[1:]:
        if clade.distance > least or not is_named_species(tree, clade.clade):
            continue
        if clade.distance < least or clade.furthest_copy > own_variation:
            own_variation = clade.furthest_copy
        least = clade.distance
    variation = own_variation if least == 0 else genome_variation(length, constants)
    limit = least + constants.equal_within + variation
    for place in range(1, len(clades)):
        clade = clades[place]
        if clade.distance <= limit and is_named_species(tree, clade.clade):
            shares[place].is_nearest_species = True
            children[clade.parent].n_nearest_species += 1


@inner_kernel
def absorb_new_species(
    clades: np.ndarray, length: float, constants: Constants, shares: np.ndarray, children: np.ndarray
) -> None:
    """Drop the share that the scores gave to a new species, in a genus of which the read matches several known ones.

    A new species with the same sequence would be one more of their group, and the call would be the same tie.
    """
    least = np.inf
    for place in range(1, len(clades)):
        if shares[place].is_nearest_species:
            least = min(least, clades[place].distance)
    if least > genome_variation(length, constants):
        return
    for place in range(len(clades)):
        if children[place].n_nearest_species > 1:
            shares[place].new = 0


@inner_kernel
def level_ties(shares: np.ndarray) -> None:
    """Give the tied species equal mass, whichever genera they are in."""
    n_tied = 0
    tied_mass = 0.0
    for own in shares:
        if own.is_nearest_species:
            n_tied += 1
            tied_mass += own.mass
    for own in shares:
        if own.is_nearest_species:
            own.mass = tied_mass / n_tied


@inner_kernel
def doubt_labels(
    clades: np.ndarray, tree: Tree, constants: Constants, shares: np.ndarray, children: np.ndarray
) -> None:
    """Move `label_error` of each species' mass to a new species of its genus.

    That share is divided by the number of near references that bear the name.
    """
    for place in range(1, len(clades)):
        clade = clades[place]
        if is_named_species(tree, clade.clade):
            doubted = shares[place].mass * constants.label_error / clade.n_near
            shares[place].mass -= doubted
            children[clade.parent].returned += doubted


@inner_kernel
def sum_up(clades: np.ndarray, tree: Tree, shares: np.ndarray, children: np.ndarray) -> None:
    """Work out each clade's `share` and `new` again from the masses of the species, which have changed."""
    for place in range(len(clades) - 1, 0, -1):
        own = shares[place]
        if own.has_children and not is_named_species(tree, clades[place].clade):
            new_mass = children[place].returned + own.mass * own.new
            own.mass = children[place].mass + new_mass
            own.new = min(new_mass / max(own.mass, LEAST_SHARE), MOST_NEW)
        own.mass = max(own.mass, LEAST_SHARE)
        children[clades[place].parent].mass += own.mass
    shares[0].new = min(shares[0].new + children[0].returned, MOST_NEW)
    for place in range(1, len(clades)):
        shares[place].share = shares[place].mass / children[clades[place].parent].mass


@inner_kernel
def prefer_names(
    clades: np.ndarray, tree: Tree, weighing: Weighing, constants: Constants, shares: np.ndarray, takers: np.ndarray
) -> None:
    """Give the share of a clade whose nearest reference has no name to the named siblings that are as near."""
    for place in range(1, len(clades)):
        unnamed = clades[place]
        limit = unnamed.distance + constants.equal_within
        if tree.levels[unnamed.clade] < SPECIES:
            limit += constants.name_margin
        if unnamed.named_distance == unnamed.distance or clades[unnamed.parent].named_distance > limit:
            continue
        n_takers = 0
        for other in range(unnamed.parent + 1, len(clades)):
            named = clades[other]
            is_near = named.parent == unnamed.parent and named.named_distance == named.distance <= limit
            if is_near and may_give_way(unnamed.clade, named.clade, weighing):
                takers[n_takers] = other
                n_takers += 1
        hand_over(place, takers[:n_takers], shares)


@inner_kernel
def prefer_genera(
    clades: np.ndarray, weighing: Weighing, constants: Constants, shares: np.ndarray, takers: np.ndarray
) -> None:
    """Give the share of a named family or order whose nearest reference has no genus to the siblings that have one.

    They must be as near, and have more near references.
    """
    for place in range(1, len(clades)):
        unnamed = clades[place]
        limit = unnamed.distance + constants.equal_within
        lacks_only_genus = unnamed.named_distance == unnamed.distance < unnamed.genus_distance
        if not lacks_only_genus or clades[unnamed.parent].genus_distance > limit:
            continue
        n_takers = 0
        for other in range(unnamed.parent + 1, len(clades)):
            named = clades[other]
            is_near = named.parent == unnamed.parent and named.genus_distance == named.distance <= limit
            if is_near and named.n_near > unnamed.n_near and may_give_way(unnamed.clade, named.clade, weighing):
                takers[n_takers] = other
                n_takers += 1
        hand_over(place, takers[:n_takers], shares)


@inner_kernel
def hand_over(place: int, takers: np.ndarray, shares: np.ndarray) -> None:
    """Divide a clade's share among the clades in other places, if there are any, in proportion to their own."""
    total = 0.0
    for taker in takers:
        total += shares[taker].share
    if total > 0:
        for taker in takers:
            shares[taker].share *= 1 + shares[place].share / total
        shares[place].share = 0


@inner_kernel
def write_entries(clades: np.ndarray, tree: Tree, shares: np.ndarray, nodes: np.ndarray, mass: np.ndarray) -> int:
    """Write the mass of each taxon, and of a new child of each higher clade. Return the number of entries."""
    n_entries = 0
    for place in range(1, len(clades)):
        own = shares[place]
        node = tree.nodes[clades[place].clade]
        own_mass = own.mass * own.new if own.has_children else max(own.mass, LEAST_SHARE)
        if not own.has_children or (own_mass > NEGLIGIBLE / len(clades) and node >= 0):
            nodes[n_entries] = node
            mass[n_entries] = own_mass
            n_entries += 1
    return n_entries
