"""The one matcher of organisms: it finds the names and lineages of any database in a reference's taxonomy.

It serves habitats, class weights, checklists and comparisons of calls. docs/organisms.md gives its rules in words.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from q2_taxoclass.core.name_index import BETWEEN_GENERA, JOINED_GENERA, NameIndex
from q2_taxoclass.core.names import Rank, parse_name
from q2_taxoclass.core.organism_names import (
    NO_SUFFIX,
    Organism,
    Spelling,
    genus_of,
    kingdom_of,
    may_be_one_kingdom,
    other_endings,
    parse_organism,
    spell_clade,
    synonyms_of,
)
from q2_taxoclass.core.taxonomy import Taxonomy, split_ranks
from q2_taxoclass.data.synonyms import PHYLUM_NAMES
from q2_taxoclass.runtime.wording import counted


class Way(IntEnum):
    """How an organism was matched, from the closest way to none."""

    LABEL = 0  # Its whole label is one of the reference's.
    NAME = 1  # The reference has its name, apart from prefixes, brackets, capitals and the ranks above.
    SUFFIX = 2  # The names differ by a database's suffix: Blautia obeum and Blautia_A obeum.
    ENDING = 3  # The epithets differ by their ending: Agathobacter rectale and Agathobacter rectalis.
    SYNONYM = 4  # It was renamed: Prevotella copri and Segatella copri.
    BROADER = 5  # The reference does not tell it from its relatives, as one of genera does not for a species.
    UNNAMED = 6  # It has no name of its own, as 'Blautia sp.' has none, and a clade of the reference holds it.
    ABSENT = 7  # The reference lacks it, and has a clade that would hold it.
    UNPLACED = 8  # The reference has none of its names.


class Match(NamedTuple):
    """Where an organism is in a taxonomy. It has `nodes` up to Way.BROADER, and after that `clades` or nothing."""

    way: Way
    nodes: tuple[int, ...] = ()  # the nodes that are this organism. None of them is an ancestor of another.
    clades: tuple[int, ...] = ()  # the deepest nodes that would hold it


NO_MATCH = Match(Way.UNPLACED)


def match_organisms(labels: Iterable[str], taxonomy: Taxonomy) -> dict[str, Match]:
    """Return the match of each name or lineage.

    >>> taxonomy = Taxonomy(["g__Blautia_A; s__Blautia_A obeum", "g__Segatella; s__Segatella copri"], "; ")
    >>> [match.way.name for match in match_organisms(["Blautia obeum", "Prevotella copri"], taxonomy).values()]
    ['SUFFIX', 'SYNONYM']
    """
    matcher = Matcher(taxonomy)
    return {label: matcher.match(label) for label in labels}


class Matcher:
    """Finds organisms in one taxonomy. Its index is made only if a label is not one of the taxonomy's own."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        self.taxonomy = taxonomy

    @cached_property
    def index(self) -> NameIndex:
        return NameIndex(self.taxonomy)

    def match(self, label: str) -> Match:
        if match := self._match_label(label):
            return match
        organism = parse_organism(label)
        if match := self._match_code(organism):
            return match
        if organism.species:
            return self._match_species(organism)
        if organism.clades and not organism.is_unnamed:
            if match := self._match_clade(organism.clades[-1], organism.clades[:-1]):
                return match
            return self._match_absent_clade(organism.clades[-1], organism.clades[:-1])
        return self._place(Way.UNNAMED, self._holders(organism.clades))

    def _match_label(self, label: str) -> Match | None:
        """Match a label of the reference, or one that goes on below the reference's last rank."""
        taxonomy = self.taxonomy
        names = split_ranks(label)
        kept = names[: taxonomy.n_ranks]
        node = taxonomy.numbers.get(taxonomy.separator.join(kept))
        if node is None and taxonomy.written:  # A repair may have merged the label into another.
            node = taxonomy.keys.get(";".join(kept))
        if node is None:
            return None
        return Match(Way.LABEL if kept == names else Way.BROADER, (node,))

    def _match_code(self, organism: Organism) -> Match | None:
        """Match a name of several words that is no binomial, such as 'midas_s_12' or 'Eubacterium hallii group'."""
        if not organism.whole_key:
            return None
        coded = [] if organism.species else self.index.species_with_code(organism.whole_key)
        if nodes := self._in_kingdom(coded, organism.clades):
            return Match(Way.NAME, tuple(nodes))
        clade = spell_clade(organism.whole_key, None)
        return self._match_clade(clade, organism.clades) if " " in clade.key else None

    def _match_absent_clade(self, clade: Spelling, above: tuple[Spelling, ...]) -> Match:
        """'Klebsiella group', as we write tied genera, is no new genus: it is Klebsiella and some of its relatives."""
        leader = clade._replace(key=clade.key.removesuffix(" group"))
        if leader != clade and (match := self._match_clade(leader, above)):
            return self._with_relatives(match.nodes)
        return self._place(Way.ABSENT, self._holders(above))

    def _with_relatives(self, nodes: Iterable[int]) -> Match:
        """Return the match of a group, of which only these leaders are known: it is the clade above them."""
        parents = self.taxonomy.parents
        return Match(Way.BROADER, self._topmost([parents[node] if parents[node] >= 0 else node for node in nodes]))

    def _match_species(self, organism: Organism) -> Match:
        matches = [match for one in organism.species if (match := self._find_species(one, organism.clades))]
        if not matches:
            holders = self._genera_of_absent(organism) or self._holders(organism.clades)
            return self._place(Way.ABSENT, holders)
        nodes = [node for match in matches for node in match.nodes]
        if organism.is_group:
            return self._with_relatives(nodes)
        return Match(max(match.way for match in matches), self._topmost(nodes))

    def _find_species(self, species: Spelling, above: tuple[Spelling, ...]) -> Match | None:
        """Try a species' own name first, so that a name which the reference has is never redirected."""
        if nodes := self._species_named([species.key], species, above):
            return Match(self._way_of_namesakes(nodes, species), nodes)
        if nodes := self._species_named(other_endings(species.key), species, above):
            return Match(Way.ENDING, nodes)
        synonyms = synonyms_of(species.key)
        for names in synonyms[:1], synonyms[1:]:  # Older names count only if the reference lacks the current one.
            keys = [key for name in names for key in (name, *other_endings(name))]
            if nodes := self._species_named(keys, species, above):
                return Match(Way.SYNONYM, nodes)
        return None

    def _species_named(self, keys: list[str], species: Spelling, above: tuple[Spelling, ...]) -> tuple[int, ...]:
        nodes = [node for key in keys for node in self.index.species_named(key)]
        nodes = self._with_suffix(self._in_kingdom(nodes, above), species)
        # SILVA has 'Escherichia coli' under a dozen genera, as the submitters named their sequences.
        in_own_genus = [node for node in nodes if self._is_in_own_genus(node)] if len(nodes) > 1 else nodes
        return tuple(in_own_genus or nodes)

    def _is_in_own_genus(self, node: int) -> bool:
        genus = genus_of(self._spelling(node).key)
        return any(genus in re.split(r"[-/ ]", key) for key in self.index.keys_above(node))

    def _match_clade(self, clade: Spelling, above: tuple[Spelling, ...]) -> Match | None:
        """Match a name above the species. `above` has the names of its lineage, which tell namesakes apart."""
        namesakes = self._clades_named([clade.key], clade, above)
        of_own_rank = [node for node in namesakes if self._spelling(node).rank == clade.rank]
        if not of_own_rank and clade.rank in (None, Rank.PHYLUM):
            # Actinobacteria was a phylum's name before it was a class's.
            renamed = self._clades_named(PHYLUM_NAMES.get(clade.key, []), clade, above)
            phyla = [node for node in renamed if self._spelling(node).rank == Rank.PHYLUM and node not in namesakes]
            if phyla and (clade.rank or not namesakes):
                return Match(Way.SYNONYM, self._topmost(phyla))
        if nodes := self._nearest_by_lineage(of_own_rank or namesakes, above):
            return Match(self._way_of_namesakes(nodes, clade), nodes)
        if joined := self._in_kingdom(self.index.clades_joining(clade.key), above):
            return Match(Way.BROADER, self._topmost(joined))
        if JOINED_GENERA.fullmatch(clade.key):
            parts = self._clades_named(BETWEEN_GENERA.split(clade.key), clade, above)
            return Match(Way.NAME, self._topmost(parts)) if parts else None
        return None

    def _clades_named(self, keys: list[str], clade: Spelling, above: tuple[Spelling, ...]) -> list[int]:
        nodes = [node for key in keys for node in self.index.clades_named(key)]
        return self._with_suffix(self._in_kingdom(nodes, above), clade)

    def _genera_of_absent(self, organism: Organism) -> tuple[int, ...]:
        """Return the genus that would hold a species: that of its current name, or else of another of its names."""
        binomial = organism.species[0].key
        names = synonyms_of(binomial) or [binomial]
        for name in names:  # SILVA makes a genus of a misplaced species: '[Ruminococcus] gnavus group'.
            if match := self._match_clade(Spelling(f"{name} group"), organism.clades):
                return match.nodes
        if not organism.is_misplaced and (genera := self._genera_named(genus_of(names[0]), organism.clades)):
            return genera

        # A species may have left a genus because it is no relative at all, which its family then shows.
        families = set(self._holders(tuple(clade for clade in organism.clades if clade.rank == Rank.FAMILY)))
        if organism.is_misplaced and not families:
            return ()
        for name in binomial, *names:
            genera = self._genera_named(genus_of(name), organism.clades)
            if families:
                genera = tuple(genus for genus in genera if not families.isdisjoint(self._ancestors(genus)))
            if genera:
                return genera
        return ()

    def _genera_named(self, key: str, lineage: tuple[Spelling, ...]) -> tuple[int, ...]:
        """If the lineage ends in this genus, its suffix says which part of a split genus is meant."""
        is_in_lineage = bool(lineage) and lineage[-1].key == key
        genus = lineage[-1] if is_in_lineage else Spelling(key, rank=Rank.GENUS)
        match = self._match_clade(genus, lineage)
        return match.nodes if match else ()

    def _holders(self, clades: tuple[Spelling, ...]) -> tuple[int, ...]:
        """Return the nodes of the deepest name of a lineage that the reference has."""
        for depth in reversed(range(len(clades))):
            if match := self._match_clade(clades[depth], clades[:depth]):
                return match.nodes
        return ()

    def _place(self, way: Way, clades: tuple[int, ...]) -> Match:
        """Return the match of an organism that these clades hold. One without members stands for it."""
        if not clades:
            return NO_MATCH
        if not self.taxonomy.has_children[list(clades)].any():
            return Match(Way.BROADER, clades)
        return Match(way, clades=clades)

    def _in_kingdom(self, nodes: list[int], above: tuple[Spelling, ...]) -> list[int]:
        """Leave out the namesakes in another domain or kingdom than this lineage's."""
        if not nodes:
            return nodes
        kingdom = kingdom_of(tuple(clade.key for clade in above))
        return [node for node in nodes if may_be_one_kingdom(kingdom, self.index.kingdom(node))]

    def _with_suffix(self, nodes: list[int], name: Spelling) -> list[int]:
        """A name without a suffix is all that a database has split it into. One with a suffix is that part alone."""
        if name.suffix == NO_SUFFIX:
            return nodes
        suffixes = {node: self._spelling(node).suffix for node in nodes}
        agreeing = [node for node in nodes if suffixes[node].agrees_with(name.suffix)]
        same_letters = [node for node in agreeing if suffixes[node].letters == name.suffix.letters]
        same = [node for node in same_letters if suffixes[node] == name.suffix]
        if name.suffix.letters and any(suffix.letters for suffix in suffixes.values()):
            return same or same_letters  # Where the reference has Blautia_A, its plain Blautia is one part too.
        return same or same_letters or agreeing

    def _nearest_by_lineage(self, nodes: list[int], above: tuple[Spelling, ...]) -> tuple[int, ...]:
        """Keep the namesakes that lie in the deepest clade of this lineage that any of them does."""
        for clade in reversed(above if len(nodes) > 1 else ()):
            if inside := [node for node in nodes if clade.key in self.index.keys_above(node)]:
                return self._topmost(inside)
        return self._topmost(nodes)

    def _way_of_namesakes(self, nodes: tuple[int, ...], name: Spelling) -> Way:
        """Tell whether any of these nodes has just this name, or whether all differ from it by a suffix."""
        for node in nodes:
            own = self._spelling(node)
            if own.key != name.key:  # GTDB has moved the species of a genome to another genus.
                return Way.SYNONYM
            parent = self.index.spelling(self.taxonomy.parents[node])
            has_split_genus = own.rank == Rank.SPECIES and parent is not None and bool(parent.suffix.letters)
            if own.suffix == name.suffix and not has_split_genus:
                return Way.NAME
        return Way.SUFFIX

    def _spelling(self, node: int) -> Spelling:
        spelling = self.index.spelling(node)
        assert spelling is not None, "The index finds only nodes that it can spell."
        return spelling

    def _ancestors(self, node: int) -> list[int]:
        """Return the nodes above this one, from the top down."""
        return self.taxonomy.lineages[node, : self.taxonomy.depths[node] - 1].tolist()

    def _topmost(self, nodes: list[int]) -> tuple[int, ...]:
        """Leave out repeats, and the nodes that lie in another of them, as SILVA's g__Muribaculaceae does."""
        distinct = set(nodes)
        if len(distinct) == 1:
            return tuple(distinct)
        return tuple(sorted(node for node in distinct if distinct.isdisjoint(self._ancestors(node))))


