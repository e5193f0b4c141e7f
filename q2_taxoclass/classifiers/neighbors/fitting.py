"""Fitting the network to a reference, starting from one that was fitted to several."""

from importlib import resources
from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.expectations import fitted_shares
from q2_taxoclass.classifiers.neighbors.network import Examples, Network, descend
from q2_taxoclass.classifiers.neighbors.novelty import count_trials
from q2_taxoclass.classifiers.neighbors.trials import KNOWN, draw_trials, run_trials
from q2_taxoclass.reference.clades import FAMILY, PHYLUM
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
# A rank's reach holds this percentage of the trials that are new just below it. The rest lose little, as they seldom
# reach the confidence, and at 95 half of the mammals' 12S reads are still fish.
REACHED = 90
LEAST_REACH = 0.1  # The substitutions of the noisiest reads that we take

# More trials or passes gained nothing on the tuning eighth. With fewer, UNITE's genera lost 0.01 of F-measure.
MAX_TRIALS, MAX_TRIAL_BASES, TRIALS_PER_SEQUENCE = 6000, 4e6, 2
EPOCHS, LEARNING_RATE, RIDGE = 4, 0.007, 2


def default_network() -> Network:
    with resources.files(__package__).joinpath(DEFAULT_NETWORK).open() as file:
        return Network.of(np.loadtxt(file))


class Fitted(NamedTuple):
    network: Network
    reaches: np.ndarray  # for phylum, class and order, the divergence past which a read gets no name there
    trial_counts: np.ndarray  # for `estimate_novelty`


def sample_shares(library: Library, constants: Constants) -> np.ndarray:
    """Return the share of each kind of trial. Where the references have no name, nothing is new."""
    tree, shares, weights = library.tree, SAMPLE.copy(), fitted_shares(library, constants)
    shares[PHYLUM] *= np.clip(FEW_TAXA / len(library.taxonomy), 1, MAX_SMALLNESS)
    for level in range(PHYLUM, KNOWN):
        clades, named_depths = tree.at_level(level), tree.named_depths[tree.leaves]
        is_named = (clades >= 0) & (named_depths > tree.n_ancestors[clades])
        is_skipped = (clades < 0) & (tree.levels[tree.leaves] > level)
        shares[KNOWN] += shares[level] * (weights @ ~(is_named | is_skipped))
        shares[level] *= weights @ is_named
    return shares


def collect_examples(
    library: Library, constants: Constants, n_trials: int, rng: np.random.Generator, n_jobs: int | str
) -> tuple[Examples, np.ndarray, np.ndarray]:
    """Run trials. Return their examples, weighted to resemble a sample, the reaches, and the trials' counts."""
    tasks, parts = draw_trials(library, constants, n_trials, rng), []
    with progress("Fitting", "tasks", len(tasks)) as advance:
        for part in thread_map(lambda trials: run_trials(library, constants, trials), tasks, n_jobs):
            parts.append(part)
            advance(1)
    shares, kinds = sample_shares(library, constants), np.concatenate([part.kinds for part in parts])
    counts = np.bincount(kinds, minlength=len(shares))
    weights = shares / shares[counts > 0].sum() * counts.sum() / counts.clip(min=1)
    examples = Examples.join([part.examples._replace(weights=weights[part.kinds[part.trials]]) for part in parts])
    divergences, edits = np.concatenate([(part.divergences, part.edits) for part in parts], axis=1)
    return examples, _reaches(divergences, kinds), count_trials(kinds[edits >= 0], edits[edits >= 0])


def _reaches(divergences: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Return how far from its clade a read may be at each level, judging by the reads that are new within one.

    The network cannot learn that: a reference of fish or plastids has no read as far away as a mammal or a bacterium.
    """
    spans = np.zeros(KNOWN + 1)
    for kind in range(PHYLUM, KNOWN):
        own = divergences[(kinds == kind) & ~np.isnan(divergences)]
        spans[kind] = max(np.percentile(own, REACHED), LEAST_REACH) if len(own) else 0
    reaches = [spans[level + 1 :].max() or UNRELATED for level in range(PHYLUM, FAMILY)]
    return np.minimum(reaches, UNRELATED)


def fit_network(library: Library, constants: Constants, seed: int, n_jobs: int | str) -> Fitted:
    rng, default = np.random.default_rng(seed), default_network().values
    n_trials = min(MAX_TRIALS, MAX_TRIAL_BASES / library.index.median_length, TRIALS_PER_SEQUENCE * library.sizes.sum())
    examples, reaches, trial_counts = collect_examples(library, constants, int(n_trials), rng, n_jobs)
    values = descend(default, default, examples, EPOCHS, LEARNING_RATE, RIDGE, rng)
    return Fitted(Network.of(np.asarray_chkfinite(values)), reaches, trial_counts)
