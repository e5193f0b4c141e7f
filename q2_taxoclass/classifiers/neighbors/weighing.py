"""A prior, laid out over the clades of neighbors' tree. `kernels.weighing` applies it."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.expectations import fitted_shares
from q2_taxoclass.core.prior import Prior, PriorRule
from q2_taxoclass.core.taxonomy import sum_over_lineages
from q2_taxoclass.reference.clades import Tree
from q2_taxoclass.reference.library import Library
from q2_taxoclass.runtime.arrays import defaults


class Weighing(NamedTuple):
    """Each array has an entry for each clade of the tree."""

    has_prior: bool
    rule: PriorRule
    ratios: np.ndarray  # of a taxon: how many times more it is expected than one that the prior does not list
    lacking_odds: np.ndarray  # the weight of its children that the reference lacks, over that of its taxa
    listed: np.ndarray  # the weight that the prior itself gives to its taxa

    @classmethod
    def of(cls, prior: Prior | None, library: Library, constants: Constants) -> "Weighing":
        tree = library.tree
        n_clades = len(tree.nodes)
        if prior is None:
            return cls(False, defaults(PriorRule), *np.zeros((3, n_clades)))

        # The network already expects a label such as 'g__; s__' as often as the many species that it pools.
        default_weights = fitted_shares(library, constants)
        unlisted = prior.unlisted_weight * default_weights / np.median(default_weights)
        ratios = np.ones(n_clades)
        ratios[tree.leaves] = 1 + prior.expected / unlisted

        lineages = tree.lineages_of_taxa()
        known = sum_over_lineages(lineages, prior.listed + unlisted, n_clades)
        listed = sum_over_lineages(lineages, prior.listed, n_clades)
        return cls(True, prior.rule, ratios, _lacking_by_clade(prior, tree) / known, listed)


def _lacking_by_clade(prior: Prior, tree: Tree) -> np.ndarray:
    """Return the prior's `lacking` for the clades that have children. The tree leaves out ranks such as subgenus."""
    is_parent = (tree.n_children > 0) & (tree.nodes >= 0)
    # A genus that the tree adds for a binomial has its parent's node, whose weight is not the genus's own.
    is_added = (tree.parents >= 0) & (tree.nodes[tree.parents] == tree.nodes)
    return np.where(is_parent & ~is_added, prior.lacking[tree.nodes], 0)
