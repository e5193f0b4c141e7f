"""Multinomial naive Bayes on hashed k-mers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from q2_taxoclass.classifiers.base import Classifier, Model
from q2_taxoclass.classifiers.naive_bayes.profiles import ALPHA, KMER_SIZE, Likelihoods, check_counts, count_kmers
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.pipeline.scoring import Scorer, SequenceScorer
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.runtime.arrays import Arrays
from q2_taxoclass.runtime.parameters import parameter

# Sums in a batch's first pass, at two bytes each. malloc reuses blocks under 32 MB, and clears larger ones.
MAX_SUMS = 15 << 20


@dataclass(kw_only=True, eq=False, repr=False)
class NaiveBayes(Classifier):
    """Naive Bayes classifier.

    The model of q2-feature-classifier: multinomial naive Bayes on hashed k-mers, with class weights as its prior.
    It gives the same probabilities in a small fraction of the time and memory.
    """

    method = "naive-bayes"
    citations = ("bokulich2018optimizing",)
    merges_labels = False  # It would then be another model than q2-feature-classifier's.

    alpha: float = parameter(
        ALPHA,
        "Count added to every k-mer of every taxon. Larger values forgive mismatches more and lower the confidences.",
        low=1e-10,
        high=1e6,
    )
    kmer_size: int = parameter(
        KMER_SIZE,
        "Length of the k-mers. Longer ones tell close relatives apart better and place novel reads worse.",
        low=1,
        high=64,
    )

    def _train(self, reference: Reference, weights: np.ndarray | None, summary: dict[str, Any]) -> Arrays:
        return count_kmers(
            reference.sequences, reference.taxa, len(reference.taxonomy), int(self.kmer_size), self.n_jobs
        )

    def _check(self, model: Model) -> None:
        check_counts(model.arrays, len(model.taxonomy))

    def _make_scorer(self, model: Model) -> Scorer:
        return NaiveBayesScorer(model.arrays, model.settings["alpha"], model.settings["kmer_size"])


class NaiveBayesScorer(SequenceScorer):
    """Puts an upper bound on every taxon's score, and then scores those that matter exactly."""

    def __init__(self, arrays: Arrays, alpha: float, k: int) -> None:
        from q2_taxoclass.classifiers.naive_bayes.kernels.levels import build_levels

        super().__init__(len(arrays["starts"]) - 1)
        self.k = k
        self.levels, self.remainders = build_levels(Likelihoods(arrays, alpha).terms)

    def reads_per_batch(self, usual: int, n_taxa: int) -> int:
        # The second pass goes through the gains of the large taxa once in each batch, so batches are large.
        return min(4 * usual, MAX_SUMS // len(self.levels.taxa))

    def posterior(self, reads: Sequences, log_prior: np.ndarray) -> Posterior:
        from q2_taxoclass.classifiers.naive_bayes.kernels.candidates import make_shortlists
        from q2_taxoclass.classifiers.naive_bayes.kernels.profiles import HashedKmers, log_scores
        from q2_taxoclass.core.kernels.hashing import hashed_kmers

        levels = self.levels
        remainders = self.remainders
        features = HashedKmers(*hashed_kmers(*reads.arrays, self.k))
        by_column = log_prior[levels.taxa]
        offsets, columns, sums = make_shortlists(features, levels, remainders, by_column)
        scores = log_scores(features, remainders, offsets, columns, sums, by_column, levels.n_simple)
        # Single precision is several times as quick, and its errors are a hundredth of what the first pass may drop.
        return Posterior.from_log_scores(offsets, levels.taxa.take(columns), scores, np.float32)
