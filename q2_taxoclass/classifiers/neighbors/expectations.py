"""What the network is fitted to expect of a sample: how common each taxon is, and how often a clade is new."""

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.core.names import Kind
from q2_taxoclass.reference.clades import DOMAIN, N_LEVELS, PHYLUM, SPECIES, STRAIN
from q2_taxoclass.reference.library import Library

# A read's kind is the first level at which it is new to the reference. One that is new only as a strain is of a known
# species, and a copy is of the very strain that the reference has.
KNOWN = STRAIN
COPY = N_LEVELS
N_KINDS = COPY + 1

# The shares of a real sample's reads that are taken to be of a new domain, phylum, class, order, family, genus and
# species. The rest are of known species.
NEW_SHARES = [0, 0.0015, 0.0015, 0.002, 0.004, 0.012, 0.22]
LEAST_OTHER_STRAINS = 0.1
# A few dozen records say little about strains, and their trials would carry most of the weight. A reference with fewer
# records of named species than this is therefore counted as if lone ones made up the number.
FEW_RECORDS = 500
# Copies are what teaches that an exact match to a lone record is good. With a share of 0.16, one in fifteen of the
# copies in a reference of fish lost its species. Where this limit applies, the other shares shrink to make room.
LEAST_COPIES = 0.45
# A reference with fewer taxa than this lacks whole phyla more often, by a factor of up to MOST_PHYLUM_FACTOR.
FEW_TAXA = 1000
MOST_PHYLUM_FACTOR = 10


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


def sample_shares(library: Library, constants: Constants) -> np.ndarray:
    """Return the share of a sample's reads that are taken to be of each kind. Trials are weighted to match."""
    tree = library.tree
    # A record can be tried as another strain only if its species has a second one. Copies stand in for the rest.
    known = 1 - sum(NEW_SHARES)
    other_strains = max(known * share_with_other_strains(library), LEAST_OTHER_STRAINS)
    copies = max(known - other_strains, LEAST_COPIES)
    shares = np.array([*NEW_SHARES, other_strains, copies])
    shares[PHYLUM] *= np.clip(FEW_TAXA / len(library.taxonomy), 1, MOST_PHYLUM_FACTOR)

    # Where the references have no name, nothing is new: such a read is one more of the unnamed.
    taxon_shares = fitted_shares(library, constants)
    for level in range(PHYLUM, KNOWN):
        clades = tree.at_level(level)
        is_named = (clades >= 0) & (tree.n_named[tree.leaves] > tree.n_ancestors[clades])
        skips_level = (clades < 0) & (tree.levels[tree.leaves] > level)
        shares[KNOWN] += shares[level] * taxon_shares[~is_named & ~skips_level].sum()
        shares[level] *= taxon_shares[is_named].sum()
    return shares / shares.sum()


def share_with_other_strains(library: Library) -> float:
    """Return the share of the records of named species whose species has more than one."""
    tree = library.tree
    sizes = tree.sizes[(tree.levels == SPECIES) & (tree.kinds <= Kind.STRAIN)]
    return sizes[sizes > 1].sum() / max(sizes.sum(), FEW_RECORDS)
