"""What a name or a lineage says about an organism, whichever database or person wrote it.

A *key* is a name in small letters, without its prefix, brackets, author and suffixes: the key of 's__Blautia_A obeum_B'
is 'blautia obeum'. core/organisms.py compares organisms by their keys.
"""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from q2_taxoclass.core.names import PREFIX, Kind, Rank, parse_name
from q2_taxoclass.core.taxonomy import MAX_RANKS, split_ranks
from q2_taxoclass.data.synonyms import species_synonyms

# A subgenus or an author in round brackets, a qualifier, all that follows a comma, and brackets and quotes
NO_PART_OF_KEY = re.compile(
    r"\([^)]*\)|,.*|[\[\]'\"*]|(?<![^\W_])(?:[Cc]andidatus|CANDIDATUS|Ca\.|sensu[ _]stricto)(?![^\W_])"
)
# GTDB splits a clade by capitals. Greengenes2, MIDORI and SILVA add numbers.
SUFFIX_WORD = re.compile(r"[A-Z]{1,2}|\d+")
EPITHET = re.compile(r"[^\W\d_][^\W\d_]+(?:-[^\W\d_]+)*|[a-z]-[a-z]+|sp\d{6,}")
GENOME_EPITHET = re.compile(r"sp\d{6,}")  # GTDB names a species after a genome, and keeps that name in any genus.
# MiDAS's numbered species and the name of a virus are compared whole, for their second word is no epithet.
WHOLE_NAME = re.compile(r"[a-z]_[a-z]_\d|[ _][A-Za-z]*(?:virus|viroid|satellite|phage)(?![A-Za-z])")
FULL_STOP = re.compile(r"(?<=[a-z]{5})\.(?=\s*(?:;|$))")  # after a name, and not after 'sp' or an author's initial
YEAR = re.compile(r"\b(?:1[789]|20)\d\d\b")
# Words that stand where an epithet would, or before it, and are none
ALL_SPECIES = "spp"
UNNAMED_SPECIES = {"sp", "cf", "aff", "nr", "gen", "oral", "genomosp", "taxon", "str", "strain"}
GROUP_OF_SPECIES = {"group", "subgroup", "complex", "clade", "cluster"}

# An adjective takes the gender of its genus, and a person's name is Latinised with one 'i' or two.
ENDINGS = (("us", "a", "um"), ("is", "e"), ("er", "ra", "rum"), ("er", "era", "erum"), ("i", "ii"), ("ae", "iae"))
MIN_STEM = 3  # letters before an ending. With fewer, 'coli' would be a spelling of other words.

# Each code of nomenclature allows the names of the others, so a bacterium and an insect are both called Bacillus.
KINGDOMS: dict[str, tuple[str, ...]] = {name: (name,) for name in ("bacteria", "archaea", "viruses", "eukaryota")}
KINGDOMS["eukarya"] = ("eukaryota",)
KINGDOMS |= dict.fromkeys(["fungi", "ascomycota", "basidiomycota"], ("eukaryota", "fungi"))
KINGDOMS |= dict.fromkeys(["metazoa", "animalia", "chordata", "arthropoda", "mollusca"], ("eukaryota", "animals"))
KINGDOMS |= dict.fromkeys(["plantae", "viridiplantae", "streptophyta", "tracheophyta"], ("eukaryota", "plants"))


class Suffix(NamedTuple):
    """What a database adds to a name: 'A' and '141781' in 'Blautia_A_141781'. Either may be blank."""

    letters: str = ""
    number: str = ""

    def agrees_with(self, other: "Suffix") -> bool:
        """Blautia_A may be what another database calls Blautia, but it is not Blautia_B."""
        return all(own == theirs or not own or not theirs for own, theirs in zip(self, other, strict=True))


NO_SUFFIX = Suffix()


class Spelling(NamedTuple):
    """One name, as it is compared."""

    key: str
    suffix: Suffix = NO_SUFFIX
    rank: Rank | None = None  # if it is known


