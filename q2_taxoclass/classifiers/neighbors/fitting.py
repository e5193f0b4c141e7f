"""Fitting the network to a reference, starting from one that was fitted to several."""

from functools import partial
from importlib import resources
from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.expectations import KNOWN, N_KINDS, sample_shares
from q2_taxoclass.classifiers.neighbors.network import Examples, Network, Schedule, descend
from q2_taxoclass.classifiers.neighbors.novelty import count_trials
from q2_taxoclass.classifiers.neighbors.trials import Outcomes, draw_trials, run_trials
from q2_taxoclass.reference.clades import FAMILY, PHYLUM
from q2_taxoclass.reference.library import Library
from q2_taxoclass.runtime.progress import progress
from q2_taxoclass.runtime.threads import thread_map

DEFAULT_NETWORK = "default_network.tsv"  # made by benchmarks/default_network.py

# More trials or passes gained nothing on the tuning eighth. With fewer, UNITE's genera lost 0.01 of F-measure.
MAX_TRIALS = 6000
MAX_TRIAL_BASES = 4e6
TRIALS_PER_SEQUENCE = 2
SCHEDULE = Schedule(epochs=4, learning_rate=0.007, ridge=2)

# A rank's reach is the divergence past which a read gets no name at that rank. It holds this percentage of the trials
# that are new just below the rank. The others lose little by it, because they seldom reach the confidence anyway. A
# wider reach lets in other organisms: with 95, a reference of fish gives its class to half of the 12S reads of mammals.
PERCENT_REACHED = 90
LEAST_REACH = 0.1  # The noisiest reads that we take have so many substitutions per base.
# Unrelated sequences differ by 0.44 edits per base, as the search counts them. From this many, a read has matched only
# flanks. Of UNITE's held-out reads, 99% stay under it.
GREATEST_REACH = 0.38


class Fitted(NamedTuple):
    network: Network
    reaches: np.ndarray  # of phylum, class and order
    trial_counts: np.ndarray  # for `estimate_novelty`


def fit_network(library: Library, constants: Constants, seed: int, n_jobs: int | str) -> Fitted:
    rng = np.random.default_rng(seed)
    n_trials = min(MAX_TRIALS, MAX_TRIAL_BASES / library.index.median_length, TRIALS_PER_SEQUENCE * library.sizes.sum())
    outcomes = try_reference(library, constants, int(n_trials), rng, n_jobs)
    examples = as_sample(outcomes, sample_shares(library, constants))
    default = default_network().values
    values = descend(default, default, examples, SCHEDULE, rng)
    is_whole = ~np.isnan(outcomes.edits)
    trial_counts = count_trials(outcomes.kinds[is_whole], outcomes.edits[is_whole])
    return Fitted(Network.of(np.asarray_chkfinite(values)), _reaches(outcomes), trial_counts)


def default_network() -> Network:
    with resources.files(__package__).joinpath(DEFAULT_NETWORK).open() as file:
        return Network.of(np.loadtxt(file))


def try_reference(
    library: Library, constants: Constants, n_trials: int, rng: np.random.Generator, n_jobs: int | str
) -> Outcomes:
    """Draw about so many trials from the reference, and run them."""
    tasks = draw_trials(library, constants, n_trials, rng)
    parts = []
    with progress("Fitting", "tasks", len(tasks)) as advance:
        for part in thread_map(partial(run_trials, library, constants), tasks, n_jobs):
            parts.append(part)
            advance(1)
    return Outcomes.join(parts)


def as_sample(outcomes: Outcomes, shares: np.ndarray) -> Examples:
    """Return the trials' examples, weighted so that each kind has its share and the mean trial weighs 1."""
    counts = np.bincount(outcomes.kinds, minlength=N_KINDS)
    shares = shares / shares[counts > 0].sum()
    weights = shares * counts.sum() / counts.clip(min=1)
    return outcomes.examples._replace(weights=weights[outcomes.example_kinds])


def _reaches(outcomes: Outcomes) -> np.ndarray:
    """Return how far from its clade a read may be at each level, judging by the reads that are new within one.

    The network cannot learn that: a reference of fish or plastids has no read as far away as a mammal or a bacterium.
    """
    usual_divergences = {}
    for kind in range(PHYLUM, KNOWN):
        divergences = outcomes.divergences[(outcomes.kinds == kind) & ~np.isnan(outcomes.divergences)]
        if len(divergences):
            usual_divergences[kind] = np.percentile(divergences, PERCENT_REACHED)
    reaches = [
        max((divergence for kind, divergence in usual_divergences.items() if kind > level), default=GREATEST_REACH)
        for level in range(PHYLUM, FAMILY)
    ]
    return np.clip(reaches, LEAST_REACH, GREATEST_REACH)
