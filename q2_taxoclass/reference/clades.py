"""The tree in which reads are placed: the same for the same organisms, however the reference writes their lineages.

It has the principal ranks and no others. A binomial gets a genus of its own if its lineage has none. A label that stops
where others go on gets a child without a name, like a 'g__' that was not written.
"""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.names import Kind, Rank
from q2_taxoclass.core.ranks import PRINCIPAL
from q2_taxoclass.core.taxonomy import MAX_RANKS, Taxonomy, lineages_of
from q2_taxoclass.runtime.arrays import Arrays, check_array, require

# A clade's level is its place among the principal ranks, or the place that it takes where the ranks are not known.
DOMAIN, PHYLUM, CLASS, ORDER, FAMILY, GENUS, SPECIES, STRAIN = range(N_LEVELS := 8)
LEVELS = {rank: level for level, rank in enumerate(PRINCIPAL)} | {Rank.DOMAIN: DOMAIN, Rank.SUPERKINGDOM: DOMAIN}
STORED = ("leaves", "nodes", "parents", "levels", "kinds")


class Tree(NamedTuple):
    """Each array is int32. A parent comes before its children."""

    leaves: np.ndarray  # the clade of each taxon
    nodes: np.ndarray  # the node of the taxonomy that each clade is reported as, or -1
    parents: np.ndarray  # -1 at the top
    levels: np.ndarray
    kinds: np.ndarray  # of its name
    n_ancestors: np.ndarray  # It is also the column of `lineages` in which the clade stands.
    named_depths: np.ndarray  # the number of clades in its lineage, down to the last that has a real name
    sizes: np.ndarray  # the number of reference sequences
    n_children: np.ndarray
    lineages: np.ndarray  # as in Taxonomy

    @classmethod
    def from_arrays(cls, arrays: Arrays, taxon_sizes: np.ndarray) -> "Tree":
        leaves, _, parents, _, kinds = stored = [arrays[f"clade_{name}"] for name in STORED]
        lineages = lineages_of(parents)
        is_named = np.append(kinds <= Kind.STRAIN, False)[lineages]
        derived = [
            (lineages >= 0).sum(axis=1) - 1,
            (is_named * np.arange(1, lineages.shape[1] + 1)).max(axis=1),
            np.bincount(lineages[leaves].ravel() + 1, taxon_sizes.repeat(lineages.shape[1]), len(parents) + 1)[1:],
            np.bincount(parents + 1, minlength=len(parents) + 1)[1:],
            lineages,
        ]
        return cls(*stored, *(column.astype(np.int32) for column in derived))

    def at_level(self, level: int) -> np.ndarray:
        """Return each taxon's deepest clade of this level, or -1."""
        lineages = self.lineages[self.leaves]
        return np.where((lineages >= 0) & (self.levels[lineages] == level), lineages, -1).max(axis=1)


def check_clades(arrays: Arrays, taxonomy: Taxonomy) -> None:
    """Raise DamagedModel unless these are the arrays of a tree whose leaves are the taxa."""
    nodes = check_array(arrays, "clade_nodes", np.int32, None, -1, len(taxonomy.lineages))
    parents = check_array(arrays, "clade_parents", np.int32, len(nodes), -1, len(nodes))
    leaves = check_array(arrays, "clade_leaves", np.int32, len(taxonomy), below=len(nodes))
    check_array(arrays, "clade_levels", np.int32, len(nodes), below=N_LEVELS)
    check_array(arrays, "clade_kinds", np.int32, len(nodes), below=len(Kind))
    above = parents
    for _ in range(MAX_RANKS + 2):
        above = parents[above[above >= 0]]
    require((parents < np.arange(len(nodes))).all() and not len(above), "clade_parents")
    require((nodes[leaves] == np.arange(len(leaves))).all() and not np.isin(leaves, parents).any(), "clade_leaves")


def build_clades(taxonomy: Taxonomy) -> Arrays:
    order = np.argsort(taxonomy.depths, kind="stable").tolist()
    levels, kinds, has_children = _levels(taxonomy, order), taxonomy.kinds.tolist(), set(taxonomy.parents)
    clades: list[tuple[int, int, int, int]] = []  # node, parent, level, kind
    clade_of, leaves, genera = [-1] * (len(order) + 1), [-1] * len(taxonomy), dict[tuple[int, str], int]()

    def add(node: int, parent: int, level: int, kind: int) -> int:
        if kind > Kind.STRAIN and parent >= 0 and node not in has_children:  # It stands beside its named siblings.
            level = min(level, clades[parent][2] + 1)
        clades.append((node, parent, level, kind))
        return len(clades) - 1

    for node in order:
        parent, level = clade_of[taxonomy.parents[node]], levels[node]
        if level == SPECIES and (parent < 0 or clades[parent][2] < GENUS) and (genus := taxonomy.names[node].genus):
            if (key := (parent, genus)) not in genera:
                genera[key] = add(taxonomy.parents[node], parent, GENUS, Kind.REAL)
            parent = genera[key]
        clade_of[node] = clade = parent if level is None else add(node, parent, level, kinds[node])
        if node < len(taxonomy):
            below = min(clades[clade][2] + 1, STRAIN) if clade >= 0 else PHYLUM
            leaves[node] = add(node, clade, below, Kind.PLACEHOLDER) if node in has_children else clade
    columns = [leaves, *zip(*clades, strict=True)]
    return {f"clade_{name}": np.array(column, np.int32) for name, column in zip(STORED, columns, strict=True)}


def _levels(taxonomy: Taxonomy, order: list[int]) -> list[int | None]:
    """Return each node's level, or None if it is left out. `order` has the nodes from the top down.

    A clade of another rank, or of none, is kept only where it can stand for a principal rank that is missing.
    """
    ranks, parents = taxonomy.ranks.tolist(), taxonomy.parents
    levels: list[int | None] = [None] * len(order)
    above = [-1] * (len(order) + 1)  # the level of the nearest principal rank at or above each node
    for node in order:
        last = above[parents[node]]
        own = STRAIN if last >= SPECIES else LEVELS.get(ranks[node], -1)
        levels[node], above[node] = own if own > last or own == STRAIN else None, max(own, last)

    below, n_children = [N_LEVELS] * (len(order) + 1), [0] * (len(order) + 1)  # the highest level under each node
    for node in reversed(order):
        level, parent = levels[node], parents[node]
        if level is None:
            wanted = below[node] - 1 if n_children[node] else max(GENUS, above[node] + 1)
            if parent < 0 and n_children[node] and wanted >= DOMAIN and not ranks[node]:
                level = DOMAIN
            elif wanted > max(above[node], DOMAIN):
                level = wanted
            elif above[node] <= DOMAIN < below[node] and n_children[node] > 1 and not ranks[node]:
                level = PHYLUM  # SILVA's eukaryotes have many such groups, and a new organism's read keeps one.
        levels[node], n_children[parent] = level, n_children[parent] + 1
        has_own_genus = level == SPECIES and above[parent] < GENUS and taxonomy.names[node].genus
        below[parent] = min(below[parent], GENUS if has_own_genus else below[node] if level is None else level)
    return levels
