"""Trials: reference sequences that are classified as reads, so that the network can learn from how they fare."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.expectations import COPY, KNOWN, fitted_shares
from q2_taxoclass.classifiers.neighbors.network import N_VALUES, Examples, Network
from q2_taxoclass.classifiers.neighbors.scores import CladeScores
from q2_taxoclass.core.sequences import Sequences, offsets_of, rows_of
from q2_taxoclass.reference.clades import PHYLUM, SPECIES, Tree
from q2_taxoclass.reference.leaving_out import RECORD, LeftOut, leave_out
from q2_taxoclass.reference.library import Library

TRIALS_PER_TASK = 250
# The shares of the trials that are of each kind. Those of the higher clades are few, but weigh little.
DRAWN = [0, 0.04, 0.04, 0.04, 0.06, 0.14, 0.25, 0.28, 0.15]
SHORTENED = 0.25  # the share of the trials that are cut to a window
SHORTEST = 100  # bases of a window
NOISY = 0.2  # the share of the trials that get sequencing errors
ERROR_RATES = (0.005, 0.16)  # per base: from good Nanopore reads to the worst that we take
GAP_SHARES = (0.4, 0.8)  # Of long reads' errors, between so many are insertions and deletions.
DELETED = 0.6  # the share of those that are deletions
DIVERGED = 0.15  # the share of the copies that differ as strains do
STRAIN_DIVERGENCE = 0.002  # and their mean substitutions per base


class Trials(NamedTuple):
    """Trial i is a read of entry owners[i] of the library's Owners."""

    reads: Sequences
    is_whole: np.ndarray  # whether it has its full length, and no sequencing errors
    owners: np.ndarray
    hidden: int  # the level whose clade the read cannot see; KNOWN for just itself; or COPY for nothing


