"""How much of a study is new to the reference, judging by the identities of all its features together."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.neighbors.expectations import N_KINDS

# Edits per base at which the bins end. The first holds exact matches, and the rest widen as the trials thin out.
EDGES = np.array([1e-4, 0.005, 0.01, 0.015, 0.02, 0.03, 0.04, 0.055, 0.07, 0.09, 0.11, 0.14, 0.18, 0.24, 0.32])
SHAPE = (N_KINDS, len(EDGES) + 1)
SPARE_TRIALS = 0.05  # Each kind is taken to have so many more in every bin, so that no identity is impossible.
PRIOR_FEATURES = 5  # The assumed shares count as so many features, which steadies the estimate for a small study.
N_STEPS = 300  # of expectation-maximisation


class Novelty(NamedTuple):
    """Column l is for being new at level l or higher."""

    estimated: np.ndarray  # a row for each feature: its probability, by the study's estimated shares
    assumed_shares: np.ndarray


def count_trials(kinds: np.ndarray, edits: np.ndarray) -> np.ndarray:
    """Return the number of trials of each kind in each bin of edits per base, as a flat array."""
    cells = np.ravel_multi_index((kinds, np.searchsorted(EDGES, edits)), SHAPE)
    return np.bincount(cells, minlength=np.prod(SHAPE)).astype(np.int32)


def estimate_novelty(trial_counts: np.ndarray, assumed: np.ndarray, identities: np.ndarray) -> Novelty:
    """Find, by expectation-maximisation, the mixture of the kinds of trials that has these identities.

    Exact matches keep the assumed odds. Many new species share a short amplicon with a known one, and no identity can
    tell a study of those from one of known species.
    """
    counts = trial_counts.reshape(SHAPE)
    assumed = np.where(counts.any(axis=1), assumed, 0)
    assumed /= assumed.sum()
    counts = counts + SPARE_TRIALS
    bins = np.searchsorted(EDGES, 1 - identities)

    # These two have the share of the features that are of each kind (rows) and in each bin (columns), up to a factor
    # for each column.
    expected = _each_row_to_one(counts) * assumed[:, None]
    found = expected.copy()
    found[:, 1:] = _fit_mixture(
        _each_row_to_one(counts[:, 1:]),
        n_features=np.bincount(bins, minlength=SHAPE[1])[1:],
        assumed=expected[:, 1:].sum(axis=1),
    )
    return Novelty(_chances_by_bin(found)[bins], assumed.cumsum())


def _fit_mixture(likelihoods: np.ndarray, n_features: np.ndarray, assumed: np.ndarray) -> np.ndarray:
    """Return the expected number of features of each kind in each bin. `n_features` has the number in each bin."""
    prior = PRIOR_FEATURES * assumed / assumed.sum()
    sizes = prior
    for _ in range(N_STEPS):
        sizes = prior + sizes * (likelihoods @ (n_features / (sizes @ likelihoods)))
    return likelihoods * sizes[:, None]


def _each_row_to_one(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=1, keepdims=True)


def _chances_by_bin(shares: np.ndarray) -> np.ndarray:
    """Return a row for each bin, with the probability that a feature in it is new at each level or a higher one."""
    return _each_row_to_one(shares.T).cumsum(axis=1)
