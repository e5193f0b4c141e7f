"""Lineage labels and the tree that they form."""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from q2_taxoclass.core.names import Kind, Name, Rank, parse_name
from q2_taxoclass.core.ranks import find_kinds, find_ranks
from q2_taxoclass.runtime.arrays import Arrays, check_array

UNASSIGNED = "Unassigned"
MAX_RANKS = 64
MAX_TAXA = 1_000_000


def split_ranks(label: Any) -> tuple[str, ...]:
    """Return a label's names, whatever its spacing. A missing label has none.

    >>> split_ranks(" k__Bacteria;p__Firmicutes; c__ ;")
    ('k__Bacteria', 'p__Firmicutes', 'c__')
    """
    if label is None or str(label) in ("nan", "<NA>"):
        return ()
    return _split(str(label))


@lru_cache(1 << 15)  # An evaluation splits the same few thousand labels for every fold and rank.
def _split(label: str) -> tuple[str, ...]:
    text = " ".join(label.split()).strip("; ")
    return tuple(text.replace("; ", ";").replace(" ;", ";").split(";")) if text else ()


def label_key(label: Any) -> str:
    """Return one spelling for all the ways to write a label."""
    return ";".join(split_ranks(label))


class Lineages(dict[str, str]):
    """The lineage of each ID in a file, and the rank of each depth if the file's titles or its format say."""

    def __init__(self, lineages: Any = (), ranks: list[Rank] | None = None) -> None:
        super().__init__(lineages)
        self.ranks = ranks
        self.path: Any = None  # of the file
        self.reference_name: str | None = None  # in the catalogue, if the lineages are known to come from there


