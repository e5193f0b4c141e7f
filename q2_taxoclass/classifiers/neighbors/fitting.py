"""Fitting the network to a reference, starting from one that was fitted to several."""

from importlib import resources
from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.network import Examples, Network, descend
from q2_taxoclass.classifiers.neighbors.prior import fitted_shares
from q2_taxoclass.classifiers.neighbors.trials import KNOWN, draw_trials, run_trials
from q2_taxoclass.reference.clades import PHYLUM
from q2_taxoclass.reference.library import Library
from q2_taxoclass.runtime.progress import progress
from q2_taxoclass.runtime.threads import thread_map

DEFAULT_NETWORK = "default_network.tsv"  # made by benchmarks/default_network.py

# What the reads of a real sample are taken to be: of a new domain, phylum, class, order, family, genus or species; of
# another strain of a known species; and of the very strain that the reference has. Trials are weighted to these shares.
SAMPLE = np.array([0, 0.0015, 0.0015, 0.002, 0.004, 0.012, 0.22, 0.1, 0.659])
FEW_TAXA, MAX_SMALLNESS = 1000, 10  # A reference with fewer taxa lacks whole phyla more often, by up to this factor.

# Unrelated sequences differ by 0.44 edits per base, as the search counts them. From this many, a read has matched only
# flanks. Of UNITE's held-out reads, 99% stay under it.
UNRELATED = 0.38
REACHED = 99  # percent of the trials that hide the highest clades

# More trials or passes gained nothing on the tuning eighth. With fewer, UNITE's genera lost 0.01 of F-measure.
MAX_TRIALS, MAX_TRIAL_BASES, TRIALS_PER_SEQUENCE = 6000, 4e6, 2
EPOCHS, LEARNING_RATE, RIDGE = 4, 0.007, 2


def default_network() -> Network:
    with resources.files(__package__).joinpath(DEFAULT_NETWORK).open() as file:
        return Network.of(np.loadtxt(file))


class Fitted(NamedTuple):
    network: Network
    reach: float  # the divergence past which a read keeps only its domain


def sample_shares(library: Library, constants: Constants) -> np.ndarray:
    """Return the share of each kind of trial. Where the references have no name, nothing is new."""
    tree, shares, weights = library.tree, SAMPLE.copy(), fitted_shares(library, constants)
    shares[PHYLUM] *= np.clip(FEW_TAXA / len(library.taxonomy), 1, MAX_SMALLNESS)
    for level in range(PHYLUM, KNOWN):
        clades, named_depths = tree.at_level(level), tree.named_depths[tree.leaves]
        is_named = (clades >= 0) & (named_depths > tree.depths[clades])
        is_skipped = (clades < 0) & (tree.levels[tree.leaves] > level)
        shares[KNOWN] += shares[level] * (weights @ ~(is_named | is_skipped))
        shares[level] *= weights @ is_named
    return shares


def collect_examples(
    library: Library, constants: Constants, n_trials: int, rng: np.random.Generator, n_jobs: int | str
) -> tuple[Examples, float]:
    """Run trials. Return their examples, weighted so that each kind has its share of a sample, and the reach."""
    tasks, parts = draw_trials(library, constants, n_trials, rng), []
    with progress("Fitting", "tasks", len(tasks)) as advance:
        for part in thread_map(lambda trials: run_trials(library, constants, trials), tasks, n_jobs):
            parts.append(part)
            advance(1)
    shares, kinds = sample_shares(library, constants), np.concatenate([part.kinds for part in parts])
    counts = np.bincount(kinds, minlength=len(shares))
    weights = shares / shares[counts > 0].sum() * counts.sum() / counts.clip(min=1)
    examples = Examples.join([part.examples._replace(weights=weights[part.kinds[part.trials]]) for part in parts])
    return examples, _reach(np.concatenate([part.divergences for part in parts]), kinds)


def _reach(divergences: np.ndarray, kinds: np.ndarray) -> float:
    """A reference of one phylum, class or order cannot show the network a read of another.

    Such a read is further away than those of the highest clades that could be hidden.
    """
    highest = divergences[(kinds == kinds.min()) & ~np.isnan(divergences)]
    if kinds.min() == PHYLUM or kinds.min() >= KNOWN or not len(highest):
        return UNRELATED
    return min(float(np.percentile(highest, REACHED)), UNRELATED)


def fit_network(library: Library, constants: Constants, seed: int, n_jobs: int | str) -> Fitted:
    rng, default = np.random.default_rng(seed), default_network().values
    n_trials = min(MAX_TRIALS, MAX_TRIAL_BASES / library.index.median_length, TRIALS_PER_SEQUENCE * library.sizes.sum())
    examples, reach = collect_examples(library, constants, int(n_trials), rng, n_jobs)
    return Fitted(Network.of(descend(default, default, examples, EPOCHS, LEARNING_RATE, RIDGE, rng)), reach)
