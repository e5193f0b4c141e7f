"""Which clades of two classifications are the same organisms, although their databases call them otherwise."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from q2_taxoclass.core.call_text import short_name
from q2_taxoclass.core.names import Kind, Rank
from q2_taxoclass.core.organism_names import split_name
from q2_taxoclass.core.organisms import Matcher
from q2_taxoclass.core.taxonomy import UNASSIGNED, Taxonomy, label_key, split_ranks
from q2_taxoclass.evaluation.metrics import NO_CALL


def taxonomy_of(labels: Iterable[object]) -> Taxonomy:
    """Return the tree of some calls. Its labels are as `label_key` spells them."""
    taxa = {label_key(label) for label in set(labels)} - NO_CALL - {""}
    return Taxonomy(sorted(taxa) or [UNASSIGNED], ";")


class CalledClades:
    """The clades that one classification has, with their names in a form that can be compared."""

    def __init__(self, labels: Iterable[object]) -> None:
        self.taxonomy = taxonomy = taxonomy_of(labels)
        self.nodes = range(len(taxonomy.parents))
        self.texts = [split_ranks(label)[-1] for label in taxonomy.labels[:-1]]
        # Bacteria is a domain in one database, and a kingdom in another.
        is_top = (taxonomy.depths == 1) & (taxonomy.ranks <= Rank.KINGDOM)
        self.ranks: list[int] = np.where(is_top, Rank.DOMAIN, taxonomy.ranks).tolist()
        self.names = [self._plain_name(node) for node in self.nodes]
        self.has_letter_suffixes = any(_letter_suffixes(text) for text in self.texts)

    def _plain_name(self, node: int) -> str:
        """Return a name without prefix, underscores or capitals. That of a placeholder is blank."""
        if self.taxonomy.kinds[node] == Kind.PLACEHOLDER:
            return ""
        if self.ranks[node] == Rank.SPECIES:
            name = short_name(split_ranks(self.taxonomy.labels[node]))
        else:
            name = self.taxonomy.names[node].bare
        return name.replace("_", " ").lower()

    def lineage(self, node: int) -> list[int]:
        return self.taxonomy.lineages[node, : self.taxonomy.depths[node]].tolist()

    def by_rank(self, node: int) -> dict[int, int]:
        """Return the clade at each rank at which a node's lineage has a name. Node -1 is Unassigned."""
        lineage = self.lineage(node) if node >= 0 else []
        return {self.ranks[clade]: clade for clade in lineage if self.ranks[clade] and self.names[clade]}


