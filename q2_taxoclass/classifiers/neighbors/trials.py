"""Trials: reference sequences that are classified as reads, so that the network can learn from how they fare."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.network import Examples, Network
from q2_taxoclass.core.sequences import Sequences, offsets_of, owners_of
from q2_taxoclass.reference.library import Library

TRIALS_PER_TASK = 250
COPY = -1  # the kind of a trial that hides nothing
COPIES, LEFT_OUT = 0.15, 0.6  # shares of the trials; the rest hide a whole clade
SHORTENED, SHORTEST = 0.25, 100  # the share of the trials that are cut to a window, and its least length
NOISY = 0.2  # the share of the trials that get sequencing errors
LEAST_ERRORS, MOST_ERRORS = 0.005, 0.16  # per base: from good Nanopore reads to the worst that we take
STRAIN_DIVERGENCE = 0.002  # mean edits per base between a known organism's read and its reference, if they differ


class Trials(NamedTuple):
    """Trial i is a read of entry owners[i] of the library's Owners."""

    reads: Sequences
    owners: np.ndarray
    hidden_rank: int  # the rank whose clade the read cannot see; n_ranks for just itself; or COPY


def draw_trials(library: Library, constants: Constants, n_trials: int, rng: np.random.Generator) -> list[Trials]:
    owners, tree, n_ranks = library.owners, library.tree, library.taxonomy.n_ranks
    # Without the power, a few large taxa would have nearly all the trials.
    chances = owners.copies * library.sizes[owners.taxa] ** (constants.size_power - 1)
    kinds = [(COPY, COPIES, chances), (n_ranks, LEFT_OUT, chances)]
    for rank in range(1, n_ranks):
        clades = library.taxonomy.lineages[owners.taxa, rank]
        # A reference lacks small clades more often than large ones, and never one without a name.
        can_hide = (clades >= 0) & (tree.named_depths[clades] > rank) & (tree.n_children[tree.parents[clades]] > 1)
        kinds.append((rank, (1 - COPIES - LEFT_OUT) / (n_ranks - 1), can_hide * owners.copies / tree.sizes[clades]))
    sequence_of, trials = owners_of(owners.starts), []
    for rank, share, weights in kinds:
        if weights.any():
            drawn = np.sort(rng.choice(len(weights), int(np.ceil(share * n_trials)), p=weights / weights.sum()))
            for part in np.array_split(drawn, 1 + len(drawn) // TRIALS_PER_TASK):
                trials.append(
                    Trials(as_reads(library.index.sequences(sequence_of[part]), rank == COPY, rng), part, rank)
                )
    return trials


def as_reads(sequences: Sequences, are_copies: bool, rng: np.random.Generator) -> Sequences:
    """Cut some sequences to windows and give some errors. Copies may also differ as strains of a species do."""
    n, lengths, owner = len(sequences), sequences.lengths, owners_of(sequences.offsets)
    shortest = np.minimum(lengths, SHORTEST)
    widths = np.where(rng.random(n) < SHORTENED, shortest * (lengths / shortest) ** rng.random(n), lengths).astype(int)
    positions = np.arange(len(owner)) - (sequences.offsets[:-1] + rng.integers(lengths - widths + 1))[owner]
    errors = LEAST_ERRORS * (MOST_ERRORS / LEAST_ERRORS) ** rng.random(n) * (rng.random(n) < NOISY)
    strain = rng.exponential(STRAIN_DIVERGENCE, n) * (rng.random(n) < 0.5) * are_copies
    gaps = errors * rng.uniform(0.4, 0.8, n)  # Of long reads' errors, so many are insertions and deletions.

    chance, bases = rng.random(len(owner)), sequences.bases.copy()
    changed = chance > 1 - (errors - gaps + strain)[owner]
    bases[changed] = (bases[changed] * np.uint8(17) >> rng.integers(1, 4, changed.sum(), np.uint8)) & 15
    counts = np.select([chance < gaps[owner] * 0.6, chance < gaps[owner]], [0, 2], 1)
    counts *= (positions >= 0) & (positions < widths[owner])
    reads = bases.repeat(counts)
    inserted = (np.cumsum(counts) - 1)[counts == 2]
    reads[inserted] = 1 << rng.integers(4, size=len(inserted))
    return Sequences(reads, offsets_of(np.bincount(owner, counts, n)))


class Outcomes(NamedTuple):
    examples: Examples  # one for each true ancestor of a read that has hits
    trials: np.ndarray  # of each example
    kinds: np.ndarray  # of each trial: the first rank at which it is new, or else n_ranks, or COPY


def run_trials(library: Library, constants: Constants, trials: Trials) -> Outcomes:
    from q2_taxoclass.classifiers.neighbors.kernels.features import score_clades

    owners, tree, n_ranks = library.owners, library.tree, library.taxonomy.n_ranks
    taxa, sequences = owners.taxa[trials.owners], np.searchsorted(owners.starts, trials.owners, "right") - 1
    lineages = library.taxonomy.lineages[taxa]
    left_out, hidden = np.full((len(taxa), 3), -1), None
    kinds = np.full(len(taxa), COPY)
    if trials.hidden_rank == n_ranks:
        left_out[:, 0], left_out[:, 1] = sequences, taxa
        is_single = library.sequence_copies == 1
        hidden = np.where(is_single, np.arange(len(is_single)), -1), sequences
        is_alone = (tree.sizes[lineages] == 1) & (lineages >= 0)
        kinds = np.where(is_alone.any(axis=1), is_alone.argmax(axis=1), n_ranks)
        left_out[:, 2] = np.where(is_alone.any(axis=1), lineages[np.arange(len(taxa)), kinds % n_ranks], -1)
    elif trials.hidden_rank >= 0:
        left_out[:, 1], left_out[:, 2] = taxa, lineages[:, trials.hidden_rank]
        clades = library.taxonomy.lineages[owners.taxa, trials.hidden_rank]
        least, most = (extreme.reduceat(clades, owners.starts[:-1]) for extreme in (np.minimum, np.maximum))
        hidden = np.where(least == most, least, -1), left_out[:, 2]
        kinds[:] = trials.hidden_rank
    hits = library.index.search(trials.reads, int(constants.n_hits), compare=True, hidden=hidden)
    blank = Network.of(np.zeros(Network.n_values(n_ranks)))
    evidence, features = score_clades(hits, library.index.median_length, owners, tree, blank, constants, left_out)

    trial, clades = owners_of(evidence.offsets), evidence.clades["clade"]
    ranks = tree.ranks[clades]
    is_root = evidence.clades["parent"] < 0
    rows = np.flatnonzero(~is_root & ((ranks == 0) | (tree.parents[clades] == lineages[trial, ranks - 1])))
    # Where a read has no name itself, finding nothing of its label does not make it new.
    is_judged = (ranks[rows] < np.where(kinds == COPY, n_ranks, kinds)[trial[rows]]) | (
        ranks[rows] < library.named_depths[taxa[trial[rows]]]
    )
    rows = rows[is_judged]
    rows = rows[np.argsort(trial[rows] * n_ranks + ranks[rows], kind="stable")]
    _, firsts, sizes = np.unique(trial[rows] * n_ranks + ranks[rows], return_index=True, return_counts=True)
    is_right = (clades[rows] == lineages[trial[rows], ranks[rows]]) | (clades[rows] == tree.leaves[taxa[trial[rows]]])
    examples = Examples(offsets_of(sizes), np.ones(len(sizes)), ranks[rows[firsts]], features[rows], is_right)
    return Outcomes(examples, trial[rows[firsts]], kinds)
