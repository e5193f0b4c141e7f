"""What neighbors expects before it sees a read. `kernels.prior` applies it."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.core.names import Kind
from q2_taxoclass.reference.clades import DOMAIN, N_LEVELS, SPECIES
from q2_taxoclass.reference.library import Library


class Prior(NamedTuple):
    odds: np.ndarray  # for each level, the odds of a new clade as a multiple of those that the network was fitted with
    sharpness: float  # the power to which the odds between known clades are raised
    margin: float  # edits by which a named reference may be further than an unnamed one, and still give its genus
    ratios: np.ndarray  # for each clade of a taxon, its class weight over the share that the network takes it to have
    weights: np.ndarray  # for each clade, the greatest class weight in it

    @classmethod
    def of(cls, library: Library, constants: Constants, novelty: float, weights: np.ndarray | None) -> "Prior":
        tree = library.tree
        odds = np.where(np.arange(N_LEVELS) < SPECIES, novelty / constants.fitted_novelty, 1.0)
        odds[DOMAIN] = 0  # A read that passed the screen keeps its domain.
        ratios, heaviest = np.ones(len(tree.nodes)), np.zeros(len(tree.nodes) + 1)
        if weights is None:
            return cls(odds, 1.0, constants.name_margin, ratios, ratios)
        ratios[tree.leaves] = ((weights / fitted_shares(library, constants)) ** constants.weight_power).clip(min=1e-100)
        np.maximum.at(heaviest, tree.lineages[tree.leaves], weights[:, None])
        return cls(odds, float(constants.weighted_sharpness), 0.0, ratios, heaviest[:-1])


def fitted_shares(library: Library, constants: Constants) -> np.ndarray:
    """Return how common the network takes each taxon to be: every species equally, however often it was sequenced."""
    tree, species = library.tree, library.tree.at_level(SPECIES)
    is_of_species = (species >= 0) & (tree.kinds[species] != Kind.PLACEHOLDER)
    shares = np.where(is_of_species, library.sizes / tree.sizes[species], library.sizes**constants.size_power)
    return shares / shares.sum()
