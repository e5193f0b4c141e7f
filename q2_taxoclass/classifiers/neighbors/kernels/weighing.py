"""The stage of `posterior` that applies a habitat, class weights or a checklist. docs/methods/prior.md has its formula.

An outcome is a taxon, or a new child of a clade. The stage multiplies each outcome's probability by a factor.
"""

from typing import Any

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.kernels.shares import LEAST_SHARE, MOST_NEW
from q2_taxoclass.classifiers.neighbors.weighing import Weighing
from q2_taxoclass.runtime.jit import inner_kernel

# What `weigh` notes for each of a read's clades
WEIGHING = np.dtype(
    [
        ("is_nearest", np.bool_),  # whether no taxon is nearer to the read, or none that it can tell from this clade
        ("has_unnamed_nearest", np.bool_),  # whether its nearest reference has no name below it
        ("ratio", np.float64),  # of a taxon: how many times more it is expected than an unlisted one, for this read
        # Sums over its taxa
        ("unaided", np.float64),  # of their probabilities
        ("weighted", np.float64),  # of those, times their ratios
        ("sharpened", np.float64),  # of those, after the odds against the likeliest taxon are sharpened
        # Probabilities under the prior
        ("own", np.float64),  # of its own outcome
        ("below", np.float64),  # of all the outcomes of its children
    ],
    align=True,
)


@inner_kernel
def weigh(
    clades: np.ndarray,
    length: float,
    weighing: Weighing,
    constants: Constants,
    shares: np.ndarray,
    notes: np.ndarray,
) -> None:
    """Change each clade's `share` and `new` by the prior. Its `mass` is the probability from the read alone."""
    if not weighing.has_prior:
        return
    note_nearest(clades, constants, shares, notes)
    weigh_taxa(clades, weighing, shares, notes)
    likeliest = likeliest_taxon(clades, shares, notes)
    sharpen(clades, likeliest, weighing, shares, notes)
    weigh_new_clades(clades, length, weighing, shares, notes)
    mix_with_unaided(clades, likeliest, weighing, shares, notes)
    share_again(clades, shares, notes)


@inner_kernel
def note_nearest(clades: np.ndarray, constants: Constants, shares: np.ndarray, notes: np.ndarray) -> None:
    """Start each clade's notes with what the read alone says of it."""
    as_near = clades[0].distance + constants.equal_within
    # Species that tie count as nearest together, unless a reference without a species' name is nearer than them all.
    has_nearest_species = False
    for place, clade in enumerate(clades):
        if shares[place].is_nearest_species and clade.distance <= as_near:
            has_nearest_species = True

    for place, clade in enumerate(clades):
        note = notes[place]
        note.unaided = note.weighted = note.sharpened = note.own = note.below = 0
        note.is_nearest = clade.distance <= as_near or (has_nearest_species and shares[place].is_nearest_species)
        note.has_unnamed_nearest = False
        is_nearest_child = place > 0 and clade.distance <= clades[clade.parent].distance + constants.equal_within
        if is_nearest_child and has_nearest_species and shares[clade.parent].is_nearest_species:
            note.is_nearest = True  # It is a subspecies or a strain.
        if is_nearest_child and clade.named_distance > clade.distance:
            notes[clade.parent].has_unnamed_nearest = True


@inner_kernel
def weigh_taxa(clades: np.ndarray, weighing: Weighing, shares: np.ndarray, notes: np.ndarray) -> None:
    """Apply Bayes' rule to the taxa.

    A taxon's lead is its ratio over the best ratio among the nearest taxa. A further taxon's lead is raised to the
    power of the nearest distance over its own. That power is 0 after an exact match, so nothing gains on one.
    """
    nearest_ratio = 1.0
    for place in range(1, len(clades)):
        if notes[place].is_nearest and not shares[place].has_children:
            nearest_ratio = max(nearest_ratio, weighing.ratios[clades[place].clade])

    for place in range(1, len(clades)):
        if shares[place].has_children:
            continue
        clade = clades[place]
        note = notes[place]
        note.ratio = weighing.ratios[clade.clade]
        if note.ratio > nearest_ratio:
            lead = note.ratio / nearest_ratio
            note.ratio = nearest_ratio * lead ** (clades[0].distance / clade.distance)
        note.unaided = max(shares[place].mass, LEAST_SHARE)
        note.weighted = note.unaided * note.ratio


