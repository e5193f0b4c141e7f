"""The one parser of names: it tells a species from its strains, a hybrid, an interim name, a host and a placeholder."""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple


class Rank(IntEnum):
    """From the top down. A model stores these numbers. PR2 has a supergroup and a division above the class."""

    NONE = 0
    DOMAIN = 1
    SUPERKINGDOM = 2
    KINGDOM = 3
    SUBKINGDOM = 4
    SUPERGROUP = 5
    DIVISION = 6
    SUBDIVISION = 7
    SUPERPHYLUM = 8
    PHYLUM = 9
    SUBPHYLUM = 10
    INFRAPHYLUM = 11
    SUPERCLASS = 12
    CLASS = 13
    SUBCLASS = 14
    INFRACLASS = 15
    SUPERORDER = 16
    ORDER = 17
    SUBORDER = 18
    INFRAORDER = 19
    SUPERFAMILY = 20
    FAMILY = 21
    SUBFAMILY = 22
    SUPERTRIBE = 23
    TRIBE = 24
    SUBTRIBE = 25
    GENUS = 26
    SUBGENUS = 27
    SPECIES = 28
    SUBSPECIES = 29
    STRAIN = 30


class Kind(IntEnum):
    """What a name says. Only the first two say which organism it is. A model stores these numbers."""

    REAL = 0  # Blautia, Blautia obeum, and GTDB's Blautia sp002413745, which stands for one group of genomes
    STRAIN = 1  # a species and more: Osmerus mordax dentex, Escherichia coli K-12
    HYBRID = 2  # Siniperca knerii x Siniperca chuatsi
    INTERIM = 3  # Bradysia cf. placida, Adia sp. XY-2031, Culex trap4417
    HOST = 4  # Wolbachia endosymbiont of Culex pipiens; or Oryza sativa, as the name of a bacterium
    PLACEHOLDER = 5  # g__, uncultured bacterium, NA


RANK_WORDS = {rank.name.lower(): rank for rank in Rank if rank}
# NCBI's other ranks, which MIDORI writes before its names
UNRANKED_WORDS = (
    "no ?rank|clade|(?:sub)?cohort|parvorder|(?:sub)?section|series|species[ _](?:sub)?group|varietas|forma"
)
PREFIX = re.compile(
    r"(?:D_\d+|([A-Za-z]+))__"  # QIIME 2's g__, and the D_5__ of early SILVA releases
    r"|([a-z]):"  # SINTAX's g:
    rf"|({UNRANKED_WORDS}|{'|'.join(RANK_WORDS)})[_:]"  # MIDORI's genus_
)
PREFIX_RANKS = RANK_WORDS | {
    "d": Rank.DOMAIN,
    "sk": Rank.SUPERKINGDOM,
    "k": Rank.KINGDOM,
    "p": Rank.PHYLUM,
    "c": Rank.CLASS,
    "o": Rank.ORDER,
    "f": Rank.FAMILY,
    "t": Rank.TRIBE,
    "g": Rank.GENUS,
    "s": Rank.SPECIES,
}

# The words of Greengenes, SILVA, UNITE, PR2 and NCBI
UNNAMED_ORGANISMS = {"bacterium", "archaeon", "eukaryote", "organism", "fungus", "metagenome", "environmental"}
UNNAMED = {"uncultured", "uncultivated", "unidentified", "unclassified", "unknown", "unassigned", "undetermined"}
UNNAMED |= {"unnamed", "norank", "ambiguous", "incertae", *UNNAMED_ORGANISMS}
NO_EPITHET = {"sp", "spp"}
QUALIFIERS = {"cf", "aff", "nr", "near", "gen", *NO_EPITHET}
GROUPS = {"group", "subgroup", "complex", "clade", "cluster", "lineage", "sensu"}
SYMBIONTS = {"symbiont", "endosymbiont", "ectosymbiont", "epibiont", "endophyte", "parasite", "phytoplasma"}
# These stand where an epithet would, as in 'Agrobacterium genomospecies 3' and 'Prevotella oral taxon 299'.
DESIGNATIONS = {"species", "genomospecies", "genospecies", "taxon", "phylotype", "otu", "clone", "isolate", "strain"}

