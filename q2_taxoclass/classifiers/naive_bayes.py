"""Multinomial naive Bayes on hashed k-mers."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from q2_taxoclass.classifiers.base import Classifier, Model
from q2_taxoclass.core.arrays import Arrays, check_array, check_offsets
from q2_taxoclass.core.parameters import parameter
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.progress import progress
from q2_taxoclass.core.reference import Reference
from q2_taxoclass.core.scoring import Scorer
from q2_taxoclass.core.sequences import N_BUCKETS, Sequences, offsets_of
from q2_taxoclass.core.threads import thread_map

ALPHA, KMER_SIZE = 0.001, 7  # as in q2-feature-classifier
BASES_PER_TASK = 1 << 20


@dataclass(kw_only=True, eq=False, repr=False)
class NaiveBayes(Classifier):
    """Naive Bayes classifier.

    The model of q2-feature-classifier: multinomial naive Bayes on hashed k-mers, with class weights as its prior.
    It gives the same probabilities in a small fraction of the time and memory.
    """

    method = "naive-bayes"
    citations = ("bokulich2018optimizing",)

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


def count_kmers(sequences: Sequences, taxa: np.ndarray, n_taxa: int, k: int, n_jobs: int | str) -> Arrays:
    """Sum the features of each taxon's sequences, as the rows of a compressed sparse matrix."""
    from q2_taxoclass.classifiers.kernels.naive_bayes import sum_features

    members = np.argsort(taxa, kind="stable")
    first = offsets_of(np.bincount(taxa, minlength=n_taxa))
    task_of = np.cumsum(np.bincount(taxa, sequences.lengths, n_taxa)) // BASES_PER_TASK
    tasks = np.split(np.arange(len(task_of)), np.flatnonzero(np.diff(task_of)) + 1)

    def count(task: np.ndarray) -> tuple[np.ndarray, ...]:
        return sum_features(*sequences.arrays, k, members, first[task[0] : task[-1] + 2])

    parts = []
    with progress("Counting k-mers", "taxa", len(task_of)) as advance:
        for part in thread_map(count, tasks, n_jobs):
            parts.append(part)
            advance(len(part[0]))
    sizes, buckets, counts = map(np.concatenate, zip(*parts, strict=True))
    return {"starts": offsets_of(sizes), "buckets": buckets, "counts": counts}


def check_counts(arrays: Arrays, n_taxa: int) -> None:
    buckets = check_array(arrays, "buckets", np.uint16, below=N_BUCKETS)
    check_array(arrays, "counts", np.float32, len(buckets), below=1e12)
    check_offsets(arrays, "starts", n_taxa, len(buckets))


class Likelihoods:
    """Exact log likelihoods of chosen taxa."""

    def __init__(self, arrays: Arrays, alpha: float) -> None:
        from q2_taxoclass.classifiers.kernels.naive_bayes import MAX_GAIN, Likelihood, log_terms

        starts, counts = arrays["starts"], arrays["counts"]
        unit = math.log(2 + float(counts.max(initial=0)) / alpha) / MAX_GAIN
        gains, floors = log_terms(starts, counts, alpha, unit)
        self.terms = Likelihood(starts, arrays["buckets"], gains, floors, unit)

    def of(self, features: tuple[np.ndarray, ...], offsets: np.ndarray, taxa: np.ndarray) -> np.ndarray:
        """Score read i of some `hashed_kmers` against the ascending taxa[offsets[i]:offsets[i + 1]]."""
        from q2_taxoclass.classifiers.kernels.naive_bayes import STRIP, log_likelihoods
        from q2_taxoclass.classifiers.kernels.rows import aligned_zeros

        return log_likelihoods(*features, self.terms, offsets, taxa, aligned_zeros((N_BUCKETS, STRIP), np.uint32))


class NaiveBayesScorer(Scorer):
    """Scores every taxon in 8-bit arithmetic, then those that matter exactly. docs/algorithms.md has the bound."""

    def __init__(self, arrays: Arrays, alpha: float, k: int) -> None:
        from q2_taxoclass.classifiers.kernels.naive_bayes import BLOCK, quantize
        from q2_taxoclass.classifiers.kernels.rows import aligned_zeros

        self.k = k
        self.likelihoods = Likelihoods(arrays, alpha)
        self.table = aligned_zeros((math.ceil((len(arrays["starts"]) - 1) / BLOCK), N_BUCKETS, BLOCK), np.uint8)
        self.step = quantize(self.likelihoods.terms, self.table)

    def posterior(self, reads: Sequences, log_prior: np.ndarray) -> Posterior:
        from q2_taxoclass.classifiers.kernels.naive_bayes import candidates
        from q2_taxoclass.core.kernels.hashing import hashed_kmers

        features = hashed_kmers(*reads.arrays, self.k)
        offsets, taxa = candidates(*features, self.table, self.step, log_prior)
        return Posterior.from_log_scores(offsets, taxa, self.likelihoods.of(features, offsets, taxa) + log_prior[taxa])
