"""The ways in which databases write lineages: in FASTA headers, in one cell, or in a column for each rank.

docs/references.md has the same list for users. Every lineage leaves this module with its ranks joined by ';'.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from q2_taxoclass.core.names import RANK_PREFIX, is_real_name
from q2_taxoclass.core.taxonomy import split_ranks
from q2_taxoclass.io.files import FilePath
from q2_taxoclass.io.tables import REMARKS

# The first of these that fits most headers is used. A format without an `id` numbers its sequences from 1.
HEADER_FORMATS = {
    # >gi_961555154;tax=d:Bacteria,p:Bacteroidetes,...;
    "SINTAX": r"(?P<id>[^;\s]+).*?;\s*tax=(?P<lineage>[^;]+).*",
    # >KY290222.1.<1.>1539###root_1;Eukaryota_2759;...
    "MIDORI": r"(?P<id>\S+?)###(?:root_1;)?(?P<lineage>.+)",
    # >Boletales_sp|UDB004660|SH465869.07FU|reps_singleton|k__Fungi;...  or  >UDB016649|k__Fungi;...|SH1281904.10FU
    "UNITE": r"(?P<id>[^;]+?)\|(?P<lineage>[dk]__[^|]*;[^|]*)(?:\|.*)?",
    # >AB353770.1.1740_U|18S_rRNA|nucleus|strain|Eukaryota|TSAR|...
    "PR2": r"(?P<id>[^|]+)\|\w+_rRNA\|[^|]*\|[^|]*\|(?P<lineage>.+)",
    # >RS_GCF_000005845.2~NC_000913.3 d__Bacteria;...;s__Escherichia coli [location=4035531..4037072] [ssu_len=1542]
    # SILVA's export has no tags. mothur puts a score before the lineage, and the RDP and MIDORI a root.
    "ID and lineage": (
        r"(?P<id>[^;\s]+)\s+(?:.*\t)?(?:[Rr]oot(?:_1)?;)?"
        r"(?P<lineage>[^;\s]*(?:;|\|\w+__|,[a-z]:).*?|[dk]__\S+|Bacteria|Archaea)(?:\s*\[\w+=[^\]]*\])*"
    ),
    # >Bacteria;Firmicutes;Bacilli;
    "DADA2 training": r"(?P<lineage>[^;\s=]*;[^=]*)",
    # >S003281126 Rhodococcus erythropolis
    "DADA2 species": r"(?P<id>\S+)\s+(?P<lineage>\[?[A-Z]\S*)\s(?P<species>\S+)",
}
# A table of lineages may be keyed by the start of the IDs: Emu's 562:emu_db:7, or GTDB's genome~contig.
ID_SUFFIX = re.compile(r"[:~].*")

# From the top down. PR2 puts a supergroup and a division between the domain and the class.
RANKS = ["domain", "superkingdom", "kingdom", "subkingdom", "supergroup", "division", "subdivision"]
RANKS += [
    prefix + rank
    for rank in ("phylum", "class", "order", "family", "tribe", "genus", "species")
    for prefix in ("super", "", "sub", "infra")
]
RANK_TITLE = re.compile(rf"(?:tax|taxon|ncbi|gtdb)?({'|'.join(RANKS)})(?:name)?|(?:rank|level|ta|l|d)(\d+)")
# NCBI's clades and species groups, which Emu lists, have no fixed place among the ranks.
NOT_A_RANK = re.compile(
    rf"clade|species(sub)?group|{'|'.join(REMARKS)}|strand|strain|seq.*|source|reason|.*(id|accession)"
    r"|.*(conf|boot|score|identity|support).*"
)
PREFIXES = re.compile(rf"; *({RANK_PREFIX.pattern.removeprefix('^')})")
BOOTSTRAP = re.compile(r"\(\d+(?:\.\d+)?\)(?=\s*(?:;|$))")
UNNAMED = "unidentified"  # for a first rank that is left blank


def header_format(headers: Sequence[str]) -> re.Pattern[str] | None:
    """Return the format of most of these FASTA headers, if they have one."""
    for pattern in map(re.compile, HEADER_FORMATS.values()):
        if 2 * sum(bool(pattern.fullmatch(header)) for header in headers) > len(headers):
            return pattern
    return None


def split_header(header: str, number: int, pattern: re.Pattern[str]) -> tuple[str, str]:
    """Return the ID and the lineage of a header. One that does not fit the format has an empty lineage."""
    if not (found := pattern.fullmatch(header)):
        return "".join(header.split()[:1]) or str(number), ""
    parts = found.groupdict()
    lineage = ";".join(parts[name] for name in ("lineage", "species") if name in parts)
    return "_".join(parts.get("id", str(number)).split()), lineage


def rank_of_column(name: str) -> int | None:
    """Return a number that sorts a column's rank from the top down, or None if its `column_key` names no rank."""
    if not (found := RANK_TITLE.fullmatch(name)):
        return None
    return RANKS.index(found[1]) if found[1] else len(RANKS) + int(found[2])