class Renaming:
    """Relates the clades of another classification to ours.

    Attributes
    ----------
    matches : for each of the other's nodes, our nodes of the same rank that are that organism, by name or by synonym
    """

    def __init__(self, own: CalledClades, other: CalledClades) -> None:
        self.own = own
        self.other = other
        self.matches = self._match_names()
        self._matched_own = {node for nodes in self.matches for node in nodes}
        self._own_homes, self._other_homes = self._follow_members()

    def _match_names(self) -> list[list[int]]:
        own = self.own
        other = self.other
        namesakes = defaultdict(list)
        for node in own.nodes:
            namesakes[own.ranks[node], own.names[node]].append(node)
        matcher = Matcher(own.taxonomy)
        matches = []
        for node in other.nodes:
            found = namesakes.get((other.ranks[node], other.names[node]), [])
            if other.names[node]:
                renamed = matcher.match(other.taxonomy.labels[node]).nodes
                found = found + [one for one in renamed if one not in found and self._may_be_one(one, node)]
            matches.append(found)
        return matches

    def _may_be_one(self, own_node: int, other_node: int) -> bool:
        if self.own.ranks[own_node] != self.other.ranks[other_node]:
            return False
        # GTDB's Blautia_A is part of NCBI's Blautia. But if both sides use such letters, they mean them to differ.
        if self.own.has_letter_suffixes and self.other.has_letter_suffixes:
            return _letter_suffixes(self.own.texts[own_node]) == _letter_suffixes(self.other.texts[other_node])
        return True

    def _follow_members(self) -> tuple[dict[int, int], dict[int, int]]:
        """Return, for our clades and for the other's, the clade in which the other side has most of their members."""
        own_votes = defaultdict[int, Counter[int]](Counter)
        other_votes = defaultdict[int, Counter[int]](Counter)
        for member, own_members in enumerate(self.matches):
            if not own_members or not self.other.names[member]:
                continue
            own_clades = self.own.by_rank(self.own.taxonomy.parents[own_members[0]])
            other_clades = self.other.by_rank(self.other.taxonomy.parents[member])
            for rank in own_clades.keys() & other_clades.keys():
                own_votes[own_clades[rank]][other_clades[rank]] += 1
                other_votes[other_clades[rank]][own_clades[rank]] += 1
        return _majorities(own_votes), _majorities(other_votes)

    def is_same(self, own_node: int, other_node: int) -> bool:
        """Tell whether two clades of one rank are the same, or one is a part of the other that got a name of its own.

        No list has the new names of genera and families. So a clade whose name the other side lacks is taken to be the
        one in which that side has most of its members: Phocaeicola is Bacteroides if its species are there.
        """
        if own_node in self.matches[other_node]:
            return True
        if own_node not in self._matched_own and self._own_homes.get(own_node) == other_node:
            return True
        return not self.matches[other_node] and self._other_homes.get(other_node) == own_node

    def translate(self, other_node: int) -> str:
        """Write one of the other's lineages with our names, wherever we have the organism."""
        texts = []
        known_lineage: list[int] = []  # ours, of the deepest clade that we have
        was_moved = False  # A species that got a new name has left its genus, and perhaps its family.
        for node in reversed(self.other.lineage(other_node)):
            own_node = self._own_name_of(node, known_lineage)
            if was_moved:
                own_node = next((one for one in known_lineage if self.own.ranks[one] == self.other.ranks[node]), None)
            if own_node is None:
                texts.append(self.other.texts[node])
                continue
            texts.append(self.own.texts[own_node])
            if not known_lineage and self.own.names[own_node]:
                known_lineage = self.own.lineage(own_node)
                is_species = self.own.ranks[own_node] == Rank.SPECIES
                was_moved = is_species and self.own.names[own_node] != self.other.names[node]
        return ";".join(reversed(texts))

    def _own_name_of(self, other_node: int, known_lineage: list[int]) -> int | None:
        """A score is stricter than `is_same`: a clade takes another's name only if each side lacks the other name."""
        if matches := self.matches[other_node]:
            text = self.other.texts[other_node]
            same_text = [node for node in matches if self.own.texts[node] == text]
            in_lineage = [node for node in matches if node in known_lineage and self.own.names[node]]
            return (in_lineage or same_text or matches)[0]
        home = self._other_homes.get(other_node)
        return None if home in self._matched_own else home


def _letter_suffixes(text: str) -> str:
    """
    >>> _letter_suffixes("s__Blautia_A obeum_B"), _letter_suffixes("g__Hepatitis B")
    ('A B', '')
    """
    _, suffixes = split_name(text)
    return " ".join(suffix.letters for suffix in suffixes if suffix.letters and f"_{suffix.letters}" in text)


def _majorities(votes: dict[int, Counter[int]]) -> dict[int, int]:
    majorities = {}
    for clade, counts in votes.items():
        ((winner, n_votes),) = counts.most_common(1)
        if 2 * n_votes > counts.total():
            majorities[clade] = winner
    return majorities


def respelled(labels: Iterable[object], like: Iterable[object]) -> dict[str, str]:
    """Map the `label_key` of each label to one whose names are written as in `like`, wherever that has them."""
    other = CalledClades(labels)
    renaming = Renaming(CalledClades(like), other)
    return {label: renaming.translate(taxon) for taxon, label in enumerate(other.taxonomy.taxa)}
