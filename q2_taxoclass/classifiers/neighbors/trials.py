"""Trials: reference sequences that are classified as reads, so that the network can learn from how they fare."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.expectations import fitted_shares
from q2_taxoclass.classifiers.neighbors.network import N_VALUES, Examples, Network
from q2_taxoclass.core.sequences import Sequences, offsets_of, rows_of
from q2_taxoclass.reference.clades import N_LEVELS, PHYLUM, SPECIES, STRAIN
from q2_taxoclass.reference.leaving_out import RECORD, LeftOut, leave_out
from q2_taxoclass.reference.library import Library

TRIALS_PER_TASK = 250
# A trial's kind is the first level at which it is new. One that is new only as a strain is of a known species.
KNOWN, COPY = STRAIN, N_LEVELS
# The shares of the trials that are of each kind. Those of the higher clades are few, but weigh little.
DRAWN = [0, 0.04, 0.04, 0.04, 0.06, 0.14, 0.25, 0.28, 0.15]
SHORTENED, SHORTEST = 0.25, 100  # the share of the trials that are cut to a window, and its least length
NOISY = 0.2  # the share of the trials that get sequencing errors
LEAST_ERRORS, MOST_ERRORS = 0.005, 0.16  # per base: from good Nanopore reads to the worst that we take
DIVERGED, STRAIN_DIVERGENCE = 0.15, 0.002  # the share of the copies that differ as strains do, and by how much per base


class Trials(NamedTuple):
    """Trial i is a read of entry owners[i] of the library's Owners."""

    reads: Sequences
    is_whole: np.ndarray  # whether it has its full length, and no sequencing errors
    owners: np.ndarray
    hidden: int  # the level whose clade the read cannot see; KNOWN for just itself; or COPY for nothing


def draw_trials(library: Library, constants: Constants, n_trials: int, rng: np.random.Generator) -> list[Trials]:
    owners, tree = library.owners, library.tree
    chances = owners.copies * (fitted_shares(library, constants) / library.sizes)[owners.taxa]
    species = np.where(tree.at_level(SPECIES) >= 0, tree.at_level(SPECIES), tree.leaves)
    kinds = [(COPY, chances), (KNOWN, chances * (tree.sizes[species] > 1)[owners.taxa])]
    for level in range(PHYLUM, STRAIN):
        clades = tree.at_level(level)[owners.taxa]
        # A reference lacks small clades more often than large ones, and never one without a name.
        can_hide = (clades >= 0) & (tree.named_depths[clades] > tree.n_ancestors[clades])
        can_hide &= np.bincount(tree.parents + 1)[tree.parents[clades] + 1] > 1
        kinds.append((level, can_hide * owners.copies / tree.sizes[clades]))
    trials = []
    for kind, weights in kinds:
        if weights.any():
            drawn = np.sort(rng.choice(len(weights), int(np.ceil(DRAWN[kind] * n_trials)), p=weights / weights.sum()))
            for part in np.array_split(drawn, 1 + len(drawn) // TRIALS_PER_TASK):
                trials.append(Trials(*as_reads(library.sequences_of(part), kind == COPY, rng), part, kind))
    return trials


def as_reads(sequences: Sequences, are_copies: bool, rng: np.random.Generator) -> tuple[Sequences, np.ndarray]:
    """Cut some sequences to windows and give some errors. Copies may also differ as strains of a species do."""
    n, lengths, owner = len(sequences), sequences.lengths, rows_of(sequences.offsets)
    shortest = np.minimum(lengths, SHORTEST)
    widths = np.where(rng.random(n) < SHORTENED, shortest * (lengths / shortest) ** rng.random(n), lengths).astype(int)
    positions = np.arange(len(owner)) - (sequences.offsets[:-1] + rng.integers(lengths - widths + 1))[owner]
    errors = LEAST_ERRORS * (MOST_ERRORS / LEAST_ERRORS) ** rng.random(n) * (rng.random(n) < NOISY)
    strain = rng.exponential(STRAIN_DIVERGENCE, n) * (rng.random(n) < DIVERGED) * are_copies
    gaps = errors * rng.uniform(0.4, 0.8, n)  # Of long reads' errors, so many are insertions and deletions.

    chance, bases = rng.random(len(owner)), sequences.bases.copy()
    changed = chance > 1 - (errors - gaps + strain)[owner]
    bases[changed] = (bases[changed] * np.uint8(17) >> rng.integers(1, 4, changed.sum(), np.uint8)) & 15
    counts = np.select([chance < gaps[owner] * 0.6, chance < gaps[owner]], [0, 2], 1)
    counts *= (positions >= 0) & (positions < widths[owner])
    reads = bases.repeat(counts)
    inserted = (np.cumsum(counts) - 1)[counts == 2]
    reads[inserted] = 1 << rng.integers(4, size=len(inserted))
    return Sequences(reads, offsets_of(np.bincount(owner, counts, n))), (widths == lengths) & (errors == 0)


class Outcomes(NamedTuple):
    examples: Examples  # one for each true ancestor of a read that has hits
    trials: np.ndarray  # of each example
    kinds: np.ndarray  # of each trial
    divergences: np.ndarray  # likewise
    edits: np.ndarray  # per base, of each trial that is whole, and NaN for the others


def run_trials(library: Library, constants: Constants, trials: Trials) -> Outcomes:
    from q2_taxoclass.classifiers.neighbors.kernels.scoring import describe_clades

    owners, tree = library.owners, library.tree
    taxa, left_out, gone = owners.taxa[trials.owners], LeftOut.nothing(), np.full(len(trials.owners), -1)
    if trials.hidden != COPY:
        clades = np.full(len(taxa), RECORD) if trials.hidden == KNOWN else tree.at_level(trials.hidden)[taxa]
        left_out = leave_out(library, trials.owners, clades)
        gone = left_out.clades
    lineages, is_new = tree.lineages[tree.leaves[taxa]], gone >= 0
    kinds = np.where(is_new, tree.levels[gone], trials.hidden)
    hits = library.index.search(trials.reads, int(constants.n_hits), compare=True, hidden=left_out.hidden)
    blank = Network.of(np.zeros(N_VALUES))
    evidence, features = describe_clades(hits, library, blank, constants, left_out)

    trial, clades = rows_of(evidence.offsets), evidence.clades["clade"]
    depths, n_depths = tree.n_ancestors[clades], lineages.shape[1]
    is_candidate = (clades >= 0) & ((depths == 0) | (tree.parents[clades] == lineages[trial, depths - 1]))
    # Where a read has no name itself, finding nothing of its label does not make it new.
    judged_depths = np.maximum(np.where(is_new, tree.n_ancestors[gone], n_depths), tree.named_depths[tree.leaves[taxa]])
    rows = np.flatnonzero(is_candidate & (depths < judged_depths[trial]))
    rows = rows[np.argsort(trial[rows] * n_depths + depths[rows], kind="stable")]
    _, firsts, sizes = np.unique(trial[rows] * n_depths + depths[rows], return_index=True, return_counts=True)
    is_right = clades[rows] == lineages[trial[rows], depths[rows]]
    examples = Examples(
        offsets_of(sizes),
        np.ones(len(sizes)),
        tree.levels[clades[rows]],
        features[rows],
        is_right,
    )
    edits = np.where(trials.is_whole, evidence.least_distances / evidence.lengths, np.nan)
    return Outcomes(examples, trial[rows[firsts]], kinds, evidence.divergences(hits.gaps), edits)