class Outcomes(NamedTuple):
    examples: Examples  # one for each true ancestor of a read that has hits
    example_kinds: np.ndarray  # the kind of each example's trial
    kinds: np.ndarray  # of each trial
    divergences: np.ndarray  # likewise
    edits: np.ndarray  # per base, of each trial that is whole and has a hit, and NaN for the others

    @classmethod
    def join(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        examples, *columns = zip(*parts, strict=True)
        return cls(Examples.join(examples), *map(np.concatenate, columns))


def draw_trials(library: Library, constants: Constants, n_trials: int, rng: np.random.Generator) -> list[Trials]:
    tasks = []
    for kind, chances in _chances_of_owners(library, constants).items():
        if not chances.any():
            continue
        n_drawn = int(np.ceil(DRAWN[kind] * n_trials))
        drawn = np.sort(rng.choice(len(chances), n_drawn, p=chances / chances.sum()))
        for owners in np.array_split(drawn, 1 + n_drawn // TRIALS_PER_TASK):
            reads, is_whole = as_reads(library.sequences_of(owners), kind == COPY, rng)
            tasks.append(Trials(reads, is_whole, owners, kind))
    return tasks


def _chances_of_owners(library: Library, constants: Constants) -> dict[int, np.ndarray]:
    """Return, for each kind of trial, how often to draw each owner, up to a factor."""
    tree = library.tree
    _, taxa, copies = library.owners
    by_species = copies * (fitted_shares(library, constants) / library.sizes)[taxa]
    species = tree.at_level(SPECIES)
    has_other_strain = tree.sizes[np.where(species >= 0, species, tree.leaves)] > 1
    chances = {COPY: by_species, KNOWN: np.where(has_other_strain[taxa], by_species, 0)}

    # A reference lacks small clades more often than large ones, and never one without a name.
    has_sibling = np.bincount(tree.parents + 1)[tree.parents + 1] > 1
    can_be_hidden = has_sibling & (tree.n_named > tree.n_ancestors)
    for level in range(PHYLUM, KNOWN):
        clades = tree.at_level(level)[taxa]
        chances[level] = np.where((clades >= 0) & can_be_hidden[clades], copies / tree.sizes[clades], 0)
    return chances


def as_reads(sequences: Sequences, are_copies: bool, rng: np.random.Generator) -> tuple[Sequences, np.ndarray]:
    """Cut some sequences to windows and give some errors. Return the reads, and whether each was spared both.

    Copies may also differ as strains of a species do.
    """
    n_reads = len(sequences)
    is_in_window, is_uncut = _draw_windows(sequences, rng)
    least, most = ERROR_RATES
    error_rates = least * (most / least) ** rng.random(n_reads)
    error_rates[rng.random(n_reads) >= NOISY] = 0
    divergences = rng.exponential(STRAIN_DIVERGENCE, n_reads)
    divergences[rng.random(n_reads) >= (DIVERGED if are_copies else 0)] = 0
    gap_rates = error_rates * rng.uniform(*GAP_SHARES, n_reads)
    reads = _with_edits(sequences, is_in_window, error_rates - gap_rates + divergences, gap_rates, rng)
    return reads, is_uncut & (error_rates == 0)


def _draw_windows(sequences: Sequences, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each base lies in its sequence's window, and whether each window is the whole sequence."""
    lengths = sequences.lengths
    is_shortened = rng.random(len(lengths)) < SHORTENED
    shortest = np.minimum(lengths, SHORTEST)
    shortened = shortest * (lengths / shortest) ** rng.random(len(lengths))
    widths = np.where(is_shortened, shortened, lengths).astype(int)
    starts = sequences.offsets[:-1] + rng.integers(lengths - widths + 1)
    positions = np.arange(len(sequences.bases)) - starts.repeat(lengths)
    return (positions >= 0) & (positions < widths.repeat(lengths)), widths == lengths


def _with_edits(
    sequences: Sequences,
    is_kept: np.ndarray,
    substitution_rates: np.ndarray,
    gap_rates: np.ndarray,
    rng: np.random.Generator,
) -> Sequences:
    """Return the kept bases of each sequence, with substitutions and gaps at that sequence's rates."""
    sequence_of = rows_of(sequences.offsets)
    draws = rng.random(len(sequence_of))  # A low one makes a gap at its base, and a high one a substitution.

    bases = sequences.bases.copy()
    is_substituted = draws > 1 - substitution_rates[sequence_of]
    # A base is one bit of four, so rotating the bits by one to three places gives another base.
    old = bases[is_substituted]
    places = rng.integers(1, 4, len(old), np.uint8)
    bases[is_substituted] = ((old << 4 | old) >> places) & 0b1111

    gap_chances = gap_rates[sequence_of]
    is_dropped = ~is_kept | (draws < DELETED * gap_chances)
    n_written = np.select([is_dropped, draws < gap_chances], [0, 2], 1)
    bases = bases.repeat(n_written)
    inserted = np.cumsum(n_written)[n_written == 2] - 1
    bases[inserted] = 1 << rng.integers(4, size=len(inserted))
    return Sequences(bases, offsets_of(np.bincount(sequence_of, n_written, len(sequences))))


def run_trials(library: Library, constants: Constants, trials: Trials) -> Outcomes:
    from q2_taxoclass.classifiers.neighbors.kernels.scoring import describe_clades

    tree = library.tree
    taxa = library.owners.taxa[trials.owners]
    if trials.hidden == COPY:
        left_out = LeftOut.nothing()
        emptied = np.full(len(taxa), -1)
    else:
        hidden = np.full(len(taxa), RECORD) if trials.hidden == KNOWN else tree.at_level(trials.hidden)[taxa]
        left_out = leave_out(library, trials.owners, hidden)
        emptied = left_out.clades
    kinds = np.where(emptied >= 0, tree.levels[emptied], trials.hidden)

    hits = library.index.search(
        trials.reads, int(constants.n_hits), compare=True, hidden=left_out.hidden, stops_early=True
    )
    blank = Network.of(np.zeros(N_VALUES))  # Only the features are wanted, and not the scores.
    scores, features = describe_clades(hits, library, blank, constants, left_out)
    examples, trial_of_example = _examples(scores, features, tree, tree.leaves[taxa], emptied)
    edits = np.where(trials.is_whole, scores.least_distances / scores.lengths, np.nan)
    return Outcomes(examples, kinds[trial_of_example], kinds, scores.divergences(hits.gaps), edits)


def _examples(
    scores: CladeScores, features: np.ndarray, tree: Tree, true_leaves: np.ndarray, emptied: np.ndarray
) -> tuple[Examples, np.ndarray]:
    """Return an example for each choice among the children of a read's true ancestors, and the trial of each.

    `emptied` has, for each trial, the highest of its clades that has no record left, or -1.
    """
    true_lineages = tree.lineages[true_leaves]
    n_depths = true_lineages.shape[1]
    # Where a read has no name itself, finding nothing of its label does not make it new.
    known_depths = np.where(emptied >= 0, tree.n_ancestors[emptied], n_depths)
    judged_depths = np.maximum(known_depths, tree.n_named[true_leaves])

    trials = rows_of(scores.offsets)
    clades = scores.clades["clade"]
    depths = tree.n_ancestors[clades]
    has_true_parent = (depths == 0) | (tree.parents[clades] == true_lineages[trials, depths - 1])
    is_right = clades == true_lineages[trials, depths]
    rows = np.flatnonzero((clades >= 0) & has_true_parent & (depths < judged_depths[trials]))

    choices = trials * n_depths + depths
    rows = rows[np.argsort(choices[rows], kind="stable")]
    _, firsts, sizes = np.unique(choices[rows], return_index=True, return_counts=True)
    levels = tree.levels[clades[rows]]
    examples = Examples(offsets_of(sizes), np.ones(len(sizes)), levels, features[rows], is_right[rows])
    return examples, trials[rows[firsts]]
