"""The step from neighbors' scores to its posterior once more, in plain NumPy and for one read at a time.

The kernels work on shares of each parent. This works on outcomes: a read is of one taxon, or of a new child of one
higher clade. `outcomes[place]` is the probability of the outcome of the clade in that place, and they sum to 1.
There is no prior here; tests/test_prior.py holds that stage to its formula.
"""

import numpy as np

from q2_taxoclass.core.names import Kind
from q2_taxoclass.reference.clades import SPECIES


class Read:
    """The clades in which one read has hits. Place 0 is the root."""

    def __init__(self, clades, length, tree):
        self.length = length
        self.parents = clades["parent"]
        self.levels = tree.levels[clades["clade"]]
        self.scores = clades["score"].astype(float)
        self.distances = clades["distance"]
        self.named_distances = clades["named_distance"]
        self.genus_distances = clades["genus_distance"]
        self.furthest_copies = clades["furthest_copy"]
        self.n_near = clades["n_near"]
        self.places = np.arange(len(clades))
        self.is_species = (self.levels == SPECIES) & (tree.kinds[clades["clade"]] <= Kind.STRAIN) & (self.places > 0)
        # contains[a, b] says whether clade b is clade a or lies within it.
        self.contains = np.eye(len(clades), dtype=bool)
        for place in self.places[1:]:
            self.contains[:, place] |= self.contains[:, self.parents[place]]

    def children(self, place):
        return np.flatnonzero(self.parents == place)

    def mass(self, outcomes, place):
        return outcomes[self.contains[place]].sum()

    def set_mass(self, outcomes, place, mass):
        """Scale all the outcomes within a clade alike."""
        outcomes[self.contains[place]] *= mass / self.mass(outcomes, place)


def by_scores(read, new_odds):
    """Let the probability flow down the tree, with a softmax among each clade's children and a new one."""
    mass = np.ones(len(read.places))
    outcomes = np.ones(len(read.places))
    for place in read.places:
        children = read.children(place)
        new = 1.0
        if len(children):
            odds = np.exp(read.scores[children])
            with np.errstate(divide="ignore"):  # No domain is new.
                new = 1 / (1 + (odds / new_odds[read.levels[children]]).sum())
            mass[children] = mass[place] * (1 - new) * odds / odds.sum()
        outcomes[place] = mass[place] * new
    return outcomes


def genome_variation(read, constants):
    return max(np.floor(constants.resolution * read.length - constants.least_resolved), 0)


def tied_species(read, constants):
    """Return the places of the nearest species, and of those that the read cannot tell from it."""
    species = np.flatnonzero(read.is_species)
    if not len(species):
        return species
    distances = read.distances[species]
    least = distances.min()
    own_variation = read.furthest_copies[species[distances == least]].max()
    allowed = own_variation if least == 0 else genome_variation(read, constants)
    return species[distances <= least + allowed + constants.equal_within]


def absorb_new_species(read, outcomes, constants):
    """A genus of which the read matches several species keeps nothing for a new one."""
    tied = tied_species(read, constants)
    if len(tied) and read.distances[tied].min() <= genome_variation(read, constants):
        genera, n_tied = np.unique(read.parents[tied], return_counts=True)
        for genus in genera[n_tied > 1]:
            mass = read.mass(outcomes, genus)
            outcomes[genus] = 0
            read.set_mass(outcomes, genus, mass)


def level_ties(read, outcomes, constants):
    """Tied species get equal probabilities."""
    tied = tied_species(read, constants)
    total = sum(read.mass(outcomes, species) for species in tied)
    for species in tied:
        read.set_mass(outcomes, species, total / len(tied))


def doubt_labels(read, outcomes, constants):
    """Each species leaves a little with its genus."""
    for species in np.flatnonzero(read.is_species):
        mass = read.mass(outcomes, species)
        doubted = mass * constants.label_error / read.n_near[species]
        read.set_mass(outcomes, species, mass - doubted)
        outcomes[read.parents[species]] += doubted


def prefer_names(read, outcomes, constants):
    """A clade whose nearest reference has no name gives way to the named siblings that are as near."""
    has_name = read.named_distances == read.distances
    for unnamed in np.flatnonzero(~has_name & (read.places > 0)):
        margin = constants.name_margin if read.levels[unnamed] < SPECIES else 0
        is_near = read.distances <= read.distances[unnamed] + constants.equal_within + margin
        hand_over(read, outcomes, unnamed, has_name & is_near)


def prefer_genera(read, outcomes, constants):
    """One whose nearest reference has a name but no genus gives way to those that have a genus and more references."""
    has_name = read.named_distances == read.distances
    has_genus = read.genus_distances == read.distances
    for unnamed in np.flatnonzero(has_name & ~has_genus & (read.places > 0)):
        is_near = read.distances <= read.distances[unnamed] + constants.equal_within
        hand_over(read, outcomes, unnamed, has_genus & is_near & (read.n_near > read.n_near[unnamed]))


def hand_over(read, outcomes, giver, may_take):
    takers = np.flatnonzero(may_take & (read.parents == read.parents[giver]))
    is_taking = read.contains[takers].any(axis=0)
    if outcomes[is_taking].any():
        outcomes[is_taking] *= 1 + read.mass(outcomes, giver) / outcomes[is_taking].sum()
        outcomes[read.contains[giver]] = 0


STAGES = (absorb_new_species, level_ties, doubt_labels, prefer_names, prefer_genera)


def outcomes_of(read, new_odds, constants, stages=STAGES):
    outcomes = by_scores(read, new_odds)
    for stage in stages:
        stage(read, outcomes, constants)
    return outcomes
