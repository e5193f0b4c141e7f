"""Sharing each read among its near taxa, by what all the reads of its sample say."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.abundance.evidence import STEPS_PER_EDIT, Entries, Evidence, nats_per_edit

KNOWN_SHARE = 0.1  # At least so many of a sample's reads are taken to be of organisms that the reference has.
# Whatever more sets a sample apart from the references is divergence. Illumina has errors without gaps, and Nanopore
# a gap for every two or three errors.
GAPLESS_ERRORS, ERRORS_PER_GAP = 0.005, 3.5
# So many reads are taken from every taxon at each step, and a little is given back, so that a taxon which only a
# misread resembles dies out, and one with a single clear read does not.
SPARSITY, LEAST_READS = 1, 0.01
MAX_STEPS, CONVERGED = 500, 0.01  # The steps end when no taxon's count moves by so many reads.
# Every so many steps, a taxon that gets under this share of a row is dropped from it, which makes the later ones cheap.
PRUNING_STEPS, NEGLIGIBLE = 4, 1e-6
TIED = 0.9  # edits, or nats


class Mixture(NamedTuple):
    shares: Entries  # of each row in each taxon, as float32
    excess: np.ndarray  # for each row, the edits by which its likeliest taxon is further than its nearest
    likeliest: np.ndarray  # that taxon
    is_tied: np.ndarray  # whether several taxa are nearest
    error_rate: float


def fit_mixture(evidence: Evidence, copies: np.ndarray, n_taxa: int) -> Mixture:
    """`copies` has the number of each distinct read."""
    from q2_taxoclass.abundance.kernels.mixture import describe_rows, sum_nearest

    reads, excess, used = evidence.reads, evidence.excess, evidence.reads.rows >= 0
    sizes, n_rows = np.bincount(reads.rows[used], copies[used]), len(evidence.known_depths)
    divergences = np.bincount(reads.rows[used], (copies * reads.divergences)[used]) / sizes
    sums, is_tied = np.zeros((n_taxa, 2)), np.empty(n_rows, bool)
    sum_nearest(excess, TIED * STEPS_PER_EDIT, sizes, divergences, sums, is_tied)
    gap_rate = np.average(reads.gap_rates[used], weights=copies[used])
    error_rate = min(_least_divergence(*sums[sums[:, 0] > 0].T), GAPLESS_ERRORS + ERRORS_PER_GAP * gap_rate)

    nats = nats_per_edit((divergences + error_rate) / 2)  # Reads of one sample differ in quality.
    shares, steps = expected_shares(excess, nats / STEPS_PER_EDIT, sizes, n_taxa)
    likeliest, its_steps = np.empty((2, n_rows), np.int32)
    describe_rows(shares, steps, likeliest, its_steps)
    return Mixture(shares, its_steps / STEPS_PER_EDIT, likeliest, is_tied, float(error_rate))


def _least_divergence(sizes: np.ndarray, divergences: np.ndarray) -> float:
    """Return the mean divergence of the taxa that match their references best, which is all sequencing error."""
    order = np.argsort(means := divergences / sizes, kind="stable")
    return float(means[order][np.searchsorted(np.cumsum(sizes[order]), KNOWN_SHARE * sizes.sum())])


def expected_shares(excess: Entries, nats: np.ndarray, sizes: np.ndarray, n_taxa: int) -> tuple[Entries, np.ndarray]:
    """Return each row's share in each taxon that gets any, by expectation-maximisation, and those entries' steps.

    Row i stands for sizes[i] reads, and each step of `excess` costs it nats[i]. `excess` is used up.
    """
    from q2_taxoclass.abundance.kernels.mixture import count_reads, prune, write_likelihoods

    offsets, taxa, steps = excess
    likelihoods = Entries(offsets, taxa, np.empty(len(steps), np.float32))
    write_likelihoods(excess, nats, likelihoods.values)
    abundances, counts = np.ones(n_taxa), np.zeros(n_taxa)
    for step in range(1, MAX_STEPS + 1):
        earlier, counts = counts, np.zeros(n_taxa)
        count_reads(likelihoods, sizes, abundances, counts)
        abundances = np.maximum(counts - SPARSITY, LEAST_READS)
        if abs(counts - earlier).max() < CONVERGED:
            break
        if step % PRUNING_STEPS == 0:
            prune(likelihoods, steps, abundances, NEGLIGIBLE, False)
    prune(likelihoods, steps, abundances, NEGLIGIBLE, True)
    return Entries(offsets, taxa[: offsets[-1]], likelihoods.values[: offsets[-1]]), steps
