"""The stage of `posterior` that applies class weights."""

import numpy as np

from q2_taxoclass.classifiers.neighbors.kernels.shares import LEAST_SHARE
from q2_taxoclass.classifiers.neighbors.prior import Prior
from q2_taxoclass.reference.clades import Tree
from q2_taxoclass.runtime.jit import inner_kernel

# What `weigh` notes for each of a read's clades
WEIGHING = np.dtype([("ratio", np.float64)])


@inner_kernel
def sharpened(odds: float, prior: Prior) -> float:
    """Return the odds with which a clade competes with its known siblings."""
    return odds if prior.sharpness == 1 else odds**prior.sharpness


@inner_kernel
def weigh(clades: np.ndarray, tree: Tree, length: float, prior: Prior, shares: np.ndarray, notes: np.ndarray) -> None:
    """Apply Bayes' rule with the class weights to each clade's `share` and `new`, from the taxa upward.

    A new child is as rare as its known siblings if they are rare, and no commoner if they are common.
    """
    for place in range(len(clades)):
        notes[place].ratio = 0
    for place in range(len(clades) - 1, 0, -1):
        own = shares[place]
        ratio = prior.ratios[clades[place].clade]
        if own.has_children:
            known = (1 - own.new) * notes[place].ratio
            new = own.new * min(notes[place].ratio, 1)
            ratio = known + new
            own.new = new / ratio
        own.share = max(own.share * ratio, LEAST_SHARE)
        notes[clades[place].parent].ratio += own.share
    for place in range(1, len(clades)):
        shares[place].share /= notes[clades[place].parent].ratio


@inner_kernel
def may_give_way(unnamed: int, named: int, prior: Prior) -> bool:
    """Return whether the weights let a clade of the tree that has no name give its share to a named one."""
    return prior.weights[named] >= prior.weights[unnamed]
