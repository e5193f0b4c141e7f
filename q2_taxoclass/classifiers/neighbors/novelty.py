"""How much of a study is new to the reference, judging by the identities of all its features together."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.neighbors.trials import COPY

# Edits per base at which the bins end. The first holds exact matches, and the rest widen as the trials thin out.
EDGES = np.array([1e-4, 0.005, 0.01, 0.015, 0.02, 0.03, 0.04, 0.055, 0.07, 0.09, 0.11, 0.14, 0.18, 0.24, 0.32])
SHAPE = COPY + 1, len(EDGES) + 1
UNSEEN = 0.05  # trials that each kind is taken to have in every bin
PRIOR_FEATURES = 5  # The assumed shares count as so many features, which steadies the estimate for a small study.
N_STEPS = 300


class Novelty(NamedTuple):
    """Column l is for being new at level l or higher, by the study's estimated shares and by the assumed ones."""

    estimated: np.ndarray  # a row for each feature: its probability
    assumed: np.ndarray  # likewise
    assumed_shares: np.ndarray


def count_trials(kinds: np.ndarray, edits: np.ndarray) -> np.ndarray:
    """Return the number of trials of each kind in each bin of edits per base, as a flat array."""
    cells = np.ravel_multi_index((kinds, np.searchsorted(EDGES, edits)), SHAPE)
    return np.bincount(cells, minlength=np.prod(SHAPE)).astype(np.int32)


def estimate_novelty(trial_counts: np.ndarray, assumed: np.ndarray, identities: np.ndarray) -> Novelty:
    """Find, by expectation-maximisation, the mixture of the kinds of trials that has these identities."""
    counts, bins = trial_counts.reshape(SHAPE), np.searchsorted(EDGES, 1 - identities)
    likelihoods = (counts + UNSEEN) / (counts + UNSEEN).sum(axis=1, keepdims=True)
    assumed = assumed * counts.any(axis=1) / (assumed @ counts.any(axis=1))

    def by_bin(shares: np.ndarray) -> np.ndarray:
        return (likelihoods * shares[:, None] / (shares @ likelihoods)).T

    shares, sizes = assumed, np.bincount(bins, minlength=SHAPE[1])
    for _ in range(N_STEPS):
        shares = (sizes @ by_bin(shares) + PRIOR_FEATURES * assumed) / (len(bins) + PRIOR_FEATURES)
    return Novelty(by_bin(shares).cumsum(axis=1)[bins], by_bin(assumed).cumsum(axis=1)[bins], assumed.cumsum())
