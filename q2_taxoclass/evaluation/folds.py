"""Strata, folds, remapping and simulated samples, as in the paper. docs/methods/evaluation.md lists the steps."""

from dataclasses import dataclass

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
    rare = np.flatnonzero(~is_anchor[reference.taxa])
    if len(rare):
        classifier = NaiveBayes(n_jobs=n_jobs).fit_reference(
            reference.subset(np.flatnonzero(is_anchor[reference.taxa]))
        )
        uniform = np.zeros(len(anchors))
        # The screen is bypassed, because every rare sequence needs a nearest anchor, however novel it is.
        batches = (reference.sequences.take(part) for part in np.array_split(rare, 1 + len(rare) // READS_PER_BATCH))
        taxonomy = classifier.model.taxonomy
        choices, votes = np.hstack(
            [classifier.scorer.posterior(one, uniform).support(taxonomy).cut(0) for one in batches]
        )
        totals = sparse.csr_array((votes, (reference.taxa[rare], choices.astype(int))), (len(is_anchor), len(anchors)))
        anchor_of[~is_anchor] = anchors[np.ravel(totals.argmax(axis=1))[~is_anchor]]
    return anchor_of


def assign_folds(n_items: int, n_folds: int, seed: int, strata: np.ndarray | None = None) -> np.ndarray:
    """Return the fold in which each item is tested."""
    from sklearn.model_selection import KFold, StratifiedKFold

    splitter = (KFold if strata is None else StratifiedKFold)(n_folds, shuffle=True, random_state=seed)
    fold_of = np.empty(n_items, np.int32)
    for fold, (_, test) in enumerate(splitter.split(np.empty(n_items), strata)):
        fold_of[test] = fold
    return fold_of


def remap(anchor_of: np.ndarray, available: np.ndarray) -> np.ndarray:
    """Send each taxon to itself if it is available, else to its anchor, else to its stratum's first available taxon."""
    taxa = np.arange(len(anchor_of))
    first = np.full(len(taxa), len(taxa))
    np.minimum.at(first, anchor_of[available], taxa[available])
    return np.select([available, available[anchor_of]], [taxa, anchor_of], first[anchor_of])


def distribute_reads(counts: sparse.csr_array, taxa: np.ndarray) -> sparse.csr_array:
    """Share each sample's reads of a taxon evenly among that taxon's sequences. Return samples x sequences.

    `taxa` has the taxon of each sequence. Reads go to a taxon's sequences one by one, in rotation. The rotation goes
    on from one sample to the next, and skips one sequence in between, as it does in the paper's code.
    """
    sizes = np.bincount(taxa, minlength=counts.shape[1])
    members, first = np.argsort(taxa, kind="stable"), offsets_of(sizes)
    next_place = np.zeros(len(sizes), np.int64)
    rows = []
    for sample in range(counts.shape[0]):
        entries = slice(*counts.indptr[sample : sample + 2])
        present, reads = counts.indices[entries], counts.data[entries].astype(np.int64)
        size = sizes[present]
        owner, place = ranges(np.zeros_like(size), np.minimum(reads, size))
        shares = (reads // size)[owner] + (place < (reads % size)[owner])
        sequences = members[first[present][owner] + (next_place[present][owner] + place) % size[owner]]
        rows.append(sparse.csr_array((shares.astype(float), (np.zeros_like(shares), sequences)), (1, len(taxa))))
        next_place[present] += reads + 1
    return sparse.vstack(rows, format="csr")


def known_ancestors(taxonomy: Taxonomy, trained: np.ndarray) -> np.ndarray:
    """Return, for each taxon, its deepest ancestor or self that is in some trained taxon's lineage, or -1."""
    lineages = taxonomy.lineages[: len(taxonomy)]
    known = np.isin(lineages, lineages[trained]) & (lineages >= 0)
    return np.where(known[:, 0], lineages[np.arange(len(lineages)), known.sum(axis=1) - 1], -1)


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
