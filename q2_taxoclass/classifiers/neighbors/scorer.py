"""Neighbors' steps for a batch of reads: search, score the clades, apply the prior."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.expectations import odds_of_new_clades
from q2_taxoclass.classifiers.neighbors.scores import CladeScores
from q2_taxoclass.classifiers.neighbors.fitting import Fitted
from q2_taxoclass.classifiers.neighbors.prior import Prior, WeighingRule
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.locate.stretches import Located
from q2_taxoclass.pipeline.alignments import Alignments, Distances
from q2_taxoclass.pipeline.chimeras import ChimeraRule, Chimeras
from q2_taxoclass.pipeline.scoring import Scorer
from q2_taxoclass.reference.clades import PHYLUM, Tree
from q2_taxoclass.reference.leaving_out import LeftOut
from q2_taxoclass.reference.library import Library
from q2_taxoclass.search.hits import Hits


class Evidence(NamedTuple):
    """What some reads say. It does not depend on class weights or on the odds of new clades."""

    scores: CladeScores
    depths: np.ndarray  # the most ranks that each read may get, or -1


@dataclass(eq=False)
class NeighborsScorer(Scorer[Evidence, Prior]):
    library: Library
    fitted: Fitted
    constants: Constants
    chimera_rule: ChimeraRule
    weighing_rule: WeighingRule
    novelty: float

    def with_library(self, library: Library) -> "NeighborsScorer":
        """Return a scorer that applies what this one has learnt to another library. This one does not change."""
        return replace(self, library=library)

    @property
    def tree(self) -> Tree:
        return self.library.tree

    def reads_per_batch(self, usual: int, n_taxa: int) -> int:
        # A batch has some hundred steps in Python, during which other threads wait.
        return min(4 * usual, self.library.reads_per_batch(int(self.constants.n_hits)))

    def prior(self, weights: np.ndarray | None) -> Prior:
        return Prior.of(self.library, self.constants, self.weighing_rule, weights)

    def evidence(self, reads: Located) -> tuple[Evidence, Alignments]:
        return self.evidence_without(reads.stretches, LeftOut.nothing())

    def evidence_without(self, reads: Sequences, left_out: LeftOut) -> tuple[Evidence, Alignments]:
        from q2_taxoclass.classifiers.neighbors.kernels.scoring import score_clades

        library, constants = self.library, self.constants
        hits = library.index.search(reads, int(constants.n_hits), compare=True, hidden=left_out.hidden)
        scores = score_clades(hits, library, self.fitted.network, constants, left_out)
        chimeras = Chimeras.find(hits, library, self.chimera_rule)
        alignments = Alignments(library, hits, scores.distances, chimeras, partial(self._distances, scores, hits))
        return Evidence(scores, self._depths(scores, hits, chimeras)), alignments

    def posterior(self, evidence: Evidence, prior: Prior) -> Posterior:
        from q2_taxoclass.classifiers.neighbors.kernels.posterior import posterior_of

        new_odds = odds_of_new_clades(self.constants, self.novelty)
        posterior = posterior_of(evidence.scores, self.tree, new_odds, prior, self.constants)
        return posterior.limited(evidence.depths, self.library.taxonomy)

    def _depths(self, scores: CladeScores, hits: Hits, chimeras: Chimeras) -> np.ndarray:
        """Limit a chimera to its parents' common ancestor, and a far read to the ranks within whose reach it is."""
        tree, depths = self.tree, chimeras.depths.copy()
        is_beyond = scores.divergences(hits.gaps)[:, None] > self.fitted.reaches
        if len(far := np.flatnonzero(is_beyond.any(axis=1))):
            lineages, levels = tree.lineages[scores.nearest_leaves(far)], PHYLUM + is_beyond[far].argmax(axis=1)
            is_kept = (lineages >= 0) & (tree.levels[lineages] < levels[:, None])
            limits = (self.library.taxonomy.depths[tree.nodes[lineages]] * is_kept).max(axis=1)
            depths[far] = np.where(depths[far] < 0, limits, np.minimum(limits, depths[far]))
        return depths

    def _distances(self, scores: CladeScores, hits: Hits) -> Distances:
        from q2_taxoclass.classifiers.neighbors.kernels.scoring import list_taxa

        offsets, room, lengths = np.zeros_like(scores.offsets), len(scores.clades), scores.lengths
        taxa, excess = np.empty(room, np.int32), np.empty(room, np.float32)
        list_taxa(scores, self.tree, offsets, taxa, excess)
        rates = scores.least_distances / lengths, hits.gaps / lengths
        return Distances(offsets, taxa[: offsets[-1]], excess[: offsets[-1]], *rates)
