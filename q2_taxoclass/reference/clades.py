"""The tree in which reads are placed: the same for the same organisms, however the reference writes their lineages.

A `Taxonomy` has a node for every name that the reference writes. A `Tree` has a clade for each principal rank, and for
no other. A binomial gets a genus of its own if its lineage has none. A label that stops where others go on gets a child
without a name, like a 'g__' that was not written. Nodes and clades are numbered differently, and `Library` translates.
"""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.names import Kind, Rank
from q2_taxoclass.core.ranks import PRINCIPAL
from q2_taxoclass.core.taxonomy import MAX_RANKS, Taxonomy, lineages_of, sum_over_lineages
from q2_taxoclass.runtime.arrays import Arrays, check_array, require

# A clade's level is its place among the principal ranks, or the place that it takes where the ranks are not known.
N_LEVELS = 8
DOMAIN, PHYLUM, CLASS, ORDER, FAMILY, GENUS, SPECIES, STRAIN = range(N_LEVELS)
LEVELS = {rank: level for level, rank in enumerate(PRINCIPAL)} | {Rank.DOMAIN: DOMAIN, Rank.SUPERKINGDOM: DOMAIN}
STORED = ("leaves", "nodes", "parents", "levels", "kinds")


class Tree(NamedTuple):
    """Each array is int32, and all but the first have an item for each clade. A parent comes before its children."""

    leaves: np.ndarray  # the clade of each taxon
    nodes: np.ndarray  # the node of the taxonomy that each clade is reported as, or -1
    parents: np.ndarray  # -1 at the top
    levels: np.ndarray
    kinds: np.ndarray  # of its name
    n_ancestors: np.ndarray  # It is also the column of `lineages` in which the clade stands.
    n_named: np.ndarray  # the number of clades in its lineage, down to the last that has a real name
    sizes: np.ndarray  # the number of records, with identical copies
    n_children: np.ndarray
    lineages: np.ndarray  # a row for each clade: its ancestors from the top down, then itself, then -1

    @classmethod
    def from_arrays(cls, arrays: Arrays, taxon_sizes: np.ndarray) -> "Tree":
        stored = {name: arrays[f"clade_{name}"] for name in STORED}
        parents = stored["parents"]
        lineages = lineages_of(parents)
        is_present = lineages >= 0
        has_real_name = is_present & (stored["kinds"][lineages] <= Kind.STRAIN)
        places = np.arange(1, lineages.shape[1] + 1)
        derived = {
            "n_ancestors": is_present.sum(axis=1) - 1,
            "n_named": np.where(has_real_name, places, 0).max(axis=1),
            "sizes": sum_over_lineages(lineages[stored["leaves"]], taxon_sizes, len(parents)),
            "n_children": np.bincount(parents[parents >= 0], minlength=len(parents)),
            "lineages": lineages,
        }
        return cls(**stored, **{name: column.astype(np.int32) for name, column in derived.items()})

    def lineages_of_taxa(self, taxa: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the row of `lineages` of each of these taxa, or of all."""
        return self.lineages[self.leaves[taxa]]

    def has_real_name(self, clades: np.ndarray | int) -> np.ndarray:
        return self.kinds[clades] <= Kind.STRAIN

    def at_level(self, level: int) -> np.ndarray:
        """Return each taxon's deepest clade of this level, or -1."""
        lineages = self.lineages_of_taxa()
        is_at_level = (lineages >= 0) & (self.levels[lineages] == level)
        return np.where(is_at_level, lineages, -1).max(axis=1)


def check_clades(arrays: Arrays, taxonomy: Taxonomy) -> None:
    """Raise DamagedModel unless these are the arrays of a tree whose leaves are the taxa."""
    nodes = check_array(arrays, "clade_nodes", np.int32, None, low=-1, below=len(taxonomy.lineages))
    n_clades = len(nodes)
    parents = check_array(arrays, "clade_parents", np.int32, n_clades, low=-1, below=n_clades)
    leaves = check_array(arrays, "clade_leaves", np.int32, len(taxonomy), below=n_clades)
    check_array(arrays, "clade_levels", np.int32, n_clades, below=N_LEVELS)
    check_array(arrays, "clade_kinds", np.int32, n_clades, below=len(Kind))

    require((parents < np.arange(n_clades)).all(), "clade_parents")
    ancestors = parents
    for _ in range(MAX_RANKS + 2):  # A lineage may have gained a genus and a nameless leaf.
        ancestors = parents[ancestors[ancestors >= 0]]
    require(len(ancestors) == 0, "clade_parents")
    require((nodes[leaves] == np.arange(len(leaves))).all(), "clade_leaves")
    require(not np.isin(leaves, parents).any(), "clade_leaves")


class _Clade(NamedTuple):
    node: int
    parent: int
    level: int
    kind: int


def build_clades(taxonomy: Taxonomy) -> Arrays:
    """Return the arrays of the tree that a model stores."""
    top_down = np.argsort(taxonomy.depths, kind="stable").tolist()
    levels = _levels(taxonomy, top_down)
    kinds = taxonomy.kinds.tolist()
    inner_nodes = set(taxonomy.parents)

    clades: list[_Clade] = []
    clade_of_node = {-1: -1}  # A node that is left out stands for the clade above it.
    added_genera: dict[tuple[int, str], int] = {}
    leaves = [-1] * len(taxonomy)

    def add(node: int, parent: int, level: int, kind: int) -> int:
        if kind > Kind.STRAIN and parent >= 0 and node not in inner_nodes:
            # A leaf without a real name, such as 'uncultured bacterium' in a family, stands beside its named siblings.
            level = min(level, clades[parent].level + 1)
        clades.append(_Clade(node, parent, level, kind))
        return len(clades) - 1

    for node in top_down:
        parent = clade_of_node[taxonomy.parents[node]]
        level = levels[node]
        lacks_genus = level == SPECIES and (parent < 0 or clades[parent].level < GENUS)
        if lacks_genus and (genus := taxonomy.names[node].genus):
            if (parent, genus) not in added_genera:
                added_genera[parent, genus] = add(taxonomy.parents[node], parent, GENUS, Kind.REAL)
            parent = added_genera[parent, genus]

        clade = parent if level is None else add(node, parent, level, kinds[node])
        clade_of_node[node] = clade
        if node >= len(taxonomy):
            continue  # It is only an ancestor of taxa.
        if node in inner_nodes:
            next_level = min(clades[clade].level + 1, STRAIN) if clade >= 0 else PHYLUM
            leaves[node] = add(node, clade, next_level, Kind.PLACEHOLDER)
        else:
            leaves[node] = clade

    columns = [leaves, *zip(*clades, strict=True)]
    return {f"clade_{name}": np.array(column, np.int32) for name, column in zip(STORED, columns, strict=True)}


def _levels(taxonomy: Taxonomy, top_down: list[int]) -> list[int | None]:
    """Return each node's level, or None if it is left out of the tree.

    A node of another rank, or of none, is kept only where it can stand for a principal rank that is missing.
    """
    ranks = taxonomy.ranks.tolist()
    levels, level_above = _principal_levels(ranks, taxonomy.parents, top_down)

    # Like level_above, these lists end with an item for node -1, which is the parent of the top nodes.
    level_below = [N_LEVELS] * (len(top_down) + 1)  # the highest level under each node
    n_children = [0] * (len(top_down) + 1)
    for node in reversed(top_down):
        parent = taxonomy.parents[node]
        level = levels[node]
        if level is None:
            level = _missing_level(level_above[node], level_below[node], n_children[node], ranks[node], parent < 0)
            levels[node] = level

        if level is None:
            highest = level_below[node]
        elif level == SPECIES and level_above[parent] < GENUS and taxonomy.names[node].genus:
            highest = GENUS  # The binomial will get a genus of its own.
        else:
            highest = level
        level_below[parent] = min(level_below[parent], highest)
        n_children[parent] += 1
    return levels


def _principal_levels(ranks: list[Rank], parents: list[int], top_down: list[int]) -> tuple[list[int | None], list[int]]:
    """Return the level of each node that has a principal rank, and the nearest such level at or above every node."""
    levels: list[int | None] = [None] * len(top_down)
    level_above = [-1] * (len(top_down) + 1)
    for node in top_down:
        inherited = level_above[parents[node]]
        own = STRAIN if inherited >= SPECIES else LEVELS.get(ranks[node], -1)
        if own > inherited or own == STRAIN:
            levels[node] = own
        level_above[node] = max(own, inherited)
    return levels, level_above


def _missing_level(above: int, below: int, n_children: int, rank: Rank, is_top: bool) -> int | None:
    """Return the level for which a node can stand, given the nearest levels above and below it, or else None."""
    # A last name whose rank is not known is taken for a genus, since a species is known by its shape.
    free_level = below - 1 if n_children > 0 else max(GENUS, above + 1)
    is_unranked = rank == Rank.NONE
    if is_top and is_unranked and n_children > 0 and free_level >= DOMAIN:
        return DOMAIN
    if free_level > max(above, DOMAIN):
        return free_level
    if is_unranked and n_children > 1 and above <= DOMAIN < below:
        return PHYLUM  # SILVA's eukaryotes have many such groups, and a new organism's read keeps one.
    return None
