"""The stage of `posterior` that applies a habitat, class weights or a checklist. docs/methods/prior.md has its formula.

An outcome is a taxon, or a new child of a clade. The stage multiplies each outcome's probability by a factor.
"""

from typing import Any

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.kernels.shares import LEAST_SHARE, MOST_NEW, is_named_species
from q2_taxoclass.classifiers.neighbors.weighing import Weighing
from q2_taxoclass.reference.clades import Tree
from q2_taxoclass.runtime.jit import inner_kernel

# What `weigh` notes for each of a read's clades
WEIGHING = np.dtype(
    [
        ("is_nearest", np.bool_),  # whether no taxon is nearer to the read, or none that it can tell from this clade
        ("is_in_species", np.bool_),
        ("has_unnamed_nearest", np.bool_),  # whether its nearest reference has no name below it
        ("standing", np.float64),  # the probability of its species, or the mean of those with which that is tied
        # Sums over its taxa
        ("unaided", np.float64),  # of their probabilities
        ("sharpened", np.float64),  # of those, with the odds between them raised to the rule's sharpness
        ("weighted", np.float64),  # of those, times the ratios of the prior
        # Probabilities under the prior
        ("own", np.float64),  # of its own outcome
        ("below", np.float64),  # of all the outcomes of its children
    ],
    align=True,
)


@inner_kernel
def weigh(
    clades: np.ndarray,
    tree: Tree,
    length: float,
    weighing: Weighing,
    constants: Constants,
    shares: np.ndarray,
    notes: np.ndarray,
) -> None:
    """Change each clade's `share` and `new` by the prior. Its `mass` is the probability from the read alone."""
    if not weighing.has_prior:
        return
    note_nearest(clades, tree, constants, shares, notes)
    weigh_taxa(clades, weighing, shares, notes)
    weigh_new_clades(clades, length, weighing, shares, notes)
    mix_with_unaided(clades, weighing, shares, notes)
    share_again(clades, shares, notes)


@inner_kernel
def note_nearest(clades: np.ndarray, tree: Tree, constants: Constants, shares: np.ndarray, notes: np.ndarray) -> None:
    """Start each clade's notes with what the read alone says of it."""
    n_tied = 0
    tied_mass = 0.0
    for place in range(len(clades)):
        if shares[place].is_tied:
            n_tied += 1
            tied_mass += shares[place].mass

    for place, clade in enumerate(clades):
        note = notes[place]
        note.unaided = note.sharpened = note.weighted = note.own = note.below = 0
        note.is_nearest = note.is_in_species = note.has_unnamed_nearest = False
        if place == 0:
            continue
        parent = notes[clade.parent]
        note.is_in_species = parent.is_in_species or is_named_species(tree, clade.clade)
        is_as_near = clade.distance <= clades[clade.parent].distance + constants.equal_within
        if is_as_near and clade.named_distance > clade.distance:
            parent.has_unnamed_nearest = True
        if parent.is_in_species:
            note.standing = parent.standing
            note.is_nearest = parent.is_nearest and is_as_near
        elif shares[place].is_tied:
            # Tied species stand equally, so that only the prior can put one ahead.
            note.standing = tied_mass / n_tied
            note.is_nearest = True
        else:
            note.standing = shares[place].mass
            note.is_nearest = clade.distance <= clades[0].distance + constants.equal_within


@inner_kernel
def weigh_taxa(clades: np.ndarray, weighing: Weighing, shares: np.ndarray, notes: np.ndarray) -> None:
    """Apply Bayes' rule to the taxa, and sum the results over each clade.

    A taxon that is further than the nearest gets only a part of its lead in the prior: the nearest one's distance over
    its own. So nothing gains on an exact match.
    """
    nearest_log_ratio = 0.0
    for place in range(1, len(clades)):
        if notes[place].is_nearest and not shares[place].has_children:
            nearest_log_ratio = max(nearest_log_ratio, weighing.log_ratios[clades[place].clade])

    sharpness = weighing.rule.sharpness
    for place in range(len(clades) - 1, 0, -1):
        clade = clades[place]
        note = notes[place]
        if not shares[place].has_children:
            log_ratio = weighing.log_ratios[clade.clade]
            if log_ratio > nearest_log_ratio and not note.is_nearest:
                lead = log_ratio - nearest_log_ratio
                log_ratio = nearest_log_ratio + lead * clades[0].distance / clade.distance
            note.unaided = max(shares[place].mass, LEAST_SHARE)
            note.sharpened = max(note.unaided * note.standing ** (sharpness - 1), LEAST_SHARE)
            note.weighted = note.sharpened * np.exp(sharpness * log_ratio)
            note.own = note.weighted
        parent = notes[clade.parent]
        parent.unaided += note.unaided
        parent.sharpened += note.sharpened
        parent.weighted += note.weighted


@inner_kernel
def weigh_new_clades(
    clades: np.ndarray, length: float, weighing: Weighing, shares: np.ndarray, notes: np.ndarray
) -> None:
    """Let each clade's new child gain as much as its known taxa did, and then change the odds between the two.

    The prior would have a new child be as rare as a taxon that it does not list, unless it lists organisms that the
    reference lacks. It may lower the odds only as far as the read is near to the clade, so that a new species does not
    become a common one. It may raise them only as far as the read is not, so that an exact match keeps its name.
    """
    for place in range(1, len(clades)):
        if not shares[place].has_children:
            continue
        clade = clades[place]
        note = notes[place]
        change = note.sharpened / note.weighted + weighing.lacking_odds[clade.clade]
        nearness = np.exp(-clade.distance / length / weighing.rule.species_width)
        if note.has_unnamed_nearest:
            # A label such as 's__uncultured' claims no more than a new species does.
            nearness = 1.0
        power = nearness if change < 1 else 1 - nearness
        note.own = unaided_outcome(shares[place]) * note.weighted / note.unaided * change**power


@inner_kernel
def mix_with_unaided(clades: np.ndarray, weighing: Weighing, shares: np.ndarray, notes: np.ndarray) -> None:
    """Leave some probability as the read alone had it, and all of it if the prior lists none of the read's taxa."""
    unaided_total = 0.0
    weighted_total = 0.0
    for place in range(1, len(clades)):
        unaided_total += unaided_outcome(shares[place])
        weighted_total += notes[place].own
    trust = (1 - weighing.rule.distrust) * (1 - notes[0].sharpened / notes[0].weighted)
    for place in range(1, len(clades)):
        weighted = notes[place].own / weighted_total
        unaided = unaided_outcome(shares[place]) / unaided_total
        notes[place].own = trust * weighted + (1 - trust) * unaided


@inner_kernel
def share_again(clades: np.ndarray, shares: np.ndarray, notes: np.ndarray) -> None:
    """Turn the probabilities of the outcomes back into each clade's `share` and `new`."""
    for place in range(len(clades) - 1, 0, -1):
        note = notes[place]
        total = max(note.below + note.own, LEAST_SHARE)
        shares[place].share = total
        if shares[place].has_children:
            shares[place].new = min(note.own / total, MOST_NEW)
        notes[clades[place].parent].below += total
    for place in range(1, len(clades)):
        shares[place].share /= notes[clades[place].parent].below


@inner_kernel
def unaided_outcome(share: Any) -> float:
    """Return the probability of a taxon, or of a new child of a higher clade, from the read alone."""
    return share.mass * share.new if share.has_children else share.mass


@inner_kernel
def may_give_way(unnamed: int, named: int, weighing: Weighing) -> bool:
    """Return whether the prior lets a clade of the tree that has no name give its share to a named one."""
    return weighing.listed[named] >= weighing.listed[unnamed]
