"""Fitting the network to a reference, starting from one that was fitted to several."""

from importlib import resources

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.network import Examples, Network, descend
from q2_taxoclass.classifiers.neighbors.trials import draw_trials, run_trials
from q2_taxoclass.reference.clades import PHYLUM, STRAIN
from q2_taxoclass.reference.library import Library
from q2_taxoclass.runtime.progress import progress
from q2_taxoclass.runtime.threads import thread_map

DEFAULT_NETWORK = "default_network.tsv"  # made by benchmarks/default_network.py

# What the reads of a real sample are taken to be. Trials are weighted to these shares, because a reference's own
# sequences are far more often of a species that the rest lack than a sample's reads are.
COPIES = 0.3  # of the very strain that the reference has
KNOWN = 0.4  # of another strain of a known species
# The shares of a new domain, a new phylum and so on down to a new species, where the references have names
NEW = np.array([0.003, 0.003, 0.003, 0.004, 0.006, 0.014, 0.055])
FEW_TAXA, MAX_SMALLNESS = 1000, 10  # A reference with fewer taxa lacks whole phyla more often, by up to this factor.

# More trials or passes gained nothing on the tuning eighth. With fewer, UNITE's genera lost 0.01 of F-measure.
MAX_TRIALS, MAX_TRIAL_BASES, TRIALS_PER_SEQUENCE = 6000, 4e6, 2
EPOCHS, LEARNING_RATE, RIDGE = 3, 0.004, 10


def default_network() -> Network:
    with resources.files(__package__).joinpath(DEFAULT_NETWORK).open() as file:
        return Network.of(np.loadtxt(file))


def sample_shares(library: Library, constants: Constants) -> np.ndarray:
    """Return the share of a sample's reads that are new at each level, then those of KNOWN and of COPY.

    Where the lineages lack a rank, what is new there is new at the next rank that they have.
    """
    tree, shares, passed_on = library.tree, np.append(NEW, [KNOWN, COPIES]), 0.0
    shares[PHYLUM] *= np.clip(FEW_TAXA / len(library.taxonomy), 1, MAX_SMALLNESS)
    for level in range(PHYLUM, STRAIN):
        clades, weights = tree.at_level(level), library.sizes**constants.size_power
        is_named = (clades >= 0) & (tree.named_depths[tree.leaves] > tree.depths[clades])
        is_skipped = (clades < 0) & (tree.levels[tree.leaves] > level)
        total = shares[level] + passed_on
        shares[level], passed_on = (total * np.average(marks, weights=weights) for marks in (is_named, is_skipped))
    return shares


def collect_examples(
    library: Library, constants: Constants, n_trials: int, rng: np.random.Generator, n_jobs: int | str
) -> Examples:
    """Run trials, and weight their examples so that each kind of trial has its share of a real sample."""
    tasks, parts = draw_trials(library, constants, n_trials, rng), []
    with progress("Fitting", "tasks", len(tasks)) as advance:
        for part in thread_map(lambda trials: run_trials(library, constants, trials), tasks, n_jobs):
            parts.append(part)
            advance(1)
    shares = sample_shares(library, constants)
    counts = np.bincount(np.concatenate([part.kinds for part in parts]), minlength=len(shares))
    weights = shares / shares[counts > 0].sum() * counts.sum() / counts.clip(min=1)
    return Examples.join([part.examples._replace(weights=weights[part.kinds[part.trials]]) for part in parts])


def fit_network(library: Library, constants: Constants, seed: int, n_jobs: int | str) -> Network:
    rng, default = np.random.default_rng(seed), default_network().values
    n_trials = min(MAX_TRIALS, MAX_TRIAL_BASES / library.index.median_length, TRIALS_PER_SEQUENCE * library.sizes.sum())
    examples = collect_examples(library, constants, int(n_trials), rng, n_jobs)
    return Network.of(descend(default, default, examples, EPOCHS, LEARNING_RATE, RIDGE, rng))
