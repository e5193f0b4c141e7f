"""Lineage labels and the tree that they form."""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from q2_taxoclass.core.names import is_real_name

UNASSIGNED = "Unassigned"
NAMED_RANKS = {"phylum": 2, "class": 3, "order": 4, "family": 5, "genus": 6, "species": 7}
BINOMIAL = re.compile(r"[A-Z][a-z]+[ _][a-z]{2,}")
MAX_RANKS = 64
MAX_TAXA = 1_000_000


def split_ranks(label: Any) -> tuple[str, ...]:
    """Return a label's names, whatever its spacing. A missing label has none.

    >>> split_ranks(" k__Bacteria;p__Firmicutes; c__ ;")
    ('k__Bacteria', 'p__Firmicutes', 'c__')
    """
    return () if label is None or str(label) in ("nan", "<NA>") else _split(str(label))


@lru_cache(1 << 15)  # An evaluation splits the same few thousand labels for every fold and rank.
def _split(label: str) -> tuple[str, ...]:
    text = " ".join(label.split()).strip("; ")
    return tuple(text.replace("; ", ";").replace(" ;", ";").split(";")) if text else ()


def label_key(label: Any) -> str:
    """Return one spelling for all the ways to write a label."""
    return ";".join(split_ranks(label))


class Taxonomy:
    """The taxa of a reference and all their ancestors, as numbered nodes.

    Nodes 0 to len(taxa) - 1 are the taxa, in sorted order. A taxon may be another's ancestor. Node -1 is Unassigned.
    """

    def __init__(self, taxa: Iterable[str], separator: str) -> None:
        self.taxa = list(taxa)
        self.separator = separator
        if len(self.taxa) > MAX_TAXA:
            raise ValueError(
                f"The reference has {len(self.taxa):,} different labels, and the limit is {MAX_TAXA:,}. "
                "Check that the labels hold lineages only, without sequence IDs or strain names."
            )
        deepest = max(self.taxa, key=lambda taxon: taxon.count(separator))
        self.n_ranks = deepest.count(separator) + 1
        if self.n_ranks > MAX_RANKS:
            raise ValueError(
                f"The label {deepest[:60]!r}... has {self.n_ranks} ranks, and the limit is {MAX_RANKS}. "
                "Keep only the ranks that you report."
            )

    @classmethod
    def from_labels(cls, labels: list[Any]) -> tuple["Taxonomy", np.ndarray]:
        """Return the tree, spelled as most of the labels are, and each label's taxon, or -1 if it names none."""
        ranks = {label: split_ranks(label) for label in dict.fromkeys(labels)}
        spaced = sum(("; " in str(label)) - 0.5 for label, names in ranks.items() if len(names) > 1) > 0
        separator = "; " if spaced else ";"
        spelled = {label: separator.join(names) for label, names in ranks.items()}
        taxa = sorted(set(spelled.values()) - {"", UNASSIGNED})
        if len(taxa) < 2:
            raise ValueError(
                f"A classifier needs at least two taxa, and the reference has {f'only {taxa[0]!r}' if taxa else 'none'}"
                ". Add sequences of other taxa, so that there is something to tell apart."
            )
        number = {taxon: i for i, taxon in enumerate(taxa)}
        taxon_of = {label: number.get(taxon, -1) for label, taxon in spelled.items()}
        return cls(taxa, separator), np.array([taxon_of[label] for label in labels])

    def __len__(self) -> int:
        return len(self.taxa)

    def cut(self, n_ranks: int) -> list[str]:
        """Return each taxon's label down to a rank."""
        return [self.separator.join(taxon.split(self.separator)[:n_ranks]) for taxon in self.taxa]

    def rank_number(self, rank: int | str) -> int:
        """Find a named rank by its prefix, such as 'g__', or else by its place among the usual seven."""
        if not isinstance(rank, str):
            return rank
        for taxon in self.taxa:
            for number, name in enumerate(taxon.split(self.separator), start=1):
                if name.startswith(f"{rank[0]}__"):
                    return number
        if self.n_ranks != len(NAMED_RANKS) + 1:
            raise ValueError(f"It is not clear which rank of {self.taxa[0]!r} is the {rank}. Give its number, from 1.")
        return NAMED_RANKS[rank]

    @cached_property
    def species_rank(self) -> int:
        """The number of the species' rank, from 1. It is past the last rank if the labels stop higher."""
        deepest = [
            names
            for taxon in self.taxa[:: 1 + len(self) // 1000]
            if len(names := taxon.split(self.separator)) == self.n_ranks
        ]
        for prefix, ranks_below in ("s__", 0), ("g__", 1), ("f__", 2):
            for number, name in enumerate(deepest[0] if deepest else [], start=1):
                if name.startswith(prefix):
                    return number + ranks_below
        # Without prefixes, a species is a binomial or an epithet, and a genus is one word with a capital.
        n_species = sum(names[-1][:1].islower() or bool(BINOMIAL.search(names[-1])) for names in deepest)
        return self.n_ranks + (2 * n_species < len(deepest))

    @cached_property
    def keys(self) -> dict[str, int]:
        """Map the `label_key` of each taxon to its number."""
        return {taxon.replace(self.separator, ";"): i for i, taxon in enumerate(self.taxa)}

    @cached_property
    def _tree(self) -> tuple[list[str], list[int]]:
        labels, parents = list(self.taxa), []
        number = {label: i for i, label in enumerate(labels)} | {"": -1}
        for label in labels:  # The list grows as ancestors turn up.
            parent = label.rpartition(self.separator)[0]
            if parent not in number:
                number[parent] = len(labels)
                labels.append(parent)
            parents.append(number[parent])
        return labels, parents

    @cached_property
    def labels(self) -> np.ndarray:
        """The label of each node, with Unassigned last."""
        return np.array([*self._tree[0], UNASSIGNED], object)

    @cached_property
    def lineages(self) -> np.ndarray:
        """int32[n_nodes, n_ranks]: each node's ancestors from the first rank down, then itself, then -1."""
        labels, parents = self._tree[0], np.array(self._tree[1])
        depths = np.array([label.count(self.separator) for label in labels])
        lineages = np.full((len(labels), self.n_ranks), -1, np.int32)
        for rank in range(self.n_ranks):
            nodes = np.flatnonzero(depths == rank)
            lineages[nodes, :rank] = lineages[parents[nodes], :rank]
            lineages[nodes, rank] = nodes
        return lineages

    @cached_property
    def depths(self) -> np.ndarray:
        """The number of ranks in each node's label."""
        return (self.lineages >= 0).sum(axis=1)

    @cached_property
    def named_depths(self) -> np.ndarray:
        """The number of ranks in each node's label, down to the last that has a real name."""
        is_named = np.array([is_real_name(label.rpartition(self.separator)[2]) for label in self._tree[0]] + [False])
        return (is_named[self.lineages] * np.arange(1, self.n_ranks + 1)).max(axis=1)
