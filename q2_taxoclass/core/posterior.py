"""Posterior probabilities, and the rules that cut them at a confidence."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.sequences import offsets_of, ranges, rows_of
from q2_taxoclass.core.taxonomy import Taxonomy

RULES = ("top-down", "bottom-up")
# Seven votes in ten reach a confidence of 0.7, however their sum happens to round.
ROUNDING = 1e-12
REMNANT = 1e-9  # of a read's probability stays with its taxa when it is limited to a rank, so that it has a best one
NEGLIGIBLE = 1e-5  # the most probability that `from_dense` drops from a read


class Posterior(NamedTuple):
    """Read i has probability mass[j] of being nodes[j], for j in range(offsets[i], offsets[i + 1]).

    Mass on a node above the taxa means a taxon under that node which the reference lacks. A read without entries
    is Unassigned. Any other read has at least one taxon, and its entries sum to 1 unless it may be of no domain.
    """

    offsets: np.ndarray  # int64
    nodes: np.ndarray  # int32
    mass: np.ndarray  # float64
    # Whether the best taxon is sought only in the deepest clade that has most of the mass. The stock action does not
    # do that, so naive Bayes does not, although it can then stop above a clade that reaches the confidence.
    follows_majority: bool = False

    @classmethod
    def from_dense(cls, probabilities: np.ndarray) -> "Posterior":
        """Keep the entries that matter from rows that are proportional to probabilities over the taxa."""
        floor = NEGLIGIBLE / probabilities.shape[1] * probabilities.sum(axis=1, keepdims=True)
        reads, taxa = np.nonzero(probabilities > floor)
        return cls.from_entries(len(probabilities), reads, taxa, probabilities[reads, taxa])

    @classmethod
    def from_entries(cls, n_reads: int, reads: np.ndarray, nodes: np.ndarray, weights: np.ndarray) -> "Posterior":
        """Normalise positive weights, given in order of read."""
        mass = weights / np.bincount(reads, weights, n_reads)[reads]
        return cls(offsets_of(np.bincount(reads, minlength=n_reads)), nodes.astype(np.int32), mass.astype(float))

    @classmethod
    def from_log_scores(
        cls, offsets: np.ndarray, nodes: np.ndarray, scores: np.ndarray, precision: type = float
    ) -> "Posterior":
        """Apply the softmax to each read's scores, in place. The exponentials have this precision."""
        from q2_taxoclass.core.kernels.posterior import normalise, subtract_best

        shares: np.ndarray = np.empty(len(scores), precision)
        subtract_best(offsets, scores, shares)  # Long reads score below -745, where exp() alone underflows.
        normalise(offsets, np.exp(shares, out=shares), scores)
        return cls(offsets, nodes, scores)

    @property
    def n_reads(self) -> int:
        return len(self.offsets) - 1

    @property
    def reads(self) -> np.ndarray:
        """The read of each entry."""
        return rows_of(self.offsets)

    @property
    def heaviest(self) -> np.ndarray:
        """The greatest mass among each read's entries."""
        heaviest = np.zeros(self.n_reads)
        has_entries = np.diff(self.offsets) > 0
        heaviest[has_entries] = np.maximum.reduceat(self.mass, self.offsets[:-1][has_entries])
        return heaviest

    def limited(self, depths: np.ndarray, taxonomy: Taxonomy) -> "Posterior":
        """Move the mass of read i that is deeper than depths[i] ranks up to that rank, unless depths[i] is -1."""
        limited = np.flatnonzero(depths >= 0)
        rows, entries = ranges(self.offsets[limited], self.offsets[limited + 1])
        reads = limited[rows]
        nodes = self.nodes[entries]
        mass = self.mass[entries]
        is_too_deep = taxonomy.depths[nodes] > depths[reads]
        if not is_too_deep.any():
            return self
        remaining = np.where(is_too_deep, mass * REMNANT, mass)
        moved = np.flatnonzero(is_too_deep & (depths[reads] > 0))  # With a limit of no ranks, the mass goes to no node.
        new_rows = self.merged(
            reads=np.append(reads, reads[moved]),
            nodes=np.append(nodes, taxonomy.ancestors_at(nodes[moved], depths[reads[moved]])),
            mass=np.append(remaining, mass[moved] - remaining[moved]),
        )
        return self.emptied(depths >= 0)._filled_from(new_rows)

    def _filled_from(self, other: "Posterior") -> "Posterior":
        """Return the posterior with the rows that the other has, which must be empty in this one."""
        places = self.offsets[other.reads]
        return self._replace(
            offsets=self.offsets + other.offsets,
            nodes=np.insert(self.nodes, places, other.nodes),
            mass=np.insert(self.mass, places, other.mass),
        )

    def merged(self, reads: np.ndarray, nodes: np.ndarray, mass: np.ndarray) -> "Posterior":
        """Return a posterior with these entries in place of its own, summed by read and node. They keep their order."""
        _, firsts, key_of_entry = np.unique(reads << 32 | nodes, return_index=True, return_inverse=True)
        sums = np.bincount(key_of_entry, mass).astype(float, copy=False)  # Without entries it gives integers.
        order = np.lexsort((firsts, reads[firsts]))
        offsets = offsets_of(np.bincount(reads[firsts], minlength=self.n_reads))
        return self._replace(offsets=offsets, nodes=nodes[firsts[order]].astype(np.int32), mass=sums[order])

    def best(self, taxonomy: Taxonomy) -> np.ndarray:
        """Return each read's best taxon, or -1."""
        return self.support(taxonomy).cut(0)[0]

    def among_taxa(self, taxonomy: Taxonomy) -> "Posterior":
        """Return the probabilities of the taxa, given that the read is of one of them."""
        known = self.nodes < len(taxonomy)
        return self.from_entries(self.n_reads, self.reads[known], self.nodes[known], self.mass[known])

    def spread(self, present: np.ndarray) -> "Posterior":
        """Return a posterior with these rows where `present` is true, and empty rows elsewhere."""
        sizes = np.zeros(len(present), np.int64)
        sizes[present] = np.diff(self.offsets)
        return self._replace(offsets=offsets_of(sizes))

    def emptied(self, is_emptied: np.ndarray) -> "Posterior":
        """Return the posterior without the entries of these reads."""
        if not is_emptied.any():
            return self
        is_kept = (~is_emptied).repeat(np.diff(self.offsets))
        sizes = np.where(is_emptied, 0, np.diff(self.offsets))
        return self._replace(offsets=offsets_of(sizes), nodes=self.nodes[is_kept], mass=self.mass[is_kept])

    def support(self, taxonomy: Taxonomy, rule: str = "top-down") -> "Support":
        """Add up the mass of the clades that this rule would report."""
        from q2_taxoclass.core.kernels.posterior import SparseRows, SupportRule, rank_support

        rows = SparseRows(self.offsets, self.nodes, self.mass)
        support_rule = SupportRule(len(taxonomy), self.follows_majority, is_bottom_up=rule == "bottom-up")
        return Support(*rank_support(rows, taxonomy.lineages, support_rule))


class Support(NamedTuple):
    """For each read and rank, the node that a rule would report there (or -1), and the mass at or below that node.

    Top-down, these are the ancestors of the best taxon. Bottom-up, they are the heaviest node of each rank.
    """

    nodes: np.ndarray
    mass: np.ndarray

    def cut(self, confidence: float) -> tuple[np.ndarray, np.ndarray]:
        """Return each read's deepest node with enough support and its mass, or else -1 and the mass that opposes it."""
        passes = (self.nodes >= 0) & (self.mass * (1 + ROUNDING) >= confidence)
        n_reads, n_ranks = passes.shape
        reads = np.arange(n_reads)
        deepest = n_ranks - 1 - passes[:, ::-1].argmax(axis=1)
        is_called = passes[reads, deepest]
        nodes = np.where(is_called, self.nodes[reads, deepest], -1)
        return nodes, np.where(is_called, self.mass[reads, deepest], 1 - self.mass[:, 0])