class Taxonomy:
    """The taxa of a reference and all their ancestors, as numbered nodes.

    Nodes 0 to len(taxa) - 1 are the taxa, in sorted order. A taxon may be another's ancestor. Node -1 is Unassigned.
    The ranks and the kinds of names are worked out once. A model stores them, and `with_taxa` hands them on.
    """

    def __init__(self, taxa: Iterable[str], separator: str, stated: list[Rank] | None = None) -> None:
        self.taxa = list(taxa)
        self.separator = separator
        self.stated = stated  # the rank of each depth, if the reference's file says
        self.ending = ""  # what most of the reference's labels have after their last name
        self.written: dict[str, list[str]] = {}  # the reference's labels for each taxon that it writes in another way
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
    def from_labels(cls, labels: list[Any], stated: list[Rank] | None = None) -> tuple["Taxonomy", np.ndarray]:
        """Return the tree, spelled as most of the labels are, and each label's taxon, or -1 if it names none."""
        ranks = {label: split_ranks(label) for label in dict.fromkeys(labels)}
        is_spaced = ["; " in str(label) for label, names in ranks.items() if len(names) > 1]
        separator = "; " if 2 * sum(is_spaced) > len(is_spaced) else ";"
        spelled = {label: separator.join(names) for label, names in ranks.items()}
        taxa = sorted(set(spelled.values()) - {"", UNASSIGNED})
        if len(taxa) < 2:
            found = f"only {taxa[0]!r}" if taxa else "none"
            raise ValueError(
                f"A classifier needs at least two taxa, and the reference has {found}. Add sequences of other taxa, "
                "so that there is something to tell apart."
            )
        number = {taxon: i for i, taxon in enumerate(taxa)}
        taxon_of = {label: number.get(taxon, -1) for label, taxon in spelled.items()}
        taxonomy = cls(taxa, separator, stated)
        taxonomy.note_spelling({str(label).strip(): taxon for label, taxon in spelled.items() if taxon in number})
        return taxonomy, np.array([taxon_of[label] for label in labels])

    def note_spelling(self, taxon_of: dict[str, str]) -> None:
        """Keep the labels as they were written, by which weights are matched and made.

        q2-feature-classifier pairs weights with taxa by sorting both, so weights for it need the reference's own
        spelling: 'MAST-1' sorts before 'MAST-10', but 'MAST-1;' sorts after 'MAST-10;'.
        """
        n_with_ending = sum(label.endswith(";") for label in taxon_of)
        self.ending = ";" if 2 * n_with_ending > len(taxon_of) else ""
        odd = {taxon for label, taxon in taxon_of.items() if label != taxon + self.ending}
        self.written = {taxon: [] for taxon in sorted(odd)}
        for label in sorted(label for label, taxon in taxon_of.items() if taxon in odd):
            self.written[taxon_of[label]].append(label)

    def spellings(self, taxon: str) -> list[str]:
        return self.written.get(taxon) or [taxon + self.ending]

    def with_taxa(self, nodes: Iterable[int]) -> "Taxonomy":
        """Return the taxonomy whose taxa are some of these nodes."""
        other = Taxonomy(sorted({self.labels[node] for node in nodes}), self.separator, self.stated)
        own = [self.numbers[label] for label in other.labels[:-1]]
        other.ranks = self.ranks[own]
        other.kinds = self.kinds[own]
        return other

    def relabelled(self, labels: list[str]) -> tuple["Taxonomy", np.ndarray]:
        """Return the taxonomy in which each taxon has one of these labels, and the new number of each."""
        if labels == self.taxa:
            return self, np.arange(len(self))
        other, taxa = Taxonomy.from_labels(labels, self.stated)
        taxon_of: dict[str, str] = {}
        for old, new in zip(self.taxa, taxa, strict=True):
            taxon_of |= dict.fromkeys(self.spellings(old), other.taxa[new])
        other.note_spelling(taxon_of)
        return other, taxa

    def __len__(self) -> int:
        return len(self.taxa)

    @property
    def arrays(self) -> Arrays:
        return {"ranks": self.ranks, "kinds": self.kinds}

    def restore(self, arrays: Arrays) -> "Taxonomy":
        """Take the ranks and the kinds from stored arrays."""
        self.ranks = check_array(arrays, "ranks", np.uint8, len(self.parents), below=len(Rank))
        self.kinds = check_array(arrays, "kinds", np.uint8, len(self.parents), below=len(Kind))
        return self

    @cached_property
    def keys(self) -> dict[str, int]:
        """Map the `label_key` of each taxon, and of each label that was merged into it, to its number."""
        merged = {label_key(label): self.numbers[taxon] for taxon, labels in self.written.items() for label in labels}
        return merged | {taxon.replace(self.separator, ";"): i for i, taxon in enumerate(self.taxa)}

    @cached_property
    def _tree(self) -> tuple[dict[str, int], list[int]]:
        """The number of each label, and the parent of each number."""
        labels = list(self.taxa)
        parents = []
        number = {label: i for i, label in enumerate(labels)}
        for label in labels:  # The list grows as ancestors turn up.
            parent = label.rpartition(self.separator)[0]
            if parent and parent not in number:
                number[parent] = len(labels)
                labels.append(parent)
            parents.append(number[parent] if parent else -1)
        return number, parents

    @property
    def numbers(self) -> dict[str, int]:
        """The node of each label."""
        return self._tree[0]

    @property
    def parents(self) -> list[int]:
        return self._tree[1]

    @cached_property
    def labels(self) -> np.ndarray:
        """The label of each node, with Unassigned last."""
        return np.array([*self.numbers, UNASSIGNED], object)

    @cached_property
    def lineages(self) -> np.ndarray:
        """int32[n_nodes, n_ranks]: each node's ancestors from the first rank down, then itself, then -1."""
        return lineages_of(np.array(self.parents))

    @cached_property
    def depths(self) -> np.ndarray:
        """The number of ranks in each node's label."""
        return (self.lineages >= 0).sum(axis=1)

    @cached_property
    def names(self) -> list[Name]:
        """The last name of each node's label."""
        return [parse_name(label.rpartition(self.separator)[2]) for label in self.numbers]

    def name_of(self, node: int) -> Name:
        """Return one of `names`, without parsing all the others."""
        return parse_name(self.labels[node].rpartition(self.separator)[2])

    @cached_property
    def has_children(self) -> np.ndarray:
        return np.isin(np.arange(len(self.parents)), self.parents)

    @cached_property
    def is_named(self) -> np.ndarray:
        """Whether each node's own name is a real one."""
        return self.kinds <= Kind.STRAIN

    @cached_property
    def _paths(self) -> list[list[int]]:
        """The nodes of each taxon's lineage."""
        rows = self.lineages[: len(self)].tolist()
        depths = self.depths[: len(self)].tolist()
        return [row[:depth] for row, depth in zip(rows, depths, strict=True)]

    @cached_property
    def ranks(self) -> np.ndarray:
        """The Rank of each node."""
        return np.array(find_ranks(self.names, self.parents, self._paths, self.stated), np.uint8)

    @cached_property
    def kinds(self) -> np.ndarray:
        """The Kind of each node's name."""
        return np.array(find_kinds(self.names, self.ranks.tolist(), self._paths), np.uint8)

    @cached_property
    def named_depths(self) -> np.ndarray:
        """The number of ranks in each node's label, down to the last that has a real name."""
        is_named = np.append(self.is_named, False)[self.lineages]
        return np.where(is_named, np.arange(1, self.n_ranks + 1), 0).max(axis=1)

    def ancestors(self, rank: Rank) -> np.ndarray:
        """Return each node's deepest ancestor, or itself, that is not below this rank; or else -1."""
        ranks = np.append(self.ranks, Rank.NONE)[self.lineages]
        # A name without a rank is below this rank too, if it follows a name of this rank or of a lower one.
        is_below = np.maximum.accumulate(ranks, axis=1) > rank
        is_below[:, 1:] |= np.maximum.accumulate(ranks == rank, axis=1)[:, :-1]
        depths = ((self.lineages >= 0) & ~is_below).sum(axis=1)
        return self.ancestors_at(np.arange(len(depths)), depths)

    def ancestors_at(self, nodes: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """Return the ancestor of each node that has so many ranks. That is -1 for no ranks, and for node -1."""
        return np.where((nodes >= 0) & (depths > 0), self.lineages[nodes, depths - 1], -1)

    def common_ancestors(self, nodes: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return the deepest node that holds both of each pair, or -1."""
        is_shared = (self.lineages[nodes] == self.lineages[others]) & (self.lineages[nodes] >= 0)
        return self.ancestors_at(nodes, np.where(others >= 0, is_shared.sum(axis=1), 0))

    @cached_property
    def columns(self) -> "RankColumns":
        """Lay the names out by rank: by depth if each depth has one rank, and else under the ranks that are known."""
        depths_and_ranks = sorted(set(zip(self.depths.tolist(), self.ranks.tolist(), strict=True)))
        ranks = [rank for _, rank in depths_and_ranks if rank != Rank.NONE]
        known = sorted(set(ranks))
        has_one_rank_per_depth = len(depths_and_ranks) == self.n_ranks
        if has_one_rank_per_depth and len(ranks) == len(known):
            titles = [Rank(rank).name.capitalize() if rank else f"Rank{depth}" for depth, rank in depths_and_ranks]
            return RankColumns(titles, self.depths - 1)
        of_nodes = np.where(self.ranks != Rank.NONE, np.searchsorted(known, self.ranks), -1)
        return RankColumns([Rank(rank).name.capitalize() for rank in known], of_nodes)

    def by_rank(self, node: int) -> list[str]:
        """Return a node's names in the order of `columns`, down to its last. A rank that it skips is blank."""
        if node < 0:
            return []
        lineage = self.lineages[node, : self.depths[node]]
        columns = self.columns.of_nodes[lineage].tolist()
        name_in = dict(zip(columns, self.labels[node].split(self.separator), strict=False))
        return [name_in.get(column, "") for column in range(max(columns) + 1)]


class RankColumns(NamedTuple):
    titles: list[str]
    of_nodes: np.ndarray  # the column of each node's name, or -1 if it has none


def lineages_of(parents: np.ndarray) -> np.ndarray:
    """Return int32[n_nodes, greatest depth]: each node's ancestors from the top down, then itself, then -1."""
    generations = [np.arange(len(parents))]  # each node, then its parent, then its grandparent, and so on
    parents = np.append(parents, -1)  # Above the top there is only -1.
    while (above := parents[generations[-1]]).max() >= 0:
        generations.append(above)
    depths = np.sum(np.array(generations) >= 0, axis=0)
    lineages = np.full((len(depths), len(generations)), -1, np.int32)
    for n_steps, ancestors in enumerate(generations):
        exists = ancestors >= 0
        lineages[exists, depths[exists] - 1 - n_steps] = ancestors[exists]
    return lineages


def sum_over_lineages(lineages: np.ndarray, values: np.ndarray, n_clades: int) -> np.ndarray:
    """Add values[i] to every clade in lineages[i], and return the sums. A lineage may be padded with -1."""
    return np.bincount(lineages.ravel() + 1, values.repeat(lineages.shape[1]), n_clades + 1)[1:]
