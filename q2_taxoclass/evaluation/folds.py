"""Strata, folds, remapping and simulated samples, as in the paper. docs/methods/evaluation.md lists the steps."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from q2_taxoclass.classifiers.naive_bayes.estimator import NaiveBayes
from q2_taxoclass.core.sequences import offsets_of, ranges
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.locate.screen import Screen
from q2_taxoclass.pipeline.scoring import READS_PER_BATCH
from q2_taxoclass.reference.build import Reference


def find_anchors(reference: Reference, n_folds: int, n_jobs: int | str) -> np.ndarray | None:
    """Group the taxa into strata, each of which has enough sequences to be in every fold.

    Return each taxon's anchor, the taxon that its stratum is built around. A taxon with a sequence for every fold is
    its own anchor, and a rarer one takes the anchor that its sequences resemble most. None means too few anchors.
    """
    is_anchor = reference.sizes >= n_folds
    anchors = np.flatnonzero(is_anchor)
    if len(anchors) < 2:
        return None
    anchor_of = np.arange(len(is_anchor))
    if not is_anchor.all():
        votes = _votes_for_anchors(reference, is_anchor, n_jobs)
        most_voted = np.ravel(votes.argmax(axis=1))
        anchor_of[~is_anchor] = anchors[most_voted[~is_anchor]]
    return anchor_of


def _votes_for_anchors(reference: Reference, is_anchor: np.ndarray, n_jobs: int | str) -> sparse.csr_array:
    """Return taxa x anchors. Each sequence of a rare taxon gives its likeliest anchor a vote of that probability."""
    is_of_anchor = is_anchor[reference.taxa]
    classifier = NaiveBayes(n_jobs=n_jobs).fit_reference(reference.subset(np.flatnonzero(is_of_anchor)))
    n_anchors = np.count_nonzero(is_anchor)
    uniform_prior = np.zeros(n_anchors)

    voters = np.flatnonzero(~is_of_anchor)
    choices = []
    probabilities = []
    for batch in np.array_split(voters, 1 + len(voters) // READS_PER_BATCH):
        # The screen is bypassed, because every rare sequence needs a nearest anchor, however novel it is.
        posterior = classifier.scorer.posterior(reference.sequences.take(batch), uniform_prior)
        likeliest, probability = posterior.support(classifier.model.taxonomy).cut(0)
        choices.append(likeliest)
        probabilities.append(probability)
    cells = reference.taxa[voters], np.concatenate(choices)
    return sparse.csr_array((np.concatenate(probabilities, dtype=float), cells), (len(is_anchor), n_anchors))


def assign_folds(n_items: int, n_folds: int, seed: int, strata: np.ndarray | None = None) -> np.ndarray:
    """Return the fold in which each item is tested."""
    from sklearn.model_selection import KFold, StratifiedKFold

    splitter_class = KFold if strata is None else StratifiedKFold
    splitter = splitter_class(n_folds, shuffle=True, random_state=seed)
    fold_of = np.empty(n_items, np.int32)
    for fold, (_, test) in enumerate(splitter.split(np.empty(n_items), strata)):
        fold_of[test] = fold
    return fold_of


def remap(anchor_of: np.ndarray, available: np.ndarray) -> np.ndarray:
    """Send each taxon to itself if it is available, else to its anchor, else to its stratum's first available taxon."""
    taxa = np.arange(len(anchor_of))
    first_available = np.full(len(taxa), len(taxa))  # of each anchor's stratum
    np.minimum.at(first_available, anchor_of[available], taxa[available])
    return np.select([available, available[anchor_of]], [taxa, anchor_of], first_available[anchor_of])


def distribute_reads(counts: sparse.csr_array, taxa: np.ndarray) -> sparse.csr_array:
    """Share each sample's reads of a taxon evenly among that taxon's sequences. Return samples x sequences.

    `taxa` has the taxon of each sequence. Reads go to a taxon's sequences one by one, in rotation. The rotation goes
    on from one sample to the next, and skips one sequence in between, as it does in the paper's code.
    """
    n_sequences = np.bincount(taxa, minlength=counts.shape[1])
    sequences_by_taxon = np.argsort(taxa, kind="stable")
    taxon_starts = offsets_of(n_sequences)
    next_turn = np.zeros(len(n_sequences), np.int64)  # in each taxon's rotation
    rows = []
    for start, end in pairwise(counts.indptr):
        present = counts.indices[start:end]
        n_reads = counts.data[start:end].astype(np.int64)
        sizes = n_sequences[present]
        # From here on, an array has an entry for each sequence that gets a read.
        entry, turn = ranges(np.zeros_like(sizes), np.minimum(n_reads, sizes))
        taxon = present[entry]
        n_whole_rounds, n_left_over = np.divmod(n_reads[entry], sizes[entry])
        shares = np.where(turn < n_left_over, n_whole_rounds + 1, n_whole_rounds)
        place_in_taxon = (next_turn[taxon] + turn) % sizes[entry]
        sequences = sequences_by_taxon[taxon_starts[taxon] + place_in_taxon]
        rows.append(sparse.csr_array((shares.astype(float), (np.zeros_like(shares), sequences)), (1, len(taxa))))
        next_turn[present] += n_reads + 1
    return sparse.vstack(rows, format="csr")


def known_ancestors(taxonomy: Taxonomy, trained: np.ndarray) -> np.ndarray:
    """Return, for each taxon, its deepest ancestor or self that is in some trained taxon's lineage, or -1."""
    lineages = taxonomy.lineages[: len(taxonomy)]
    is_known = np.isin(lineages, lineages[trained]) & (lineages >= 0)
    n_known_ranks = is_known.sum(axis=1)
    deepest_known = lineages[np.arange(len(lineages)), n_known_ranks - 1]
    return np.where(n_known_ranks > 0, deepest_known, -1)


@dataclass(frozen=True)
class Fold:
    """What one fold trains on and is scored by.

    `test` has the held-out sequences that occur in some sample. The labels and the columns of `abundances` follow it.
    """

    screen: Screen  # of the training sequences
    train: np.ndarray
    test: np.ndarray
    truth: np.ndarray  # labels
    expected: np.ndarray  # the part of each that the training sequences have
    sample_ids: list[str]
    abundances: sparse.csr_array
    weights: dict[str, float] | None
