"""A random forest that stays small with thousands of classes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from q2_taxoclass.classifiers.base import Model
from q2_taxoclass.classifiers.discriminative import Discriminative, sharpness_parameter
from q2_taxoclass.classifiers.naive_bayes.profiles import KMER_SIZE
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.sequences import N_BUCKETS, Sequences, offsets_of
from q2_taxoclass.pipeline.scoring import Scorer, SequenceScorer
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.runtime.arrays import Arrays, check_array, check_offsets, require
from q2_taxoclass.runtime.parameters import parameter, random_state_parameter
from q2_taxoclass.runtime.progress import progress
from q2_taxoclass.runtime.threads import thread_map

# Split i sends a read to children[2 i + 1] if its feature features[i] is above thresholds[i], else to children[2 i].
# A child c < 0 is leaf -1 - c. The first leaves hold one taxon each, the rest are rows of the sparse `leaf_` matrix.
TREE_ARRAYS = ("features", "thresholds", "children", "leaf_sizes", "leaf_taxa", "leaf_shares")


@dataclass(kw_only=True, eq=False, repr=False)
class RandomForest(Discriminative):
    """Random forest classifier.

    Bagged Gini trees on the hashed 7-mers of naive Bayes, as in Ziemski et al. Leaves are sparse, so that thousands
    of taxa fit on a laptop.
    """

    method = "random-forest"
    citations = ("breiman2001random",)
    example_settings = {"n_estimators": 60}  # noqa: RUF012

    n_estimators: int = parameter(
        100,
        "Number of trees. More give steadier confidences, and cost time and space in proportion.",
        low=1,
        high=10_000,
    )
    max_depth: int | None = parameter(
        None, "Greatest depth of a tree, by default unlimited. Shallow trees cannot tell many taxa apart.", int, low=1
    )
    max_features: int | str = parameter(
        "sqrt",
        f"How many of the {N_BUCKETS:,} features are tried at each split. More give surer trees and take longer.",
        int,
        low=1,
        high=N_BUCKETS,
        words=("sqrt", "all"),
    )
    # A forest's share of votes understates how often it is right.
    sharpness: float = sharpness_parameter(3.0)
    random_state: int = random_state_parameter("Seed of the bootstrap samples and of the features tried.")

    def _learn(self, reference: Reference, weights: np.ndarray, summary: dict[str, Any]) -> Arrays:
        from q2_taxoclass.classifiers.forest.kernels import grow_tree

        settings = self.checked().values
        order, rows = sorted_rows(reference.sequences)
        taxa, weight = reference.taxa[order], weights[order]
        n_tried = {"sqrt": math.isqrt(N_BUCKETS), "all": N_BUCKETS}.get(
            settings["max_features"], settings["max_features"]
        )
        limits = len(reference.taxonomy), n_tried, settings["max_depth"] or len(taxa)
        cancelled = np.zeros(1, bool)

        def grow(seed: np.random.SeedSequence) -> tuple[np.ndarray, ...]:
            rng = np.random.default_rng(seed)
            copies = np.bincount(rng.integers(len(taxa), size=len(taxa)), minlength=len(taxa))
            return grow_tree(rows, taxa, copies * weight, *limits, rng.integers(2**62), cancelled)

        trees = []
        seeds = np.random.SeedSequence(settings["random_state"]).spawn(settings["n_estimators"])
        with progress("Growing trees", "trees", len(seeds)) as advance:
            for tree in thread_map(grow, seeds, self.n_jobs, cancel=lambda: cancelled.fill(True)):
                trees.append(tree)
                advance(1)
        return join_trees(trees, len(reference.taxonomy))

    def _check(self, model: Model) -> None:
        super()._check(model)
        arrays, n_taxa = model.arrays, len(model.taxonomy)
        n_splits = len(check_array(arrays, "features", np.uint16, below=N_BUCKETS))
        check_array(arrays, "thresholds", np.float32, n_splits)
        n_entries = len(check_array(arrays, "leaf_taxa", np.int32, below=n_taxa))
        check_array(arrays, "leaf_shares", np.float32, n_entries)
        n_leaves = n_taxa + len(check_offsets(arrays, "leaf_starts", None, n_entries)) - 1
        check_array(arrays, "roots", np.int32, model.settings["n_estimators"], -n_leaves, n_splits)
        children = check_array(arrays, "children", np.int32, 2 * n_splits, -n_leaves, n_splits).reshape(-1, 2)
        require(((children < 0) | (children > np.arange(n_splits, dtype=np.int32)[:, None])).all(), "children")

    def _make_own_scorer(self, model: Model) -> Scorer:
        return ForestScorer(len(model.taxonomy), model.arrays, model.settings["sharpness"])


def sorted_rows(sequences: Sequences) -> tuple[np.ndarray, Any]:
    """Return the order of the sequences from the longest k-mer vector to the shortest, and their Rows in that order."""
    from q2_taxoclass.classifiers.forest.kernels import count_rows
    from q2_taxoclass.core.kernels.hashing import hashed_kmers

    windows, starts, norms = hashed_kmers(*sequences.arrays, KMER_SIZE)
    order = np.argsort(-norms, kind="stable")
    return order, count_rows(windows, starts, norms, order)


def join_trees(trees: list[tuple[np.ndarray, ...]], n_taxa: int) -> Arrays:
    """Number the splits and the mixed leaves of `grow_tree`'s results through the whole forest."""
    parts = dict(zip(TREE_ARRAYS, zip(*trees, strict=True), strict=True))
    first_split, first_leaf = (
        offsets_of(np.array([len(one) for one in parts[name]])) for name in ("features", "leaf_sizes")
    )
    for links, n_splits, n_leaves in zip(parts["children"], first_split, first_leaf, strict=False):
        links += np.select([links >= 0, links < -n_taxa], [n_splits, -n_leaves]).astype(np.int32)
    roots = np.array([links[0] for links in parts["children"]])
    parts["children"] = tuple(links[1:] for links in parts["children"])
    arrays = {name: np.concatenate(pieces) for name, pieces in parts.items()}
    return {"roots": roots, "leaf_starts": offsets_of(arrays.pop("leaf_sizes")), **arrays}


class ForestScorer(SequenceScorer):
    def __init__(self, n_taxa: int, arrays: Arrays, sharpness: float) -> None:
        super().__init__(n_taxa)
        self.roots, self.sharpness = arrays["roots"], sharpness
        # One row for each split, so that a step down a tree reads one cache line.
        columns = [arrays["children"].reshape(-1, 2), arrays["features"], arrays["thresholds"].view(np.int32)]
        self.splits = np.column_stack(columns)
        self.leaves = arrays["leaf_starts"], arrays["leaf_taxa"], arrays["leaf_shares"]

    def posterior(self, reads: Sequences, log_prior: np.ndarray) -> Posterior:
        from q2_taxoclass.classifiers.forest.kernels import find_leaves, sum_votes
        from q2_taxoclass.core.kernels.hashing import hashed_kmers

        leaves = find_leaves(*hashed_kmers(*reads.arrays, KMER_SIZE), self.roots, self.splits)
        offsets, taxa, votes = sum_votes(leaves, *self.leaves, len(log_prior))
        return Posterior.from_log_scores(offsets, taxa, self.sharpness * np.log(votes) + log_prior[taxa])
