"""Fitting the network to a reference, starting from one that was fitted to several."""

from importlib import resources

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.network import Examples, Network, descend
from q2_taxoclass.classifiers.neighbors.trials import COPY, draw_trials, run_trials
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.reference.library import Library
from q2_taxoclass.runtime.progress import progress
from q2_taxoclass.runtime.threads import thread_map

DEFAULT_NETWORK = "default_network.tsv"  # made by benchmarks/default_network.py
N_LEVELS = 6  # species, genus, family, order, class, and all higher ranks

# What the reads of a real sample are taken to be. Trials are weighted to these shares, because a reference's own
# sequences are far more often of a species that the rest lack than a sample's reads are.
COPIES = 0.3  # of the very strain that the reference has
KNOWN = 0.4  # of another strain of a known species
# The shares of a new species, a new genus, and so on, where the references have names
NEW = np.array([0.055, 0.014, 0.006, 0.004, 0.003, 0.003])
FEW_TAXA, MAX_SMALLNESS = 1000, 10  # A reference with fewer taxa lacks whole phyla more often, by up to this factor.

# More trials or passes gained nothing on the tuning eighth. With fewer, UNITE's genera lost 0.01 of F-measure.
MAX_TRIALS, MAX_TRIAL_BASES, TRIALS_PER_SEQUENCE = 6000, 4e6, 2
EPOCHS, LEARNING_RATE, RIDGE = 3, 0.004, 10


def levels_of(taxonomy: Taxonomy) -> np.ndarray:
    """Return how far each rank is above the species, up to N_LEVELS - 1."""
    return (taxonomy.species_rank - 1 - np.arange(taxonomy.n_ranks)).clip(0, N_LEVELS - 1)


def default_network(taxonomy: Taxonomy) -> Network:
    with resources.files(__package__).joinpath(DEFAULT_NETWORK).open() as file:
        network, levels = Network.of(np.loadtxt(file)), levels_of(taxonomy)
    return network._replace(biases=network.biases[levels], offsets=network.offsets[levels])


def collect_examples(
    library: Library, constants: Constants, n_trials: int, rng: np.random.Generator, n_jobs: int | str
) -> Examples:
    """Run trials, and weight their examples so that each kind of trial has its share of a real sample."""
    tasks, parts = draw_trials(library, constants, n_trials, rng), []
    with progress("Fitting", "tasks", len(tasks)) as advance:
        for part in thread_map(lambda trials: run_trials(library, constants, trials), tasks, n_jobs):
            parts.append(part)
            advance(1)
    taxonomy = library.taxonomy
    is_named = library.named_depths[: len(taxonomy), None] > np.arange(taxonomy.n_ranks)
    named_shares = np.average(is_named, axis=0, weights=library.sizes**constants.size_power)
    levels, smallness = levels_of(taxonomy), np.clip(FEW_TAXA / len(taxonomy), 1, MAX_SMALLNESS)
    shares = np.append(NEW[levels] * named_shares * np.where(levels == N_LEVELS - 1, smallness, 1), [KNOWN, 0])
    shares[COPY] = COPIES
    counts = np.bincount(np.concatenate([part.kinds for part in parts]) % len(shares), minlength=len(shares))
    weights = shares / shares[counts > 0].sum() * counts.sum() / counts.clip(min=1)
    return Examples.join([part.examples._replace(weights=weights[part.kinds[part.trials]]) for part in parts])


def fit_network(library: Library, constants: Constants, seed: int, n_jobs: int | str) -> Network:
    rng, default = np.random.default_rng(seed), default_network(library.taxonomy).values
    n_trials = min(MAX_TRIALS, MAX_TRIAL_BASES / library.index.median_length, TRIALS_PER_SEQUENCE * library.sizes.sum())
    examples = collect_examples(library, constants, int(n_trials), rng, n_jobs)
    return Network.of(descend(default, default, examples, EPOCHS, LEARNING_RATE, RIDGE, rng))
