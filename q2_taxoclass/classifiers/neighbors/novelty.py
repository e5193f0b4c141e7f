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
    """Find, by expectation-maximisation, the mixture of the kinds of trials that has these identities.

    Exact matches keep the assumed odds. Many new species share a short amplicon with a known one, and no identity can
    tell a study of those from one of known species.
    """
    counts, bins = trial_counts.reshape(SHAPE) + UNSEEN, np.searchsorted(EDGES, 1 - identities)
    is_tried = trial_counts.reshape(SHAPE).any(axis=1)
    assumed = assumed * is_tried / (assumed @ is_tried)
    expected = counts / counts.sum(axis=1, keepdims=True) * assumed[:, None]
    likelihoods, sizes = (
        counts[:, 1:] / counts[:, 1:].sum(axis=1, keepdims=True),
        np.bincount(bins, minlength=SHAPE[1])[1:],
    )
    shares = prior = PRIOR_FEATURES * expected[:, 1:].sum(axis=1) / expected[:, 1:].sum()
    for _ in range(N_STEPS):
        shares = shares * (likelihoods @ (sizes / (shares @ likelihoods))) + prior
    found = np.column_stack([expected[:, 0], likelihoods * shares[:, None]])
    estimated, by_assumption = ((one / one.sum(axis=0)).cumsum(axis=0).T[bins] for one in (found, expected))
    return Novelty(estimated, by_assumption, assumed.cumsum())
