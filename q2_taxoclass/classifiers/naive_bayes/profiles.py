"""K-mer profiles: the hashed k-mer counts of groups of sequences, and the likelihood of a read under each group's."""

import math

import numpy as np

from q2_taxoclass.core.sequences import N_BUCKETS, Sequences, offsets_of
from q2_taxoclass.runtime.arrays import Arrays, check_array, check_offsets
from q2_taxoclass.runtime.progress import progress
from q2_taxoclass.runtime.threads import thread_map

ALPHA = 0.001
KMER_SIZE = 7  # as in q2-feature-classifier
BASES_PER_TASK = 1 << 20


def count_kmers(sequences: Sequences, taxa: np.ndarray, n_taxa: int, k: int, n_jobs: int | str) -> Arrays:
    """Sum the features of each taxon's sequences, as the rows of a compressed sparse matrix."""
    from q2_taxoclass.classifiers.naive_bayes.kernels.profiles import sum_features

    members = np.argsort(taxa, kind="stable")
    first = offsets_of(np.bincount(taxa, minlength=n_taxa))
    task_of = np.cumsum(np.bincount(taxa, sequences.lengths, n_taxa)) // BASES_PER_TASK
    tasks = np.split(np.arange(len(task_of)), np.flatnonzero(np.diff(task_of)) + 1)

    def count(task: np.ndarray) -> tuple[np.ndarray, ...]:
        edges = first[task[0] : task[-1] + 2]
        return sum_features(*sequences.arrays, k, members[edges[0] : edges[-1]], edges - edges[0])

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
        from q2_taxoclass.classifiers.naive_bayes.kernels.profiles import MAX_GAIN, Likelihood, log_terms

        starts = arrays["starts"]
        counts = arrays["counts"]
        unit = math.log(2 + float(counts.max(initial=0)) / alpha) / MAX_GAIN
        self.terms = Likelihood(
            starts, arrays["buckets"], np.empty(len(counts), np.int32), np.empty(len(starts) - 1), unit
        )
        log_terms(counts, alpha, self.terms)

    def of(self, features: tuple[np.ndarray, ...], offsets: np.ndarray, taxa: np.ndarray) -> np.ndarray:
        """Score read i of some `hashed_kmers` against taxa[offsets[i]:offsets[i + 1]], which are in rising order."""
        from q2_taxoclass.classifiers.naive_bayes.kernels.profiles import log_scores

        return log_scores(features, self.terms, offsets, taxa, np.zeros(len(taxa)), np.zeros(len(self.terms.floors)))
