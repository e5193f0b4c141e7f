"""Neighbors' steps for a batch of reads: search, score the clades, apply the prior."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.expectations import odds_of_new_clades
from q2_taxoclass.classifiers.neighbors.fitting import Fitted
from q2_taxoclass.classifiers.neighbors.scores import CladeScores
from q2_taxoclass.classifiers.neighbors.weighing import Weighing
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.prior import Prior
from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.locate.stretches import Located
from q2_taxoclass.pipeline.alignments import Alignments, Distances
from q2_taxoclass.pipeline.chimeras import ChimeraRule, Chimeras
from q2_taxoclass.pipeline.scoring import Scorer
from q2_taxoclass.reference.clades import PHYLUM, Tree
from q2_taxoclass.reference.leaving_out import LeftOut
from q2_taxoclass.reference.library import Library
from q2_taxoclass.search.hits import Hits

# Every read of a batch may match the sequence that the most taxa share. Each of those takes about 100 bytes for each
# read, so this keeps such a batch to 100 MB.
SHARED_TAXA_PER_BATCH = 1 << 20


class CladeEvidence(NamedTuple):
    """What some reads say. It does not depend on class weights or on the odds of new clades."""

    scores: CladeScores
    depths: np.ndarray  # the most ranks that each read may get, or -1


@dataclass(eq=False)
class NeighborsScorer(Scorer[CladeEvidence, Weighing]):
    library: Library
    fitted: Fitted
    constants: Constants
    chimera_rule: ChimeraRule
    novelty: float

    weighs_new_taxa = True
    limits_prior = True

    def with_library(self, library: Library) -> "NeighborsScorer":
        """Return a scorer that applies what this one has learnt to another library. This one does not change."""
        return replace(self, library=library)

    @property
    def tree(self) -> Tree:
        return self.library.tree

    def reads_per_batch(self, usual: int, n_taxa: int) -> int:
        # A batch has some hundred steps in Python, during which other threads wait.
        n_reads = min(8 * usual, self.library.reads_per_batch(int(self.constants.n_hits)))
        return max(min(n_reads, SHARED_TAXA_PER_BATCH // self._most_taxa_of_a_sequence), 1)

    @cached_property
    def _most_taxa_of_a_sequence(self) -> int:
        return int(np.diff(self.library.owners.starts).max())

    def prior(self, prior: Prior | None) -> Weighing:
        return Weighing.of(prior, self.library, self.constants)

    def evidence(self, reads: Located) -> tuple[CladeEvidence, Alignments]:
        return self.evidence_without(reads.stretches, LeftOut.nothing())

    def evidence_without(self, reads: Sequences, left_out: LeftOut) -> tuple[CladeEvidence, Alignments]:
        """Find the evidence as if the reference lacked some records, which may be others for each read."""
        hits = self.library.index.search(
            reads, int(self.constants.n_hits), compare=True, hidden=left_out.hidden, stops_early=True
        )
        return self.evidence_of(hits, left_out)

    def evidence_of(self, hits: Hits, left_out: LeftOut) -> tuple[CladeEvidence, Alignments]:
        from q2_taxoclass.classifiers.neighbors.kernels.scoring import score_clades

        scores = score_clades(hits, self.library, self.fitted.network, self.constants, left_out)
        chimeras = Chimeras.find(hits, self.library, self.chimera_rule)
        evidence = CladeEvidence(scores, self._depth_limits(scores, hits, chimeras))
        distances = partial(self._distances, scores)
        return evidence, Alignments(self.library, hits, scores.distances, chimeras, distances)

    def posterior(self, evidence: CladeEvidence, weighing: Weighing) -> Posterior:
        from q2_taxoclass.classifiers.neighbors.kernels.posterior import posterior_of

        new_odds = odds_of_new_clades(self.constants, self.novelty)
        posterior = posterior_of(evidence.scores, self.tree, new_odds, weighing, self.constants)
        return posterior.limited(evidence.depths, self.library.taxonomy)

    def _depth_limits(self, scores: CladeScores, hits: Hits, chimeras: Chimeras) -> np.ndarray:
        """Limit a chimera to its parents' common ancestor, and a far read to the ranks within whose reach it is."""
        depths = chimeras.depths.copy()
        is_beyond = scores.divergences(hits.gaps)[:, None] > self.fitted.reaches
        far = np.flatnonzero(is_beyond.any(axis=1))
        if len(far):
            first_unreached = PHYLUM + is_beyond[far].argmax(axis=1)
            reached = self._depths_above(first_unreached, scores.nearest_leaves(far))
            depths[far] = np.where(depths[far] < 0, reached, np.minimum(reached, depths[far]))
        return depths

    def _depths_above(self, levels: np.ndarray, leaves: np.ndarray) -> np.ndarray:
        """Return how many names the label of each of these clades has above a level."""
        lineages = self.tree.lineages[leaves]
        is_above = (lineages >= 0) & (self.tree.levels[lineages] < levels[:, None])
        return np.where(is_above, self.library.label_depths_of(lineages), 0).max(axis=1)

    def _distances(self, scores: CladeScores) -> Distances:
        from q2_taxoclass.classifiers.neighbors.kernels.scoring import list_taxa

        offsets = np.zeros_like(scores.offsets)
        taxa = np.empty(len(scores.clades), np.int32)
        excess = np.empty(len(scores.clades), np.float32)
        list_taxa(scores, self.tree, offsets, taxa, excess)
        return Distances(offsets, taxa[: offsets[-1]], excess[: offsets[-1]])
