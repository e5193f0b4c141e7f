"""The reference of a classifier that aligns: an index of its distinct sequences, and the taxa that have each."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.sequences import Sequences, offsets_of
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.runtime.arrays import Arrays, check_array, check_offsets, require
from q2_taxoclass.search.index import Index

TAXA_PER_BATCH = 1 << 20  # of all its reads together


class Owners(NamedTuple):
    """Sequence s of the index occurs copies[i] times in taxa[i], for i in range(starts[s], starts[s + 1])."""

    starts: np.ndarray  # int64
    taxa: np.ndarray  # int32
    copies: np.ndarray  # int32


class Tree(NamedTuple):
    """The clades: every node of the taxonomy, and one more for each label that stops where others go on.

    Such a label is a child of its own node, like a 'g__' that was not written.
    """

    leaves: np.ndarray  # the clade of each taxon
    nodes: np.ndarray  # the node of each clade
    parents: np.ndarray  # -1 at the first rank
    ranks: np.ndarray  # counted from 0
    named_depths: np.ndarray  # as in Taxonomy
    sizes: np.ndarray  # the number of reference sequences
    n_children: np.ndarray


@dataclass(frozen=True)
class Library:
    taxonomy: Taxonomy
    index: Index
    owners: Owners
    named_depths: np.ndarray  # as in Taxonomy. They are stored, so that a model keeps its idea of a real name.

    @classmethod
    def build(cls, sequences: Sequences, ids: Sequence[Hashable], taxa: np.ndarray, taxonomy: Taxonomy) -> "Library":
        """Return the same library for any order of the sequences. Identical ones get the first ID in the alphabet."""
        members, names, owners = _distinct(sequences, ids, taxa, taxonomy)
        return cls(taxonomy, Index.build(sequences, members, names), owners, taxonomy.named_depths.astype(np.uint8))

    @classmethod
    def from_arrays(cls, arrays: Arrays, taxonomy: Taxonomy) -> "Library":
        owners = Owners(*(arrays[f"owner_{name}"] for name in Owners._fields))
        return cls(taxonomy, Index.from_arrays(arrays), owners, arrays["named_depths"])

    @property
    def arrays(self) -> Arrays:
        owners = {f"owner_{name}": array for name, array in self.owners._asdict().items()}
        return self.index.arrays | owners | {"named_depths": self.named_depths}

    def check(self) -> None:
        """Raise DamagedModel unless the arrays are safe to use."""
        self.index.check()
        arrays = self.arrays
        taxa = check_array(arrays, "owner_taxa", np.int32, below=len(self.taxonomy))
        check_array(arrays, "owner_copies", np.int32, len(taxa), low=1, below=2**30)
        require(np.diff(check_offsets(arrays, "owner_starts", len(self.index), len(taxa))).all(), "owner_starts")
        require(self.sizes.all(), "owner_taxa")
        check_array(arrays, "named_depths", np.uint8, len(self.taxonomy.lineages))

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of sequences of each taxon."""
        return np.bincount(self.owners.taxa, self.owners.copies, len(self.taxonomy))

    @cached_property
    def sequence_copies(self) -> np.ndarray:
        """How often each sequence of the index occurs in the reference."""
        return np.add.reduceat(self.owners.copies, self.owners.starts[:-1])

    def reads_per_batch(self, n_hits: int) -> int:
        """Return a number of reads whose hits' taxa take little memory, even if thousands of taxa share a sequence."""
        most_taxa = np.sort(np.diff(self.owners.starts))[-n_hits:].sum()
        return max(TAXA_PER_BATCH // min(int(most_taxa), len(self.taxonomy)), 1)

    @cached_property
    def tree(self) -> Tree:
        taxonomy = self.taxonomy
        lineages, taxa = taxonomy.lineages, np.arange(len(taxonomy))
        nodes, ranks = np.arange(len(lineages)), taxonomy.depths - 1
        parents = np.where(ranks > 0, lineages[nodes, ranks - 1], -1)
        sizes = np.bincount(lineages[taxa].ravel() + 1, self.sizes.repeat(taxonomy.n_ranks), len(nodes) + 1)[1:]

        short = np.intersect1d(taxa, parents)
        leaves = taxa.copy()
        leaves[short] = len(nodes) + np.arange(len(short))
        nodes, parents, ranks = np.append(nodes, short), np.append(parents, short), np.append(ranks, ranks[short] + 1)
        sizes, n_children = np.append(sizes, self.sizes[short]), np.bincount(parents + 1, minlength=len(nodes) + 1)[1:]
        columns = leaves, nodes, parents, ranks, self.named_depths[nodes], sizes, n_children
        return Tree(*(column.astype(np.int32) for column in columns))


def _distinct(
    sequences: Sequences, ids: Sequence[Hashable], taxa: np.ndarray, taxonomy: Taxonomy
) -> tuple[np.ndarray, np.ndarray, Owners]:
    """Return one of each distinct sequence, its ID, and its owners, in an order that depends on the bases alone."""
    order, distinct = sequences.canonical_order()
    pairs, copies = np.unique(distinct * len(taxonomy) + taxa[order], return_counts=True)
    sequence_of, taxon_of = np.divmod(pairs, len(taxonomy))
    by_content = np.lexsort([_fingerprints(taxonomy, taxon_of, sequence_of)[taxon_of], sequence_of])
    taxon_of, copies = taxon_of[by_content].astype(np.int32), copies[by_content].astype(np.int32)
    firsts = offsets_of(np.bincount(distinct))[:-1]
    names = np.minimum.reduceat(np.array([str(name) for name in ids], object)[order], firsts)
    return order[firsts], names, Owners(offsets_of(np.bincount(sequence_of)), taxon_of, copies)


def _fingerprints(taxonomy: Taxonomy, taxa: np.ndarray, sequences: np.ndarray) -> np.ndarray:
    """Return a number for each taxon that depends on the sequences of its lineage, and not on their names."""
    lineages = taxonomy.lineages[: len(taxonomy)]
    own = np.bincount(taxa, (sequences + 1) ** 2 % 1_000_003, len(taxonomy))  # Whole numbers sum alike in any order.
    of_clades = np.bincount(lineages.ravel() + 1, (own[:, None] * (lineages >= 0)).ravel())
    return of_clades[lineages + 1].sum(axis=1) + own