@inner_kernel
def likeliest_taxon(clades: np.ndarray, shares: np.ndarray, notes: np.ndarray) -> int:
    likeliest = 0  # The root has no weighted probability yet.
    for place in range(1, len(clades)):
        if not shares[place].has_children and notes[place].weighted > notes[likeliest].weighted:
            likeliest = place
    return likeliest


@inner_kernel
def sharpen(clades: np.ndarray, likeliest: int, weighing: Weighing, shares: np.ndarray, notes: np.ndarray) -> None:
    """Raise each taxon's odds against the likeliest to a power, and sum the taxa's notes over each clade.

    The power is 1 if the prior has the two equally common, so that equal weights decide nothing. It nears the rule's
    sharpness as one of them becomes many times the other.
    """
    best = notes[likeliest]
    for place in range(len(clades) - 1, 0, -1):
        note = notes[place]
        if not shares[place].has_children:
            contrast = 1 - min(note.ratio, best.ratio) / max(note.ratio, best.ratio)
            power = 1 + (weighing.rule.sharpness - 1) * contrast
            note.sharpened = (note.weighted / best.weighted) ** power
            note.own = note.sharpened
        parent = notes[clades[place].parent]
        parent.unaided += note.unaided
        parent.weighted += note.weighted
        parent.sharpened += note.sharpened


@inner_kernel
def weigh_new_clades(
    clades: np.ndarray, length: float, weighing: Weighing, shares: np.ndarray, notes: np.ndarray
) -> None:
    """Let each clade's new child gain as much as its known taxa did, and then change the odds between the two.

    The prior would have a new child be as rare as a taxon that it does not list, unless it lists organisms that the
    reference lacks. It may lower the odds only as far as the read is near to the clade, so that a new species does not
    become a common one. It may raise them only if the read has edits, so that an exact match keeps its name.
    """
    rule = weighing.rule
    for place in range(1, len(clades)):
        if not shares[place].has_children:
            continue
        clade = clades[place]
        note = notes[place]
        mean_ratio = note.weighted / note.unaided
        rarity = max(mean_ratio**-rule.sharpness, rule.least_new)
        change = rarity + weighing.lacking_odds[clade.clade]
        if change > 1:
            power = clade.distance / (clade.distance + 1)
        elif note.has_unnamed_nearest:
            # A label such as 's__uncultured' claims no more than a new species does.
            power = 1.0
        else:
            widths = clade.distance / length / rule.species_width
            power = np.exp(-(widths**2))
        note.own = unaided_outcome(shares[place]) * note.sharpened / note.unaided * change**power


@inner_kernel
def mix_with_unaided(
    clades: np.ndarray, likeliest: int, weighing: Weighing, shares: np.ndarray, notes: np.ndarray
) -> None:
    """Leave some probability as the read alone had it, and all of it if the likeliest taxon is not listed."""
    unaided_total = 0.0
    weighted_total = 0.0
    for place in range(1, len(clades)):
        unaided_total += unaided_outcome(shares[place])
        weighted_total += notes[place].own
    # The trust is 0 at a ratio of 1, which an unlisted taxon has, and nears 1 - distrust as the ratio grows.
    trust = (1 - weighing.rule.distrust) * (1 - notes[likeliest].ratio ** -weighing.rule.sharpness)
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
def unaided_outcome(record: Any) -> float:
    """Return the probability of a taxon, or of a new child of a higher clade, from the read alone."""
    return record.mass * record.new if record.has_children else record.mass


@inner_kernel
def may_give_way(unnamed: int, named: int, weighing: Weighing) -> bool:
    """Return whether the prior lets a clade of the tree that has no name give its share to a named one."""
    return weighing.listed[named] >= weighing.listed[unnamed]
