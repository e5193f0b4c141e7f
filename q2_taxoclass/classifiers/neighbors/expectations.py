"""What the network is fitted to expect of a sample: how common each taxon is, and how often a clade is new."""

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.core.names import Kind
from q2_taxoclass.reference.clades import DOMAIN, N_LEVELS, SPECIES
from q2_taxoclass.reference.library import Library


def fitted_shares(library: Library, constants: Constants) -> np.ndarray:
    """Return how common the network takes each taxon to be: every species equally, however often it was sequenced."""
    tree = library.tree
    species = tree.at_level(SPECIES)
    is_of_species = (species >= 0) & (tree.kinds[species] != Kind.PLACEHOLDER)
    shares = np.where(is_of_species, library.sizes / tree.sizes[species], library.sizes**constants.size_power)
    return shares / shares.sum()


def odds_of_new_clades(constants: Constants, novelty: float) -> np.ndarray:
    """Return, for each level, the odds of a new clade as a multiple of those that the network was fitted with."""
    odds = np.ones(N_LEVELS)
    odds[:SPECIES] = novelty / constants.fitted_novelty
    odds[DOMAIN] = 0  # A read that passed the screen keeps its domain.
    return odds
