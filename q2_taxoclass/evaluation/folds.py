"""Strata, folds, remapping and simulated samples, as in the paper. docs/evaluation.md lists the steps."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.model_selection import KFold, StratifiedKFold

from q2_taxoclass.classifiers.naive_bayes import NaiveBayes
from q2_taxoclass.core.reference import Reference
from q2_taxoclass.core.scoring import READS_PER_BATCH
from q2_taxoclass.core.sequences import offsets_of, ranges
from q2_taxoclass.core.taxonomy import Taxonomy


def find_anchors(reference: Reference, n_folds: int, n_jobs: int | str) -> np.ndarray | None:
    """Return the anchor of each taxon's stratum: itself if it can be in every fold, and else the nearest that can.

    None means that the reference has too few such taxa to form strata.
    """
    is_anchor = reference.sizes >= n_folds
    anchors = np.flatnonzero(is_anchor)
    if len(anchors) < 2:
        return None
    anchor_of = np.arange(len(is_anchor))
    rare = np.flatnonzero(~is_anchor[reference.taxa])
    if len(rare):
        voter = NaiveBayes(n_jobs=n_jobs).fit_reference(reference.subset(np.flatnonzero(is_anchor[reference.taxa])))
        uniform = np.zeros(len(anchors))
        # The screen is bypassed, because every sequence must vote, however novel it is.
        batches = (reference.sequences.take(part) for part in np.array_split(rare, 1 + len(rare) // READS_PER_BATCH))
        taxonomy = voter.model.taxonomy
        choices, votes = np.hstack([voter.scorer.posterior(one, uniform).support(taxonomy).cut(0) for one in batches])
        totals = sparse.csr_array((votes, (reference.taxa[rare], choices.astype(int))), (len(is_anchor), len(anchors)))
        anchor_of[~is_anchor] = anchors[np.ravel(totals.argmax(axis=1))[~is_anchor]]
    return anchor_of


def assign_folds(n_items: int, n_folds: int, seed: int, strata: np.ndarray | None = None) -> np.ndarray:
    """Return the fold in which each item is tested."""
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


def deal(counts: sparse.csr_array, taxa: np.ndarray) -> sparse.csr_array:
    """Deal each sample's reads of each taxon to the sequences of that taxon, in turn. Return samples x sequences.

    `taxa` has the taxon of each sequence. A taxon's turn carries over between samples and skips one place after each,
    as it does in the paper's code.
    """
    sizes = np.bincount(taxa, minlength=counts.shape[1])
    members, first = np.argsort(taxa, kind="stable"), offsets_of(sizes)
    turn = np.zeros(len(sizes), np.int64)
    rows = []
    for sample in range(counts.shape[0]):
        entries = slice(*counts.indptr[sample : sample + 2])
        present, reads = counts.indices[entries], counts.data[entries].astype(np.int64)
        size = sizes[present]
        owner, place = ranges(np.zeros_like(size), np.minimum(reads, size))
        dealt = (reads // size)[owner] + (place < (reads % size)[owner])
        sequences = members[first[present][owner] + (turn[present][owner] + place) % size[owner]]
        rows.append(sparse.csr_array((dealt.astype(float), (np.zeros_like(dealt), sequences)), (1, len(taxa))))
        turn[present] += reads + 1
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

    train: np.ndarray
    test: np.ndarray
    truth: np.ndarray  # labels
    expected: np.ndarray  # the part of each that the training sequences have
    sample_ids: list[str]
    abundances: sparse.csr_array
    weights: dict[str, float] | None
