"""Class weights, as neighbors takes them. `kernels.weighing` applies them."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.expectations import fitted_shares
from q2_taxoclass.reference.library import Library


class WeighingRule(NamedTuple):
    """A model stores these."""

    # The scores allow for mislabelled references, so they rule no clade out, and class weights that span many orders of
    # magnitude would outvote the read. With weights, the odds between known clades are therefore raised to
    # `sharpness`, and the weights to `weight_power`. That gains 0.017 in the study, and costs calibration.
    sharpness: float = 3
    weight_power: float = 2


class Prior(NamedTuple):
    sharpness: float  # the power to which the odds between known clades are raised
    name_margin: float  # edits by which a named reference may be further than an unnamed one, and still give its genus
    ratios: np.ndarray  # for each clade of a taxon, its class weight over the share that the network takes it to have
    weights: np.ndarray  # for each clade, the greatest class weight in it

    @classmethod
    def of(cls, library: Library, constants: Constants, rule: WeighingRule, weights: np.ndarray | None) -> "Prior":
        tree = library.tree
        ratios = np.ones(len(tree.nodes))
        if weights is None:
            return cls(1.0, constants.name_margin, ratios, ratios)
        ratios[tree.leaves] = ((weights / fitted_shares(library, constants)) ** rule.weight_power).clip(min=1e-100)
        heaviest = np.zeros(len(tree.nodes) + 1)
        np.maximum.at(heaviest, tree.lineages[tree.leaves], weights[:, None])
        return cls(rule.sharpness, 0.0, ratios, heaviest[:-1])
