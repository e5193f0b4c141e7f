"""The reference of a classifier that aligns: an index of its distinct sequences, and the taxa that have each.

A record is one entry of the reference's file. An owner is one taxon's hold on one distinct sequence, so it stands for
all the records that have both the same bases and the same label.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.names import Name
from q2_taxoclass.core.sequences import Sequences, offsets_of
from q2_taxoclass.core.taxonomy import Taxonomy, sum_over_lineages
from q2_taxoclass.reference.clades import DOMAIN, GENUS, Tree, build_clades, check_clades
from q2_taxoclass.runtime.arrays import Arrays, check_array, check_offsets, require
from q2_taxoclass.search.index import Index

TAXA_PER_BATCH = 1 << 22  # the most taxa that the hits of all the reads of a batch may have together


class Owners(NamedTuple):
    """Sequence s of the index occurs copies[i] times in taxa[i], for i in range(starts[s], starts[s + 1])."""

    starts: np.ndarray  # int64
    taxa: np.ndarray  # int32
    copies: np.ndarray  # int32


class TreeOrder(NamedTuple):
    """A numbering of the records in which those of every clade are consecutive."""

    owners: np.ndarray  # the number of each owner's first record
    clades: np.ndarray  # the number of each clade's first record
    spans: np.ndarray  # int32[n_sequences, 2]: each sequence's first and last record


@dataclass(frozen=True)
class Library:
    taxonomy: Taxonomy
    index: Index
    owners: Owners
    clades: Arrays  # what a model stores of the Tree
    ids: Sequences  # as UTF-8, of every record: each owner's copies in turn

    @classmethod
    def build(cls, sequences: Sequences, ids: Sequence[Hashable], taxa: np.ndarray, taxonomy: Taxonomy) -> "Library":
        """Return the same library for any order of the sequences."""
        order, sequence_numbers = sequences.canonical_order()
        owners, owner_of_record = _find_owners(sequence_numbers, taxa[order], taxonomy)
        record_ids = _ids_by_owner([ids[record] for record in order.tolist()], owner_of_record, owners.copies)
        one_record_each = order[offsets_of(np.bincount(sequence_numbers))[:-1]]
        return cls(taxonomy, Index.build(sequences, one_record_each), owners, build_clades(taxonomy), record_ids)

    @classmethod
    def from_arrays(cls, arrays: Arrays, taxonomy: Taxonomy) -> "Library":
        owners = Owners(*(arrays[f"owner_{name}"] for name in Owners._fields))
        clades = {name: one for name, one in arrays.items() if name.startswith("clade_")}
        ids = Sequences(arrays["id_bytes"], arrays["id_offsets"])
        return cls(taxonomy, Index.from_arrays(arrays), owners, clades, ids)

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
        starts = check_offsets(arrays, "owner_starts", len(self.index), len(taxa))
        require(np.diff(starts).all(), "owner_starts")  # Every sequence has a taxon.
        require(self.sizes.all(), "owner_taxa")  # Every taxon has a sequence.
        id_bytes = check_array(arrays, "id_bytes", np.uint8)
        check_offsets(arrays, "id_offsets", self.owners.copies.sum(), len(id_bytes))
        check_clades(arrays, self.taxonomy)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of records of each taxon, with identical copies."""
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
        starts, taxa, copies = self.owners
        lineages = self.tree.lineages_of_taxa()
        sorted_taxa = np.lexsort(lineages.T[::-1])
        place_of_taxon = np.argsort(sorted_taxa)
        sorted_owners = np.argsort(place_of_taxon[taxa], kind="stable")
        first_of_owner = offsets_of(copies[sorted_owners])[np.argsort(sorted_owners)]

        first_of_taxon = offsets_of(self.sizes[sorted_taxa])[:-1]
        first_of_clade = np.full(len(self.tree.nodes) + 1, 1 << 31)  # The last item takes the lineages' padding.
        np.minimum.at(first_of_clade, lineages[sorted_taxa], first_of_taxon[:, None])

        first_of_sequence = np.minimum.reduceat(first_of_owner, starts[:-1])
        last_of_sequence = np.maximum.reduceat(first_of_owner + copies - 1, starts[:-1])
        spans = np.column_stack([first_of_sequence, last_of_sequence]).astype(np.int32)
        return TreeOrder(first_of_owner, first_of_clade, spans)

    def sum_by_clade(self, values: np.ndarray) -> np.ndarray:
        """Add up a value of each owner in every clade of the tree."""
        by_taxon = np.bincount(self.owners.taxa, values)
        return sum_over_lineages(self.tree.lineages_of_taxa(), by_taxon, len(self.tree.nodes))

    def sequences_of(self, owners: np.ndarray) -> Sequences:
        return self.index.sequences(np.searchsorted(self.owners.starts, owners, "right") - 1)

    def leaves_of(self, owners: np.ndarray | int) -> np.ndarray:
        """Return the clade of each owner's taxon."""
        return self.tree.leaves[self.owners.taxa[owners]]

    def id_of(self, record: int) -> str:
        start, end = self.ids.offsets[record : record + 2]
        return self.ids.bases[start:end].tobytes().decode(errors="replace")

    def reads_per_batch(self, n_hits: int) -> int:
        """Return a number of reads whose hits' taxa take little memory, even if thousands of taxa share a sequence."""
        taxa_per_sequence = np.sort(np.diff(self.owners.starts))
        most_taxa_per_read = min(int(taxa_per_sequence[-n_hits:].sum()), len(self.taxonomy))
        return max(TAXA_PER_BATCH // most_taxa_per_read, 1)

    @cached_property
    def tree(self) -> Tree:
        return Tree.from_arrays(self.clades, self.sizes)

    @cached_property
    def genera(self) -> np.ndarray:
        """The genus of each taxon, or its own clade if it has none."""
        genera = self.tree.at_level(GENUS)
        return np.where(genera >= 0, genera, self.tree.leaves)

    def nodes_of(self, clades: np.ndarray | int) -> np.ndarray:
        """Return the node of the taxonomy that each clade is reported as. For -1 it is -1, which is Unassigned."""
        return np.where(np.asarray(clades) >= 0, self.tree.nodes[clades], -1)

    def label_depths_of(self, clades: np.ndarray | int) -> np.ndarray:
        """Return the number of names in each clade's label. For -1 it is 0."""
        nodes = self.nodes_of(clades)
        return np.where(nodes >= 0, self.taxonomy.depths[nodes], 0)

    def label_of(self, clade: int) -> str:
        return self.taxonomy.labels[int(self.nodes_of(clade))]

    def name_of(self, clade: int) -> Name:
        """Return the last name of a clade's label."""
        return self.taxonomy.names[self.tree.nodes[clade]]

    @cached_property
    def domain_depths(self) -> np.ndarray:
        """For each clade, the number of names in the label of its domain, or 0 if the lineage has none."""
        tops = self.tree.lineages[:, 0]
        return np.where(self.tree.levels[tops] == DOMAIN, self.label_depths_of(tops), 0)


def _find_owners(sequence_numbers: np.ndarray, taxa: np.ndarray, taxonomy: Taxonomy) -> tuple[Owners, np.ndarray]:
    """Return the owners, and the owner of each record, given each record's distinct sequence and its taxon.

    The owners of one sequence are in an order that depends on the reference's bases, and not on its names.
    """
    pairs, pair_of_record, copies = np.unique(
        sequence_numbers * len(taxonomy) + taxa, return_inverse=True, return_counts=True
    )
    sequence_of_pair, taxon_of_pair = np.divmod(pairs, len(taxonomy))
    fingerprints = _fingerprints(taxonomy, taxon_of_pair, sequence_of_pair)
    order = np.lexsort([fingerprints[taxon_of_pair], sequence_of_pair])
    owners = Owners(
        starts=offsets_of(np.bincount(sequence_of_pair)),
        taxa=taxon_of_pair[order].astype(np.int32),
        copies=copies[order].astype(np.int32),
    )
    owner_of_pair = np.argsort(order)
    return owners, owner_of_pair[pair_of_record]


def _ids_by_owner(ids: list[Hashable], owner_of_record: np.ndarray, copies: np.ndarray) -> Sequences:
    """Return the IDs of each owner's records in turn, and in the order of the alphabet within one owner."""
    encoded = [str(ids[record]).encode() for record in np.argsort(owner_of_record, kind="stable").tolist()]
    starts = offsets_of(copies)
    for owner in np.flatnonzero(copies > 1).tolist():
        own = slice(starts[owner], starts[owner + 1])
        encoded[own] = sorted(encoded[own])
    return Sequences.pack(encoded)


def _fingerprints(taxonomy: Taxonomy, taxa: np.ndarray, sequences: np.ndarray) -> np.ndarray:
    """Return a number for each taxon that depends on the sequences of its lineage, and not on their names."""
    scrambled = (sequences + 1) ** 2 % 1_000_003  # These are small whole numbers, which sum alike in any order.
    of_taxa = np.bincount(taxa, scrambled, len(taxonomy))
    lineages = taxonomy.lineages[: len(taxonomy)]
    of_nodes = sum_over_lineages(lineages, of_taxa, len(taxonomy.lineages))
    return np.where(lineages >= 0, of_nodes[lineages], 0).sum(axis=1) + of_taxa
