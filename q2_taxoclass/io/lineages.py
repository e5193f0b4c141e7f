"""The ways in which databases write lineages: in FASTA headers, in one cell, or in a column for each rank.

docs/references.md has the same list for users. Every lineage leaves this module with its ranks joined by ';'.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from q2_taxoclass.core.names import RANK_WORDS, Rank, is_real_name
from q2_taxoclass.core.ranks import PRINCIPAL
from q2_taxoclass.core.taxonomy import split_ranks
from q2_taxoclass.io.files import FilePath
from q2_taxoclass.io.tables import REMARKS


class HeaderFormat(NamedTuple):
    """A format without the group `id` numbers its sequences from 1."""

    pattern: str  # has the group `lineage`
    lenient: str = ""  # for a header that does not fit, once most have shown the format
    ranks: tuple[str, ...] = ()  # the ranks of its lineages, for each length that they may have


GENUS = r"(?:Candidatus )?\[?[A-Z]\S*(?: sensu stricto \d+)?"
# The first of these that fits most headers is used.
HEADER_FORMATS = {
    # >gi_961555154;tax=d:Bacteria,p:Bacteroidetes,...;
    "SINTAX": HeaderFormat(r"(?P<id>[^;\s]+).*?;\s*tax=(?P<lineage>[^;]+).*"),
    # >KY290222.1.<1.>1539###root_1;Eukaryota_2759;...
    "MIDORI": HeaderFormat(r"(?P<id>\S+?)###(?:root_1;)?(?P<lineage>.+)"),
    # >Boletales_sp|UDB004660|SH465869.07FU|reps_singleton|k__Fungi;...  or  >UDB016649|k__Fungi;...|SH1281904.10FU
    "UNITE": HeaderFormat(r"(?P<id>[^;]+?)\|(?P<lineage>[dk]__[^|]*;[^|]*)(?:\|.*)?"),
    # >AB353770.1.1740_U|18S_rRNA|nucleus|strain|Eukaryota|TSAR|...
    "PR2": HeaderFormat(
        r"(?P<id>[^|]+)\|\w+_rRNA\|[^|]*\|[^|]*\|(?P<lineage>.+)",
        ranks=(
            "domain supergroup division subdivision class order family genus species",
            "kingdom supergroup division class order family genus species",
        ),
    ),
    # >GBMIN123-13|COI-5P|Canada|Animalia,Arthropoda,Insecta,Diptera,Culicidae,None,None,Culex,Culex pipiens,None
    "BOLD": HeaderFormat(
        r"(?P<id>[^|\s]+)\|[^|]*\|[^|]*\|(?P<cells>(?:[^,|]*,){8,}[^|]*)",
        ranks=(
            "kingdom phylum class order family subfamily tribe genus species subspecies",
            "kingdom phylum class order family subfamily genus species subspecies",
        ),
    ),
    # >S000448483 Sparassis crispa; strain<tab>Lineage=Root;rootrank;Fungi;domain;Basidiomycota;phylum;...
    "RDP": HeaderFormat(r"(?P<id>\S+)\s.*?Lineage=(?P<names_and_ranks>Root;rootrank.*)"),
    # >AB0 count=1; species_name=Bacillus subtilis; genus_name=Bacillus;  or  >AB0 {"species_name":"Bacillus subtilis"}
    "OBITools": HeaderFormat(r"(?P<id>\S+)\s(?P<attributes>.*\b(?:species|genus|family)_name\"?\s*[=:].*)"),
    # >AABX02000063;k__Straminipila;p__Oomycota;...
    "EUKARYOME": HeaderFormat(r"(?![a-z]__)(?P<id>[^;\s]*\d[^;\s]*);(?P<lineage>[dk]__.*)"),
    # >RS_GCF_000005845.2~NC_000913.3 d__Bacteria;...;s__Escherichia coli [location=4035531..4037072] [ssu_len=1542]
    # SILVA's export has no tags. mothur puts a score before the lineage, and the RDP and MIDORI a root.
    "ID and lineage": HeaderFormat(
        r"(?P<id>[^;\s]+)\s+(?:.*\t)?(?:[Rr]oot(?:_1)?;)?"
        r"(?P<lineage>[^;\s=]*(?:;|\|\w+__|,[a-z]:).*?|[dk]__\S+|Bacteria|Archaea)(?:\s*\[\w+=[^\]]*\])*"
    ),
    # >Bacteria;Firmicutes;Bacilli;
    "DADA2 training": HeaderFormat(r"(?P<lineage>[^;\s=]*;[^=]*)"),
    # >S003281126 Rhodococcus erythropolis
    "DADA2 species": HeaderFormat(
        rf"(?P<id>\S+)\s+(?P<lineage>{GENUS})\s+(?P<species>\S+)",
        rf"(?P<id>\S+)\s+(?P<lineage>{GENUS})\s+(?P<species>.+)",
        ("genus species",),
    ),
}
ATTRIBUTE = re.compile(r"\b([a-z]+)_name\"?\s*[=:]\s*\"?([^;\"]*)")
NO_VALUE = ("", "None", "NA", "###")  # in BOLD and OBITools
# A table of lineages may be keyed by the start of the IDs: Emu's 562:emu_db:7, or GTDB's genome~contig.
ID_SUFFIX = re.compile(r"[:~].*")

RANK_TITLE = re.compile(
    rf"(?:tax|taxon|ncbi|gtdb)?(?!strain)({'|'.join(RANK_WORDS)})(?:name)?|(?:rank|level|ta|l|d)(\d+)"
)
# NCBI's clades and species groups, which Emu lists, have no fixed place among the ranks.
NOT_A_RANK = re.compile(
    rf"clade|species(sub)?group|{'|'.join(REMARKS)}|strand|strain|seq.*|source|reason|.*(id|accession)"
    r"|.*(conf|boot|score|identity|support).*"
)
PREFIXES = re.compile(r"; *((?:[a-z]+|D_\d+)__|[a-z]:)")
BOOTSTRAP = re.compile(r"\(\d+(?:\.\d+)?\)(?=\s*(?:;|$))")
UNNAMED = "unidentified"  # for a first rank that is left blank


def header_format(headers: Sequence[str]) -> HeaderFormat | None:
    """Return the format of most of these FASTA headers, if they have one."""
    for one in HEADER_FORMATS.values():
        if 2 * sum(bool(re.fullmatch(one.pattern, header)) for header in headers) > len(headers):
            return one
    return None


def split_headers(headers: Iterable[str], form: HeaderFormat) -> tuple[list[str], list[str], list[Rank] | None]:
    """Return the IDs, the lineages, and their ranks if the format says. A header that does not fit has no lineage."""
    ids, lineages, pattern = [], list[Any](), re.compile(form.lenient or form.pattern)
    for number, header in enumerate(headers, start=1):
        parts = found.groupdict() if (found := pattern.fullmatch(header)) else {"id": "".join(header.split()[:1])}
        ids.append("_".join(parts.get("id", "").split()) or str(number))
        lineages.append(_lineage_of(parts))
    if by_rank := [one for one in lineages if isinstance(one, dict)]:
        ranks = sorted({rank for names in by_rank for rank in names})
        return (
            ids,
            [";".join(one.get(rank, "") for rank in ranks).rstrip(";") if one else "" for one in lineages],
            ranks,
        )
    length = max(len(re.split(r"[;|]", lineage)) for lineage in set(lineages)) if form.ranks else 0
    stated = [[RANK_WORDS[word] for word in words] for one in form.ranks if len(words := one.split()) == length]
    return ids, lineages, stated[0] if stated else None


def _lineage_of(parts: dict[str, str]) -> str | dict[Rank, str]:
    """Return the lineage in the groups of a header, or its name at each rank where the header says which that is."""
    if "names_and_ranks" in parts:
        cells = [cell.strip('" ') for cell in parts["names_and_ranks"].split(";")]
        # Its subclasses and suborders are in only some lineages, and its 'unclassified_' names have no rank.
        names = {RANK_WORDS.get(rank, Rank.NONE): name for name, rank in zip(cells[::2], cells[1::2], strict=False)}
        return {rank: name for rank, name in names.items() if rank == Rank.DOMAIN or rank in PRINCIPAL}
    if "attributes" in parts:
        pairs = ((word, name.strip()) for word, name in ATTRIBUTE.findall(parts["attributes"]))
        return {RANK_WORDS[word]: name for word, name in pairs if word in RANK_WORDS and name not in NO_VALUE}
    if "cells" in parts:
        return ";".join("" if cell in NO_VALUE else cell for cell in map(str.strip, parts["cells"].split(",")))
    return ";".join(parts[name] for name in ("lineage", "species") if name in parts)


def rank_of_column(name: str) -> int | None:
    """Return a number that sorts a column's rank from the top down, or None if its `column_key` names no rank."""
    if not (found := RANK_TITLE.fullmatch(name)):
        return None
    return RANK_WORDS[found[1]] if found[1] else len(Rank) + int(found[2])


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
    split = list(map(split_ranks, lineages))
    real = set(filter(is_real_name, {name for names in split for name in names}))
    named = [kept for names in split if (kept := [name for name in names if name in real])]
    n_ranks = max(map(len, named), default=0)
    n_top, n_bottom = len({names[0] for names in named}), len({names[-1] for names in named})
    # Genera share epithets, so a few genera with their species may have more names at the top. A last rank may be one
    # word for all, such as 'type', and then the rank above it has more.
    if n_top > n_bottom * (1 if n_ranks > 2 else 2) and n_top >= len({tuple(names[-2:]) for names in named}):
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