class Organism(NamedTuple):
    """What a label says."""

    clades: tuple[Spelling, ...]  # its real names above the species, from the top down
    species: tuple[Spelling, ...] = ()  # one binomial, or several if they are joined as in 'Gadus morhua/ogac'
    is_at_species: bool = False  # It has a name, real or not, where a species' name stands.
    is_unnamed: bool = False  # It is some member of its last clade, as 'Blautia sp.' and 'g__Blautia; s__' are.
    is_group: bool = False  # It is its species and that one's relatives, as in 'Bacillus subtilis group'.
    is_misplaced: bool = False  # Its genus is in square brackets, by which NCBI says that it belongs in another.
    whole_key: str = ""  # of its last name, if that is no plain binomial: it may be a code such as 'midas_s_12'


def split_name(name: str) -> tuple[list[str], list[Suffix]]:
    """Return the words of a name as they are written, and the suffix of each.

    >>> split_name("s__[Eubacterium]_A rectale_B_12 (Hauduroy 1937)")
    (['Eubacterium', 'rectale'], [Suffix(letters='A', number=''), Suffix(letters='B', number='12')])
    """
    if prefix := PREFIX.match(name):
        name = name[prefix.end() :]
    words: list[str] = []
    suffixes: list[Suffix] = []
    for word in NO_PART_OF_KEY.sub(" ", name).replace("_", " ").split():
        if not words or not SUFFIX_WORD.fullmatch(word) or word == "SP":
            words.append(word)
            suffixes.append(NO_SUFFIX)
        elif word.isdigit():
            suffixes[-1] = Suffix(suffixes[-1].letters, suffixes[-1].number + word)
        else:
            suffixes[-1] = Suffix(suffixes[-1].letters + word, suffixes[-1].number)
    return words, suffixes


def spell_clade(name: str, rank: Rank | None) -> Spelling:
    """Return the spelling of a name above the species."""
    words, suffixes = split_name(name)
    return Spelling(" ".join(words).lower(), suffixes[-1] if words else NO_SUFFIX, rank)


def spell_species(name: str, genus: str) -> Spelling | None:
    """Return the spelling of a species' name, or None if it has no epithet. `genus` serves an epithet on its own."""
    if WHOLE_NAME.search(name):
        return None
    words, suffixes = split_name(name)
    is_epithet_alone = bool(genus and words) and words[0].islower() and words[0] != genus
    position = 0 if is_epithet_alone else 1
    if len(words) <= position:
        return None
    epithet = words[position].lower()
    if not EPITHET.fullmatch(epithet) or epithet in UNNAMED_SPECIES or epithet == ALL_SPECIES:
        return None
    if not is_epithet_alone:
        genus = words[0].lower()
    # The number of a species is NCBI's or a tree's, and only the letters tell two species apart.
    return Spelling(f"{genus} {epithet}", Suffix(suffixes[position].letters), Rank.SPECIES)


def whole_key(name: str) -> str:
    """Return all the words and numbers of a name in small letters, for names that are codes."""
    return " ".join(parse_name(name).bare.replace("_", " ").split()).lower()


def parse_organism(label: str) -> Organism:
    """Take a name or a lineage apart.

    >>> organism = parse_organism("f__Gadidae; g__Gadus; s__morhua")
    >>> [clade.key for clade in organism.clades], organism.species[0].key
    (['gadidae', 'gadus'], 'gadus morhua')
    """
    lineage = unicodedata.normalize("NFKC", label).replace("|", ";")
    if "." in lineage:
        lineage = FULL_STOP.sub("", lineage)
    return _parse_lineage(split_ranks(lineage)[:MAX_RANKS], is_whole=True)


@lru_cache(1 << 14)  # The lineages of a table share their higher names.
def _parse_lineage(names: tuple[str, ...], is_whole: bool) -> Organism:
    """Parse the names above the last, and then add what the last one says."""
    if not names:
        return Organism(())
    above = _parse_lineage(names[:-1], is_whole=False)
    if above.is_at_species:  # What follows is a strain.
        return above
    name = names[-1]
    if _may_be_species(name, is_whole):
        genus = above.clades[-1].key if above.clades and not above.is_unnamed else ""
        if organism := _parse_species(name, genus, above.clades):
            return organism
    if clade := _real_clade(name):
        return Organism((*above.clades, clade))
    return Organism(above.clades, is_unnamed=True)


def _real_clade(name: str) -> Spelling | None:
    parsed = parse_name(name)
    clade = spell_clade(name, parsed.rank or None)
    return clade if clade.key and not parsed.is_placeholder else None


