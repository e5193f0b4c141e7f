"""The reference of a classifier that aligns: an index of its distinct sequences, and the taxa that have each."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.sequences import Sequences, offsets_of
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.reference.clades import DOMAIN, GENUS, Tree, build_clades, check_clades
from q2_taxoclass.runtime.arrays import Arrays, check_array, check_offsets, require
from q2_taxoclass.search.index import Index

TAXA_PER_BATCH = 1 << 22  # of all its reads together


class Owners(NamedTuple):
    """Sequence s of the index occurs copies[i] times in taxa[i], for i in range(starts[s], starts[s + 1])."""

    starts: np.ndarray  # int64
    taxa: np.ndarray  # int32
    copies: np.ndarray  # int32


class TreeOrder(NamedTuple):
    """A numbering of the records in which those of every clade are consecutive."""

    owners: np.ndarray  # the number of each one's first record
    clades: np.ndarray  # likewise
    spans: np.ndarray  # int32[n_sequences, 2]: each sequence's first and last record


@dataclass(frozen=True)
class Library:
    taxonomy: Taxonomy
    index: Index
    owners: Owners
    clades: Arrays  # of the Tree
    ids: Sequences  # as UTF-8, of every record: each owner's copies in turn

    @classmethod
    def build(cls, sequences: Sequences, ids: Sequence[Hashable], taxa: np.ndarray, taxonomy: Taxonomy) -> "Library":
        """Return the same library for any order of the sequences."""
        members, names, owners = _distinct(sequences, ids, taxa, taxonomy)
        return cls(taxonomy, Index.build(sequences, members), owners, build_clades(taxonomy), names)

    @classmethod
    def from_arrays(cls, arrays: Arrays, taxonomy: Taxonomy) -> "Library":
        owners = Owners(*(arrays[f"owner_{name}"] for name in Owners._fields))
        clades = {name: one for name, one in arrays.items() if name.startswith("clade_")}
        return cls(
            taxonomy, Index.from_arrays(arrays), owners, clades, Sequences(arrays["id_bytes"], arrays["id_offsets"])
        )

    @property
    def arrays(self) -> Arrays:
        owners = {f"owner_{name}": array for name, array in self.owners._asdict().items()}
        return self.index.arrays | owners | self.clades | {"id_bytes": self.ids.bases, "id_offsets": self.ids.offsets}

    def check(self) -> None:
        """Raise DamagedModel unless the arrays are safe to use."""
        self.index.check()
        arrays = self.arrays
        taxa = check_array(arrays, "owner_taxa", np.int32, below=len(self.taxonomy))
        check_array(arrays, "owner_copies", np.int32, len(taxa), low=1, below=2**30)
        require(np.diff(check_offsets(arrays, "owner_starts", len(self.index), len(taxa))).all(), "owner_starts")
        require(self.sizes.all(), "owner_taxa")
        check_offsets(arrays, "id_offsets", self.owners.copies.sum(), len(check_array(arrays, "id_bytes", np.uint8)))
        check_clades(arrays, self.taxonomy)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of sequences of each taxon."""
        return np.bincount(self.owners.taxa, self.owners.copies, len(self.taxonomy))

    @cached_property
    def sequence_copies(self) -> np.ndarray:
        """How often each sequence of the index occurs in the reference."""
        return np.add.reduceat(self.owners.copies, self.owners.starts[:-1])

    @cached_property
    def first_records(self) -> np.ndarray:
        """The number of each owner's first record, and then the number of all records."""
        return offsets_of(self.owners.copies)

    @cached_property
    def tree_order(self) -> TreeOrder:
        (starts, taxa, copies), lineages = self.owners, self.tree.lineages[self.tree.leaves]
        by_lineage = np.lexsort(lineages.T[::-1])
        order = np.argsort(np.argsort(by_lineage)[taxa], kind="stable")
        firsts, of_clades = offsets_of(copies[order])[np.argsort(order)], np.full(len(self.tree.nodes) + 1, 1 << 31)
        np.minimum.at(of_clades, lineages[by_lineage], offsets_of(self.sizes[by_lineage])[:-1, None])
        spans = np.minimum.reduceat(firsts, starts[:-1]), np.maximum.reduceat(firsts + copies - 1, starts[:-1])
        return TreeOrder(firsts, of_clades, np.column_stack(spans).astype(np.int32))

    def sum_by_clade(self, values: np.ndarray) -> np.ndarray:
        """Add up a value of each owner in every clade of the tree."""
        lineages = self.tree.lineages[self.tree.leaves]
        return np.bincount(lineages.ravel() + 1, np.bincount(self.owners.taxa, values).repeat(lineages.shape[1]))[1:]

    def sequences_of(self, owners: np.ndarray) -> Sequences:
        return self.index.sequences(np.searchsorted(self.owners.starts, owners, "right") - 1)

    def id_of(self, record: int) -> str:
        return self.ids.bases[slice(*self.ids.offsets[record : record + 2])].tobytes().decode(errors="replace")

    def reads_per_batch(self, n_hits: int) -> int:
        """Return a number of reads whose hits' taxa take little memory, even if thousands of taxa share a sequence."""
        most_taxa = np.sort(np.diff(self.owners.starts))[-n_hits:].sum()
        return max(TAXA_PER_BATCH // min(int(most_taxa), len(self.taxonomy)), 1)

    @cached_property
    def tree(self) -> Tree:
        return Tree.from_arrays(self.clades, self.sizes)

    @cached_property
    def genera(self) -> np.ndarray:
        """The genus of each taxon, or its own clade if it has none."""
        genera = self.tree.at_level(GENUS)
        return np.where(genera >= 0, genera, self.tree.leaves)

    @cached_property
    def domain_depths(self) -> np.ndarray:
        """For each clade, the number of names in the label of its domain, or 0 if the lineage has none."""
        tops = self.tree.lineages[:, 0]
        return np.where(self.tree.levels[tops] == DOMAIN, self.taxonomy.depths[self.tree.nodes[tops]], 0)


def _distinct(
    sequences: Sequences, ids: Sequence[Hashable], taxa: np.ndarray, taxonomy: Taxonomy
) -> tuple[np.ndarray, Sequences, Owners]:
    """Return one of each distinct sequence, all IDs, and the owners, in an order that depends on the bases alone."""
    order, distinct = sequences.canonical_order()
    pairs, pair_of, copies = np.unique(distinct * len(taxonomy) + taxa[order], return_inverse=True, return_counts=True)
    sequence_of, taxon_of = np.divmod(pairs, len(taxonomy))
    by_content = np.lexsort([_fingerprints(taxonomy, taxon_of, sequence_of)[taxon_of], sequence_of])
    owners = Owners(
        offsets_of(np.bincount(sequence_of)), taxon_of[by_content].astype(np.int32), copies[by_content].astype(np.int32)
    )
    names = [
        str(ids[record]).encode()
        for record in order[np.argsort(np.argsort(by_content)[pair_of], kind="stable")].tolist()
    ]
    starts = offsets_of(owners.copies)
    for owner in np.flatnonzero(owners.copies > 1).tolist():
        names[starts[owner] : starts[owner + 1]] = sorted(names[starts[owner] : starts[owner + 1]])
    return order[offsets_of(np.bincount(distinct))[:-1]], Sequences.pack(names), owners


def _fingerprints(taxonomy: Taxonomy, taxa: np.ndarray, sequences: np.ndarray) -> np.ndarray:
    """Return a number for each taxon that depends on the sequences of its lineage, and not on their names."""
    lineages = taxonomy.lineages[: len(taxonomy)]
    own = np.bincount(taxa, (sequences + 1) ** 2 % 1_000_003, len(taxonomy))  # Whole numbers sum alike in any order.
    of_clades = np.bincount(lineages.ravel() + 1, (own[:, None] * (lineages >= 0)).ravel())
    return of_clades[lineages + 1].sum(axis=1) + own
