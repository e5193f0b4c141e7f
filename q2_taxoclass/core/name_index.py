"""Finding the nodes of a taxonomy by the keys of their names.

Taking all of a large reference's names apart would take a second. So the nodes are filed under their first word, which
is quick to find, and a name is taken apart only when a look-up comes to it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from q2_taxoclass.core.names import PREFIX, Kind, Rank
from q2_taxoclass.core.organism_names import (
    GENOME_EPITHET,
    Spelling,
    kingdom_of,
    spell_clade,
    spell_species,
    split_name,
    whole_key,
)
from q2_taxoclass.core.taxonomy import Taxonomy

# The first word of most names, as `split_name` would give it
PLAIN_FIRST_WORD = re.compile(
    rf"(?:{PREFIX.pattern})?(?!Candidatus|CANDIDATUS)(?P<word>[A-Z\d][A-Za-z\d-]+)(?: |_(?!_)|$)"
)
JOINED_GENERA = re.compile(r"[a-z]{4,}(?:[-/][a-z]{4,})+")  # the key of SILVA's Escherichia-Shigella
BETWEEN_GENERA = re.compile(r"[-/]")


class NameIndex:
    """The nodes that have real names, down to the species."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        self._parents = taxonomy.parents
        self._ranks = taxonomy.ranks.tolist()
        self._spellings: dict[int, Spelling | None] = {}
        self._keys_down_to: dict[int, tuple[str, ...]] = {-1: ()}
        self._codes_by_word: dict[str, dict[str, list[int]]] = {}

        nodes = np.flatnonzero((taxonomy.kinds <= Kind.STRAIN) & (taxonomy.ranks <= Rank.SPECIES))
        separator = taxonomy.separator
        names = [label.rpartition(separator)[2] for label in taxonomy.labels[nodes]]
        self._names = dict(zip(nodes.tolist(), names, strict=True))
        self._clades_by_word: dict[str, list[int]] = defaultdict(list)
        self._species_by_word: dict[str, list[int]] = defaultdict(list)
        are_species = (taxonomy.ranks[nodes] == Rank.SPECIES).tolist()
        for node, plain, is_species in zip(self._names, map(PLAIN_FIRST_WORD.match, names), are_species, strict=True):
            word = plain["word"] if plain else "".join(split_name(self._names[node])[0][:1])
            by_word = self._species_by_word if is_species else self._clades_by_word
            by_word[word.lower()].append(node)

    def spelling(self, node: int) -> Spelling | None:
        """Return the spelling of a node's name, or None if it is no real name, or a species' code."""
        if node not in self._spellings:
            self._spellings[node] = self._spell(node)
        return self._spellings[node]

    def _spell(self, node: int) -> Spelling | None:
        if node not in self._names:
            return None
        if self._ranks[node] != Rank.SPECIES:
            return spell_clade(self._names[node], self._ranks[node])
        genus = self.spelling(self._parents[node])
        return spell_species(self._names[node], genus.key if genus else "")

    def clades_named(self, key: str) -> list[int]:
        return self._with_key(self._clades_by_word.get(key.partition(" ")[0], []), key)

    def species_named(self, binomial: str) -> list[int]:
        genus, _, epithet = binomial.rpartition(" ")
        if GENOME_EPITHET.fullmatch(epithet):
            return self._species_by_genome.get(epithet, [])
        # All but the first letter of an epithet is written in small letters, and a genus may have hundreds.
        letters = epithet[1:]
        binomials = [node for node in self._species_by_word.get(genus, []) if letters in self._names[node]]
        return self._with_key([*binomials, *self._species_by_word.get(epithet, [])], binomial)

    def species_with_code(self, key: str) -> list[int]:
        """Return the species that have no epithet, and this `whole_key`."""
        word = key.partition(" ")[0]
        if word not in self._codes_by_word:
            self._codes_by_word[word] = defaultdict(list)
            for node in self._species_by_word.get(word, []):
                if self.spelling(node) is None:
                    self._codes_by_word[word][whole_key(self._names[node])].append(node)
        return self._codes_by_word[word].get(key, [])

    def clades_joining(self, genus: str) -> list[int]:
        """Return the nodes such as Escherichia-Shigella of which a genus is a part."""
        return self._joined_genera.get(genus, [])

    def keys_above(self, node: int) -> tuple[str, ...]:
        """Return the keys of the real names above a node, from the top down."""
        parent = self._parents[node]
        if parent not in self._keys_down_to:
            spelling = self.spelling(parent)
            own_key = (spelling.key,) if spelling else ()
            self._keys_down_to[parent] = self.keys_above(parent) + own_key
        return self._keys_down_to[parent]

    def kingdom(self, node: int) -> tuple[str, ...]:
        return kingdom_of(self.keys_above(node))

    def all_spellings(self) -> Iterator[Spelling]:
        return filter(None, map(self.spelling, self._names))

    def _with_key(self, nodes: list[int], key: str) -> list[int]:
        return [node for node in nodes if (spelling := self.spelling(node)) and spelling.key == key]

    @cached_property
    def _species_by_genome(self) -> dict[str, list[int]]:
        by_genome = defaultdict(list)
        for node, name in self._names.items():
            if (epithet := GENOME_EPITHET.search(name)) and self._ranks[node] == Rank.SPECIES and self.spelling(node):
                by_genome[epithet[0]].append(node)
        return by_genome

    @cached_property
    def _joined_genera(self) -> dict[str, list[int]]:
        by_part: dict[str, list[int]] = defaultdict(list)
        for word in filter(JOINED_GENERA.fullmatch, self._clades_by_word):
            for part in BETWEEN_GENERA.split(word):
                by_part[part] += self.clades_named(word)
        return by_part