def _may_be_species(name: str, is_last: bool) -> bool:
    parsed = parse_name(name)
    if parsed.rank:
        return parsed.rank == Rank.SPECIES
    # People type a name in any case, but a database gives a species that has strains below it the usual shape.
    return is_last or bool(parsed.genus and parsed.epithet)


def _parse_species(name: str, genus: str, clades: tuple[Spelling, ...]) -> Organism | None:
    """Return the organism whose last name stands where a species may, or None if that is the name of a clade."""
    parsed = parse_name(name)
    words, _ = split_name(name)
    plain_words = [word.lower().rstrip(".") for word in words]
    is_clade = len(words) == 1 and not (genus and words[0].islower())
    if not words or (is_clade and parsed.rank != Rank.SPECIES):
        return None
    if plain_words[1:] == [ALL_SPECIES] or _is_clade_and_author(words, name):
        return Organism((*clades, Spelling(plain_words[0])))

    # A hybrid, a symbiont that is named after its host and 'Gadus cf. ogac' have an epithet that is not their own.
    has_own_name = not parsed.is_placeholder and (parsed.kind <= Kind.STRAIN or parsed.is_code)
    species = _joined_species(parsed.bare, genus) if has_own_name else []
    if species:
        return Organism(
            clades,
            tuple(species),
            is_at_species=True,
            is_group=plain_words[-1] in GROUP_OF_SPECIES,
            is_misplaced=parsed.bare.startswith("["),
            whole_key=whole_key(name) if len(words) > 2 else "",
        )
    # 'Blautia sp. An81' and 'uncultured Lachnospiraceae bacterium' name the clade that holds them.
    holder = next((word.lower() for word in words[:2] if word[0].isupper() and _real_clade(word)), "")
    if holder and not (genus and parsed.rank == Rank.SPECIES):
        clades = (*clades, Spelling(holder))
    code = "" if parsed.is_placeholder else whole_key(name)
    return Organism(clades, is_at_species=True, is_unnamed=True, whole_key=code)


def _is_clade_and_author(words: list[str], name: str) -> bool:
    """'Gadus Linnaeus, 1758' and 'Poa L.' are genera. 'Gadus Morhua' is a species, as a spreadsheet may write it."""
    if len(words) < 2 or not words[1][0].isupper() or words[0].isupper():
        return False
    return words[1].endswith(".") or bool(YEAR.search(name))


def _joined_species(bare: str, genus: str) -> list[Spelling]:
    """Return the species of a name. In 'Gadus morhua/ogac', an epithet has the genus of the one before it."""
    species = []
    for part in bare.split("/"):
        if not (one := spell_species(part, genus)):
            break
        species.append(one)
        genus = genus_of(one.key)
    return species


def genus_of(binomial: str) -> str:
    return binomial.rpartition(" ")[0]


def other_endings(binomial: str) -> list[str]:
    """Return the other ways in which a species' epithet may end.

    >>> other_endings("eubacterium rectale")
    ['eubacterium rectalis']
    """
    n_letters = len(binomial.rpartition(" ")[2])
    others = []
    for endings in ENDINGS:
        for ending in endings:
            if binomial.endswith(ending) and n_letters - len(ending) >= MIN_STEM:
                stem = binomial.removesuffix(ending)
                others += [stem + other for other in endings if other != ending]
    return others


def synonyms_of(binomial: str) -> list[str]:
    """Return all the names of a species, the current one first, or nothing if it is known by no other."""
    synonyms = species_synonyms()
    if names := synonyms.names_of(binomial):
        return names
    for other in other_endings(binomial):
        if names := synonyms.names_of(other):
            return names
    return []


@lru_cache(1 << 14)
def kingdom_of(keys: tuple[str, ...]) -> tuple[str, ...]:
    """Return the domain and the kingdom that the keys of a lineage show, as far as they do."""
    kingdom: tuple[str, ...] = ()
    for key in keys:
        shown = KINGDOMS.get(key, ())
        # Greengenes has an order Streptophyta among the bacteria.
        if len(shown) > len(kingdom) and may_be_one_kingdom(kingdom, shown):
            kingdom = shown
    return kingdom


def may_be_one_kingdom(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    return all(own == theirs for own, theirs in zip(first, second, strict=False))