WORD = re.compile(r"[^\W_]+")
BLANK = re.compile(r"(?:n/?a|none|null|[\W_]*|(?:.*[\W_])?gut)$", re.IGNORECASE)  # SILVA has 'human_gut' as a species.
# PR2 fills a missing rank with the name above it and an X. GTDB's 'Bacillus_X', however, is a genus.
REPEATED_PARENT = re.compile(r"_X{2,}$|[a-z]{3}(?:ae|ea|ia|les|ta)_X$")
SPECIAL_FORM = re.compile(r"[ _]f\.?[ _]?sp\.?[ _]")  # 'f. sp.' is below the species, although it has 'sp.'
# 'sp' or 'cf' in capitals is a qualifier only before a full stop or as the second word. SP-BS293 and CF-5 are strains.
QUALIFIER_IN_CAPITALS = re.compile(r"(?<![^\s_])([A-Za-z]+)\.(?![^\s_])|^[^\s_]+[\s_]([A-Za-z]+)(?![^\s_])")
# The name of a virus is one whole, however many words it has. A genus such as Begomovirus has binomials.
VIRUS = re.compile(r"[ _][A-Za-z]*(?:virus|viroid|satellite|phage)(?![A-Za-z])")
# MiDAS numbers the clades that have no name, as in midas_g_12. Its midas_s_34 is a species.
NUMBERED_CLADE = re.compile(r"[A-Za-z]+_[pcofg]_\d+")
CROSS = re.compile(r"[ _][x\u00d7][ _]|\u00d7|[ _]hybrid\b")

# GTDB splits a genus or a species by capitals, and Greengenes 2 and MIDORI add numbers.
SUFFIX = r"(?:_[A-Z]{1,2})?(?:_\d+)?"
# NCBI puts a genus in brackets if the species does not belong to it, and a name in quotes if it is not valid.
GENUS_PART = rf"(?:(?:Candidatus|Ca\.)[ _])?['\[]?(?P<genus>[A-Z\d][^\s_\]]*)\]?{SUFFIX}"
LATIN_EPITHET = r"[a-z\u00df-\u00ff][a-z\u00df-\u00ff-]+"
NUMBERED_EPITHET = r"sp\d{6,}|[A-Za-z]+_s_\d+"  # GTDB's and MiDAS's
EPITHET_PART = rf"(?P<epithet>(?:{NUMBERED_EPITHET}|{LATIN_EPITHET}){SUFFIX})['\]]?"
SPECIES_NAME = re.compile(rf"(?P<species>(?:{GENUS_PART}[ _])?{EPITHET_PART})(?:(?:[ _,]|(?=\())(?P<strain>.*))?")
GENUS_AND_MORE = re.compile(r"(?P<genus>[A-Z][a-z]+)[ _].")


class Name(NamedTuple):
    """The name of one rank in a lineage, taken apart."""

    prefix: str
    rank: Rank | None  # what the prefix says, if there is one that says anything
    bare: str  # without the prefix
    is_placeholder: bool  # if it stands above the species, where a code such as UBA1234 is a name
    kind: Kind  # if it stands for a species
    is_organism: bool  # whether it has the shape of a species' or an isolate's name, and not of a group's
    genus: str = ""
    epithet: str = ""
    species: str = ""  # the bare name without a strain
    strain: str = ""  # whatever follows the species: a strain, a subspecies, an authority or an accession

    @property
    def is_code(self) -> bool:
        """Whether it is interim only for lack of an epithet. In a reference of such codes, they are the names."""
        return self.kind == Kind.INTERIM and not self.is_organism

    @property
    def is_virus(self) -> bool:
        return bool(self.species) and not self.epithet

    def kind_at(self, rank: int) -> Kind:
        if rank == Rank.SPECIES:
            return self.kind
        return Kind.PLACEHOLDER if self.is_placeholder else Kind.REAL


