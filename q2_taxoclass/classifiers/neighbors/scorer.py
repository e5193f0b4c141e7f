"""Neighbors' steps for a batch of reads: search, score the clades, apply the prior."""

from functools import partial
from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.features import CladeScores
from q2_taxoclass.classifiers.neighbors.network import Network
from q2_taxoclass.classifiers.neighbors.prior import Prior
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.sequences import owners_of
from q2_taxoclass.locate.stretches import Located
from q2_taxoclass.pipeline.alignments import Alignments, Distances
from q2_taxoclass.pipeline.chimeras import ChimeraRule, Chimeras
from q2_taxoclass.pipeline.scoring import Scorer
from q2_taxoclass.reference.clades import DOMAIN, N_LEVELS, SPECIES
from q2_taxoclass.reference.library import Library
from q2_taxoclass.search.hits import Hits


class Evidence(NamedTuple):
    """All that is found out about some reads. It does not depend on class weights or on the odds of new clades."""

    scores: CladeScores
    chimeras: Chimeras


class NeighborsScorer(Scorer[Evidence, Prior]):
    def __init__(
        self, library: Library, network: Network, constants: Constants, rule: ChimeraRule, novelty: float
    ) -> None:
        self.rule, self.novelty = rule, novelty
        self.library, self.network, self.constants, self.tree = library, network, constants, library.tree

    def reads_per_batch(self, usual: int, n_taxa: int) -> int:
        return min(usual, self.library.reads_per_batch(int(self.constants.n_hits)))

    def prior(self, weights: np.ndarray | None, shares_ties: bool) -> Prior:
        taxonomy, tree, constants = self.library.taxonomy, self.tree, self.constants
        is_above_species = np.arange(N_LEVELS) < SPECIES
        odds = np.where(is_above_species, self.novelty / constants.fitted_novelty, 1.0)
        odds[DOMAIN] = 0  # A read that passed the screen keeps its domain.
        plain = Prior(
            odds,
            constants.sharpness,
            constants.exact_sharpness,
            shares_ties=shares_ties,
            margins=constants.name_margin * is_above_species,
            ratios=np.ones(len(taxonomy)),
            weights=np.ones(len(tree.nodes)),
        )
        if weights is None:
            return plain
        shares, heaviest = self.library.sizes**constants.size_power, np.zeros(len(tree.nodes) + 1)
        np.maximum.at(heaviest, tree.lineages[tree.leaves], weights[:, None])
        return plain._replace(
            sharpness=constants.weighted_sharpness,
            exact_sharpness=constants.weighted_sharpness,
            margins=np.zeros(len(odds)),
            ratios=((weights / shares * shares.sum()) ** constants.weight_power).clip(min=1e-100),
            weights=heaviest[:-1],
        )

    def evidence(self, reads: Located) -> tuple[Evidence, Alignments]:
        from q2_taxoclass.classifiers.neighbors.kernels.features import score_clades

        library, constants, none = self.library, self.constants, np.empty((0, 3), np.int64)
        hits = library.index.search(reads.stretches, int(constants.n_hits), compare=True)
        scores, _ = score_clades(
            hits, library.index.median_length, library.owners, self.tree, self.network, constants, none
        )
        chimeras, distances = Chimeras.find(hits, library, self.rule), partial(self._distances, scores, hits)
        return Evidence(scores, chimeras), Alignments(library, hits, scores.nearest, chimeras, distances)

    def posterior(self, evidence: Evidence, prior: Prior) -> Posterior:
        from q2_taxoclass.classifiers.neighbors.kernels.prior import apply_prior

        offsets, nodes, mass = apply_prior(evidence.scores, self.tree, prior, self.constants)
        posterior = Posterior(offsets, nodes, mass, follows_majority=True)
        is_unrelated = _least_distances(evidence.scores) >= self.constants.unrelated * evidence.scores.lengths
        depths = evidence.chimeras.depths.copy()
        depths[is_unrelated] = self.library.domain_depths[
            evidence.scores.clades["clade"][evidence.scores.offsets[:-1][is_unrelated] + 1]
        ]
        return posterior.limited(depths, self.library.taxonomy)

    def _distances(self, scores: CladeScores, hits: Hits) -> Distances:
        (offsets, clades, lengths, _), least = scores, _least_distances(scores)
        is_taxon = (clades["parent"] >= 0) & (self.tree.n_children[clades["clade"]] == 0)
        reads, clades = owners_of(offsets)[is_taxon], clades[is_taxon]
        taxa, excess = self.tree.nodes[clades["clade"]], clades["distance"] - least[reads]
        return Distances(reads, taxa, excess, least / lengths, hits.gaps / lengths)


def _least_distances(scores: CladeScores) -> np.ndarray:
    """Return the distance of each read's first clade, which is the root, or NaN if it has none."""
    return np.append(scores.clades["distance"], np.nan)[np.where(np.diff(scores.offsets), scores.offsets[:-1], -1)]
