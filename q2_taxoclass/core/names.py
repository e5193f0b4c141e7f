"""The one parser of names: it tells a species from its strains, a hybrid, an interim name, a host and a placeholder."""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple


class Rank(IntEnum):
    """From the top down. A model stores these numbers. PR2 has a supergroup and a division above the class."""

    NONE, DOMAIN, SUPERKINGDOM, KINGDOM, SUBKINGDOM, SUPERGROUP, DIVISION, SUBDIVISION = range(8)
    SUPERPHYLUM, PHYLUM, SUBPHYLUM, INFRAPHYLUM, SUPERCLASS, CLASS, SUBCLASS, INFRACLASS = range(8, 16)
    SUPERORDER, ORDER, SUBORDER, INFRAORDER, SUPERFAMILY, FAMILY, SUBFAMILY, SUPERTRIBE, TRIBE, SUBTRIBE = range(16, 26)
    GENUS, SUBGENUS, SPECIES, SUBSPECIES, STRAIN = range(26, 31)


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
    rf"(?:D_\d+|([A-Za-z]+))__|([a-z]):|({UNRANKED_WORDS}|{'|'.join(RANK_WORDS)})[_:]"
)  # QIIME 2 and early SILVA releases; SINTAX; MIDORI
PREFIX_RANKS = RANK_WORDS | {word[0]: RANK_WORDS[word] for word in ("domain", "kingdom", "phylum", "class", "order")}
PREFIX_RANKS |= {"sk": Rank.SUPERKINGDOM, "f": Rank.FAMILY, "t": Rank.TRIBE, "g": Rank.GENUS, "s": Rank.SPECIES}

# The words of Greengenes, SILVA, UNITE, PR2 and NCBI
UNNAMED_ORGANISMS = {"bacterium", "archaeon", "eukaryote", "organism", "fungus", "metagenome", "environmental"}
UNNAMED = {"uncultured", "uncultivated", "unidentified", "unclassified", "unknown", "unassigned", "undetermined"}
UNNAMED |= {"unnamed", "norank", "ambiguous", "incertae", *UNNAMED_ORGANISMS}
NO_EPITHET, DOUBTFUL = {"sp", "spp"}, {"cf", "aff", "nr", "near", "gen"}
GROUPS = {"group", "subgroup", "complex", "clade", "cluster", "lineage", "sensu"}
SYMBIONTS = {"symbiont", "endosymbiont", "ectosymbiont", "endophyte", "parasite", "phytoplasma"}

WORD = re.compile(r"[^\W_]+")
BLANK = re.compile(r"(?:n/?a|none|null|[\W_]*|(?:.*[\W_])?gut)$", re.IGNORECASE)
REPEATED_PARENT = re.compile(r"_X{2,}$|[a-z]{3}(?:ae|ea|ia|les|ta)_X$")  # PR2's; GTDB's 'Bacillus_X' is a genus
SPECIAL_FORM = re.compile(r"[ _]f\.?[ _]?sp\.?[ _]")  # 'f. sp.' is below the species, although it has 'sp.'
CROSS = re.compile(r"[ _][x\u00d7][ _]|\u00d7|[ _]hybrid\b")
# GTDB splits a genus or a species by capitals, and Greengenes 2 and MIDORI add numbers.
SUFFIX = r"(?:_[A-Z]{1,2})?(?:_\d+)?"
SPECIES = re.compile(
    rf"(?P<species>(?:(?:(?:Candidatus|Ca\.)[ _])?['\[]?(?P<genus>[A-Z\d][^\s_\]]*)\]?{SUFFIX}[ _])?"
    rf"(?P<epithet>(?:[a-z\u00df-\u00ff][a-z\u00df-\u00ff-]+|sp\d{{6,}}){SUFFIX})['\]]?)(?:[ _,](?P<rest>.*))?"
)
GENUS_AND_MORE = re.compile(r"(?P<genus>[A-Z][a-z]+)[ _].")


class Name(NamedTuple):
    prefix: str
    rank: Rank | None  # what the prefix says, if there is one that says anything
    bare: str  # without the prefix
    is_placeholder: bool  # if it stands above the species, where a code such as UBA1234 is a name
    kind: Kind  # if it stands for a species
    is_organism: bool  # whether it has the shape of a species' or an isolate's name, and not of a group's
    genus: str = ""
    epithet: str = ""
    species: str = ""  # the bare name without a strain

    @property
    def is_code(self) -> bool:
        """Whether it is interim only for lack of an epithet. In a reference of such codes, they are the names."""
        return self.kind == Kind.INTERIM and not self.is_organism

    def kind_at(self, rank: int) -> Kind:
        return self.kind if rank == Rank.SPECIES else Kind.PLACEHOLDER if self.is_placeholder else Kind.REAL


@lru_cache(maxsize=1 << 18)
def parse_name(text: str) -> Name:
    """Take the name of one rank apart.

    >>> name = parse_name("s__Osmerus mordax dentex")
    >>> name.rank.name, name.kind.name, name.genus, name.species
    ('SPECIES', 'STRAIN', 'Osmerus', 'Osmerus mordax')
    """
    prefix, rank = "", None
    if found := PREFIX.match(text):
        prefix, word = found[0], found[found.lastindex].lower() if found.lastindex else ""
        rank = PREFIX_RANKS.get(word, Rank.NONE) if word else None
    bare = text[len(prefix) :].strip()
    words = WORD.findall((SPECIAL_FORM.sub(" ", bare) if "sp" in bare else bare).lower())
    is_unnamed = not UNNAMED.isdisjoint(words) or bool(
        BLANK.match(bare) or ("_X" in bare and REPEATED_PARENT.search(bare))
    )
    lacks_epithet = not NO_EPITHET.isdisjoint(words)
    start = prefix, rank, bare, is_unnamed or lacks_epithet
    if is_unnamed:
        is_organism = (
            not UNNAMED_ORGANISMS.isdisjoint(words)
            or lacks_epithet
            or bare.lower().startswith(("uncultured ", "unidentified "))
        )
        return Name(*start, Kind.PLACEHOLDER, is_organism)
    if not SYMBIONTS.isdisjoint(words if bare[0].islower() else words[1:2]) and not bare.startswith("Candidatus"):
        return Name(*start, Kind.HOST, True)

    species = SPECIES.fullmatch(bare)
    genus = (first["genus"] or "") if (first := species or GENUS_AND_MORE.match(bare)) else ""
    if len(words) > 2 and CROSS.search(bare):
        return Name(*start, Kind.HYBRID, True, genus)
    if lacks_epithet or not DOUBTFUL.isdisjoint(words):
        return Name(*start, Kind.INTERIM, True, genus)
    if not species or not GROUPS.isdisjoint(words[:3]):
        return Name(*start, Kind.INTERIM, False, genus)
    return Name(
        *start, Kind.STRAIN if species["rest"] else Kind.REAL, True, genus, species["epithet"], species["species"]
    )


def is_real_name(text: str) -> bool:
    """Tell whether a name says which organism it is, where there is no Taxonomy that knows its rank.

    >>> [is_real_name(name) for name in ("g__Blautia", "g__", "s__Russula_sp", "Culex aff. restuans")]
    [True, False, False, False]
    """
    name = parse_name(text)
    return name.is_code or name.kind_at(name.rank or (Rank.SPECIES if name.is_organism else Rank.NONE)) <= Kind.STRAIN