@lru_cache(maxsize=1 << 18)
def parse_name(text: str) -> Name:
    """Take the name of one rank apart.

    >>> name = parse_name("s__Osmerus mordax dentex")
    >>> name.rank.name, name.kind.name, name.genus, name.species
    ('SPECIES', 'STRAIN', 'Osmerus', 'Osmerus mordax')
    """
    prefix, rank = _prefix_of(text)
    bare = text[len(prefix) :].strip()
    words = WORD.findall(bare.lower())
    qualifiers = _qualifiers(bare, words)
    lacks_epithet = not NO_EPITHET.isdisjoint(qualifiers)
    if _is_unnamed(bare, words):
        is_organism = lacks_epithet or _is_unnamed_organism(bare, words)
        return Name(prefix, rank, bare, is_placeholder=True, kind=Kind.PLACEHOLDER, is_organism=is_organism)

    def named(kind: Kind, genus: str = "", is_organism: bool = True, **parts: str) -> Name:
        return Name(prefix, rank, bare, lacks_epithet, kind, is_organism, genus, **parts)

    if VIRUS.search(bare) and not qualifiers:
        return named(Kind.REAL, species=bare)
    if _is_named_after_host(bare, words):
        return named(Kind.HOST)
    parts = SPECIES_NAME.fullmatch(bare)
    start = parts or GENUS_AND_MORE.match(bare)
    genus = (start["genus"] or "") if start else ""
    if parts and parts["epithet"] in SYMBIONTS:  # as in 'Coxiella-like endosymbiont of Amblyomma'
        return named(Kind.HOST)
    if "hybrid" in words[1:2] or (len(words) > 2 and CROSS.search(bare)):
        return named(Kind.HYBRID, genus)
    if qualifiers:
        return named(Kind.INTERIM, genus)
    if not parts or not GROUPS.isdisjoint(words[:3]) or NUMBERED_CLADE.fullmatch(bare):
        return named(Kind.INTERIM, genus, is_organism=False)
    strain = parts["strain"] or ""
    if parts["epithet"] in DESIGNATIONS or strain.startswith("taxon"):
        return named(Kind.INTERIM, genus)
    kind = Kind.STRAIN if strain else Kind.REAL
    return named(kind, genus, epithet=parts["epithet"], species=parts["species"], strain=strain)


def _qualifiers(bare: str, words: list[str]) -> set[str]:
    """Return the words, such as 'sp' and 'cf', by which a name says that the species is not known."""
    candidates = QUALIFIERS.intersection(words)
    if not candidates:
        return candidates
    text = SPECIAL_FORM.sub(" ", bare)
    in_capitals = [(found[1] or found[2]).lower() for found in QUALIFIER_IN_CAPITALS.finditer(text)]
    return candidates.intersection([*WORD.findall(text), *in_capitals])


def _prefix_of(text: str) -> tuple[str, Rank | None]:
    """Return a name's prefix, and the rank that it states. A number, as in D_5__, states none."""
    found = PREFIX.match(text)
    if not found:
        return "", None
    if not found.lastindex:
        return found[0], None
    return found[0], PREFIX_RANKS.get(found[found.lastindex].lower(), Rank.NONE)


def _is_unnamed(bare: str, words: list[str]) -> bool:
    if not UNNAMED.isdisjoint(words) or BLANK.match(bare):
        return True
    return "_X" in bare and bool(REPEATED_PARENT.search(bare))


def _is_unnamed_organism(bare: str, words: list[str]) -> bool:
    """Tell 'uncultured bacterium', which stands for a species, from 'uncultured', which may stand for any rank."""
    return not UNNAMED_ORGANISMS.isdisjoint(words) or bare.lower().startswith(("uncultured ", "unidentified "))


def _is_named_after_host(bare: str, words: list[str]) -> bool:
    """Tell 'Cryptotermes brevis symbiont 77' from 'Wigglesworthia glossinidia endosymbiont of Glossina', a species."""
    if bare.startswith("Candidatus"):  # 'Candidatus Phytoplasma' is a genus.
        return False
    if bare[0].islower():
        return not SYMBIONTS.isdisjoint(words)
    if not SYMBIONTS.isdisjoint(words[1:2]):
        return True
    return "of" not in words and any(word.endswith("symbiont") for word in words[2:4])


def is_real_name(text: str) -> bool:
    """Tell whether a name says which organism it is, where there is no Taxonomy that knows its rank.

    >>> [is_real_name(name) for name in ("g__Blautia", "g__", "s__Russula_sp", "Culex aff. restuans")]
    [True, False, False, False]
    """
    name = parse_name(text)
    likely_rank = name.rank or (Rank.SPECIES if name.is_organism else Rank.NONE)
    return name.is_code or name.kind_at(likely_rank) <= Kind.STRAIN
