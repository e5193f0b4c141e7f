"""Giving one lineage to a genus that a reference has under two, as it has when two releases were put in one file."""

from collections import Counter, defaultdict
from itertools import combinations
from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.names import Kind, Rank
from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.reference.kinship import Kinship
from q2_taxoclass.reference.labels import with_renamed_nodes

# Another genus may be more similar by this share of the k-mers, which is one or two bases of a short amplicon.
GENUS_MARGIN = 0.05
MAX_LINEAGES = 8  # of one genus name that are compared, the largest first


class Join(NamedTuple):
    """Two nodes that are one genus."""

    moved: int
    kept: int


def joined_labels(taxonomy: Taxonomy, sequences: Sequences, taxa: np.ndarray) -> tuple[list[str], list[str]]:
    """Return each taxon's label with one lineage for each genus, and a sentence if that changes any.

    Two genera of one name are joined if the smaller one's sequences are nearer to the other than to the relatives of
    either. Higher clades of one name above them are then joined too.
    """
    kinship = Kinship(taxonomy, sequences, taxa)
    pairs = [pair for namesakes in _namesakes(taxonomy) for pair in _pairs_that_are_one(namesakes, kinship)]
    if not pairs:
        return taxonomy.taxa, []
    joins = _directed(pairs, kinship)
    targets = _targets(joins, kinship)

    def final_label(node: int) -> str:
        if node in targets:
            return final_label(targets[node])
        name = taxonomy.labels[node].rpartition(taxonomy.separator)[2]
        parent = taxonomy.parents[node]
        return name if parent < 0 else final_label(parent) + taxonomy.separator + name

    first = joins[0]
    sentence = (
        f"Joined {len(joins):,} genera to another lineage of the same genus, because their sequences agree (first: "
        f"{taxonomy.labels[first.moved]!r} to {taxonomy.labels[first.kept]!r})."
    )
    return with_renamed_nodes(taxonomy, {node: final_label(node) for node in targets}), [sentence]


def _namesakes(taxonomy: Taxonomy) -> list[list[int]]:
    """Return the nodes of each genus name that has several."""
    by_name = defaultdict(list)
    for node in np.flatnonzero((taxonomy.ranks == Rank.GENUS) & (taxonomy.kinds == Kind.REAL)).tolist():
        by_name[taxonomy.names[node].bare].append(node)
    return [nodes for nodes in by_name.values() if len(nodes) > 1]


def _pairs_that_are_one(namesakes: list[int], kinship: Kinship) -> list[tuple[int, int]]:
    """Pair each of these genera with the largest that is the same genus, if there is a larger such."""
    largest_first = sorted(namesakes, key=lambda node: (-kinship.sizes[node], kinship.taxonomy.labels[node]))
    pairs = []
    paired: set[int] = set()
    for larger, smaller in combinations(largest_first[:MAX_LINEAGES], 2):
        if paired.isdisjoint([larger, smaller]) and _are_one(larger, smaller, namesakes, kinship):
            pairs.append((larger, smaller))
            paired.add(smaller)
    return pairs


def _are_one(first: int, second: int, namesakes: list[int], kinship: Kinship) -> bool:
    def relatives_of_both() -> np.ndarray:
        return np.concatenate([kinship.relatives(first, namesakes), kinship.relatives(second, namesakes)])

    few, many = sorted([kinship.records_of(first), kinship.records_of(second)], key=len)
    return kinship.belong_with(few, many, relatives_of_both, GENUS_MARGIN)


def _directed(pairs: list[tuple[int, int]], kinship: Kinship) -> list[Join]:
    """Decide which genus of each pair is moved.

    All the pairs whose lineages part at the same two clades go the same way, as after a phylum was renamed: to the
    side on which those genera have more sequences.
    """
    forks = [_fork(kinship.lineage(first), kinship.lineage(second)) for first, second in pairs]
    n_records: Counter[tuple[int, int]] = Counter()  # of the paired genera on the side of the first of the two clades
    for (first, second), (first_side, second_side) in zip(pairs, forks, strict=True):
        n_records[first_side, second_side] += kinship.sizes[first]
        n_records[second_side, first_side] += kinship.sizes[second]

    def support(side: int, other_side: int) -> tuple[int, int, str]:
        return n_records[side, other_side], kinship.sizes[side], kinship.taxonomy.labels[side]

    joins = []
    for (first, second), (first_side, second_side) in zip(pairs, forks, strict=True):
        if support(first_side, second_side) < support(second_side, first_side):
            joins.append(Join(moved=first, kept=second))
        else:
            joins.append(Join(moved=second, kept=first))
    return joins


def _fork(first: list[int], second: list[int]) -> tuple[int, int]:
    """Return the highest nodes in which two lineages differ."""
    return next((one, other) for one, other in zip(first, second, strict=False) if one != other)


def _targets(joins: list[Join], kinship: Kinship) -> dict[int, int]:
    """Map each moved genus, and each of its ancestors, to its namesake in the lineage that is kept."""
    taxonomy = kinship.taxonomy
    targets: dict[int, int] = {}

    def rank_and_name(node: int) -> tuple[int, str]:
        return taxonomy.ranks[node], taxonomy.names[node].bare

    def ends_up_within(node: int, ancestor: int) -> bool:
        while node not in (ancestor, -1):
            node = targets.get(node, taxonomy.parents[node])
        return node == ancestor

    for join in joins:
        namesakes = {rank_and_name(node): node for node in kinship.lineage(join.kept)}
        for node in kinship.lineage(join.moved):
            namesake = namesakes.get(rank_and_name(node))
            if namesake is not None and taxonomy.kinds[node] == Kind.REAL and not ends_up_within(namesake, node):
                targets.setdefault(node, namesake)
    return targets