WAYS_IN_WORDS = {
    Way.NAME: "by name, in other spellings or lineages than the reference's",
    Way.SUFFIX: "by ignoring a database's suffix",
    Way.ENDING: "by another ending of the epithet",
    Way.SYNONYM: "by a synonym",
    Way.BROADER: "to a broader taxon",
}


def describe_matches(
    matches: Mapping[str, Match], taxonomy: Taxonomy, source: str, weights: Mapping[str, float] | None = None
) -> list[str]:
    """Return a sentence for each way, other than by the whole label, in which the organisms of `source` were matched.

    `source` is such as 'the checklist'. With `weights`, a sentence gives the share of the total weight, and its example
    is the heaviest label.
    """
    labels_by_way = defaultdict(list)
    for label, match in matches.items():
        labels_by_way[match.way].append(label)
    total_weight = sum(weights.values()) if weights else 0

    sentences = []
    for way in sorted(labels_by_way.keys() - {Way.LABEL}):
        labels = labels_by_way[way]
        subject = f"{counted(len(labels), 'name')} of {source}"
        example = labels[0]
        if weights and total_weight > 0:
            subject += f" ({sum(weights[label] for label in labels) / total_weight:.1%} of the weight)"
            example = max(labels, key=weights.__getitem__)
        sentences.append(_sentence(way, subject, example, matches[example], taxonomy))
    return sentences


def _sentence(way: Way, subject: str, label: str, match: Match, taxonomy: Taxonomy) -> str:
    given = f"{_last_names(label)!r:.100}"
    if way == Way.UNPLACED:
        return f"Found no place in the reference for {subject}, such as {given}."
    found = repr(_last_names(taxonomy.labels[(match.nodes or match.clades)[0]]))
    if way == Way.ABSENT:
        return f"The reference lacks {subject}, such as {given}, which would be in {found}."
    if way == Way.UNNAMED:
        return f"Only a clade is known for {subject}, such as {given}, which is in {found}."
    return f"Matched {subject} {WAYS_IN_WORDS[way]}, such as {given} to {found}."


def _last_names(label: str) -> str:
    """Return the end of a lineage, from its last name that a reader would know: no epithet, placeholder or strain."""
    names = split_ranks(label)
    for depth in reversed(range(len(names))):
        name = parse_name(names[depth])
        is_strain = name.prefix == "t__"  # as MetaPhlAn and sylph write them
        if name.bare.lstrip("[")[:1].isupper() and not is_strain:
            return "; ".join(names[depth:])
    return "; ".join(names)