def standard_lineages(labels: Collection[str]) -> dict[str, str]:
    """Map the distinct labels of one file to lineages in which a rank has the same place throughout.

    A label that needs no change keeps its spelling.
    """
    lineages = {label: label for label in labels}
    if 2 * sum(";" in label.strip("; ") for label in labels) <= len(labels):
        for separator in r"\|", r",(?=\s*[a-z]:)", ",", r"\W(?=[a-z]__)":
            if 2 * sum(bool(re.search(separator, label)) for label in labels) > len(labels):
                lineages = {label: re.sub(separator, ";", label) for label in labels}
                break
    for label, lineage in lineages.items():
        if BOOTSTRAP.search(lineage.partition(";")[0]):  # Elsewhere a number in brackets may be part of a name.
            lineages[label] = BOOTSTRAP.sub("", lineage)

    prefixes = {label: _prefixes(lineage) for label, lineage in lineages.items()}
    counts = Counter(filter(None, prefixes.values()))
    usual = max(counts, key=lambda found: (counts[found], len(found)), default=())
    full = max((found for found in counts if found[: len(usual)] == usual), key=len, default=())
    for label, found in prefixes.items():
        if found != full[: len(found)] and found == tuple(prefix for prefix in full if prefix in found):
            names = dict(zip(found, split_ranks(lineages[label]), strict=True))
            lineages[label] = ";".join(names.get(prefix, prefix) for prefix in full[: full.index(found[-1]) + 1])
        elif lineages[label].lstrip().startswith(";") and lineages[label].strip("; "):
            lineages[label] = UNNAMED + lineages[label].lstrip()
    return lineages


def _prefixes(lineage: str) -> tuple[str, ...]:
    """Return the prefix of each name, such as 'g__', or nothing unless every name has one."""
    names = lineage.strip("; ")
    found = tuple(PREFIXES.findall(f";{names}"))
    return found if len(found) == names.count(";") + 1 else ()


def check_tree(lineages: Collection[str], path: FilePath) -> None:
    """Refuse distinct lineages that cannot have been read rightly, because they do not branch from the top down."""
    named = [names for names in ([*filter(is_real_name, split_ranks(one))] for one in lineages) if names]
    n_ranks = max(map(len, named), default=0)
    n_top, n_bottom = len({names[0] for names in named}), len({names[-1] for names in named})
    # Genera share epithets, so a few genera with their species may have more names at the top.
    if n_top > n_bottom * (1 if n_ranks > 2 else 2):
        raise ValueError(
            f"The lineages of {path} have {n_top:,} different names at the first rank and only {n_bottom:,} at the "
            f"last, as in {';'.join(named[0])!r:.150}. Write each from the domain down to the species, with no ID in "
            "front, or give each rank a column with its name as the title."
        )
    # A species with its strain has up to four words. Longer names that mostly start alike are whole lineages.
    joined = [words for names in named if len(words := re.findall(r"[^\W_]+", names[0])) > 4]
    if n_ranks == 1 and 2 * len(joined) > len(named) and 2 * len({words[0] for words in joined}) <= len(joined):
        raise ValueError(
            f"The labels of {path} have only one rank, but look like whole lineages, as in {named[0][0]!r:.150}. "
            "Put ';' between the ranks."
        )
