"""The ways in which databases write lineages: in FASTA headers, in one cell, or in a column for each rank.

docs/references.md has the same list for users. Every lineage leaves this module with its ranks joined by ';'.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from q2_taxoclass.core.names import RANK_WORDS, WORD, Rank, is_real_name
from q2_taxoclass.core.ranks import PRINCIPAL
from q2_taxoclass.core.taxonomy import split_ranks
from q2_taxoclass.io.files import FilePath
from q2_taxoclass.io.tables import REMARKS


class HeaderFormat(NamedTuple):
    """A way to write a lineage in a FASTA header. A format without the group `id` numbers its sequences from 1."""

    pattern: str  # has one of the groups that `_lineage_of` and `_names_by_rank` read
    lenient: str = ""  # for a header that does not fit, once most have shown the format
    ranks: tuple[str, ...] = ()  # the ranks of its lineages, for each length that they may have


class SplitHeaders(NamedTuple):
    ids: list[str]
    labels: list[str]
    ranks: list[Rank] | None  # if the format says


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
# What may join the ranks in place of ';': bars, SINTAX's commas, any commas, or whatever stands before a prefix
OTHER_SEPARATORS = [re.compile(pattern) for pattern in (r"\|", r",(?=\s*[a-z]:)", ",", r"\W(?=[a-z]__)")]
UNNAMED = "unidentified"  # for a first rank that is left blank
MAX_WORDS_IN_NAME = 4  # as in a species with its strain


def _is_most(n: int, total: int) -> bool:
    return 2 * n > total


def header_format(headers: Sequence[str]) -> HeaderFormat | None:
    """Return the format of most of these FASTA headers, if they have one."""
    for form in HEADER_FORMATS.values():
        n_fitting = sum(bool(re.fullmatch(form.pattern, header)) for header in headers)
        if _is_most(n_fitting, len(headers)):
            return form
    return None


def split_headers(headers: Iterable[str], form: HeaderFormat) -> SplitHeaders:
    """Return the ID and the lineage in each header. One that does not fit the format has no lineage."""
    pattern = re.compile(form.lenient or form.pattern)
    has_rank_words = not pattern.groupindex.keys().isdisjoint(["names_and_ranks", "attributes"])
    ids = []
    labels = []
    names_by_rank = []
    for number, header in enumerate(headers, start=1):
        found = pattern.fullmatch(header)
        parts = found.groupdict() if found else {"id": first_word(header)}
        ids.append("_".join(parts.get("id", "").split()) or str(number))
        if has_rank_words:
            names_by_rank.append(_names_by_rank(parts))
        else:
            labels.append(_lineage_of(parts))
    if not has_rank_words:
        return SplitHeaders(ids, labels, _ranks_of_format(form, labels))

    ranks = sorted({rank for names in names_by_rank for rank in names})
    labels = [";".join(names.get(rank, "") for rank in ranks).rstrip(";") for names in names_by_rank]
    return SplitHeaders(ids, labels, ranks)


def first_word(header: str) -> str:
    words = header.split(maxsplit=1)
    return words[0] if words else ""


def _lineage_of(parts: dict[str, str]) -> str:
    """Return the lineage in the groups of a header."""
    if "cells" in parts:
        cells = [cell.strip() for cell in parts["cells"].split(",")]
        return ";".join("" if cell in NO_VALUE else cell for cell in cells)
    return ";".join(parts[group] for group in ("lineage", "species") if group in parts)


def _names_by_rank(parts: dict[str, str]) -> dict[Rank, str]:
    """Return the names in the groups of a header that says which rank each name has."""
    if "names_and_ranks" in parts:
        cells = [cell.strip('" ') for cell in parts["names_and_ranks"].split(";")]
        names = {RANK_WORDS.get(word, Rank.NONE): name for name, word in zip(cells[::2], cells[1::2], strict=False)}
        # The RDP's subclasses and suborders are in only some lineages, and its 'unclassified_' names have no rank.
        return {rank: name for rank, name in names.items() if rank == Rank.DOMAIN or rank in PRINCIPAL}
    attributes = [(word, name.strip()) for word, name in ATTRIBUTE.findall(parts.get("attributes", ""))]
    return {RANK_WORDS[word]: name for word, name in attributes if word in RANK_WORDS and name not in NO_VALUE}


def _ranks_of_format(form: HeaderFormat, labels: list[str]) -> list[Rank] | None:
    """Return the format's list of ranks that is as long as the longest lineage, if it has one."""
    if not form.ranks:
        return None
    n_ranks = max(len(re.split(r"[;|]", label)) for label in set(labels))
    for words in map(str.split, form.ranks):
        if len(words) == n_ranks:
            return [RANK_WORDS[word] for word in words]
    return None


def rank_of_column(name: str) -> int | None:
    """Return a number that sorts a column's rank from the top down, or None if its `column_key` names no rank."""
    if not (found := RANK_TITLE.fullmatch(name)):
        return None
    return RANK_WORDS[found[1]] if found[1] else len(Rank) + int(found[2])


def standard_lineages(labels: Collection[str]) -> dict[str, str]:
    """Map the distinct labels of one file to lineages in which a rank has the same place throughout.

    A label that needs no change keeps its spelling.
    """
    separator = _other_separator(labels)
    lineages = {label: _without_bootstraps(separator.sub(";", label) if separator else label) for label in labels}
    prefixes_of = {label: _prefixes(lineage) for label, lineage in lineages.items()}
    all_prefixes = _prefixes_of_whole_lineage(prefixes_of.values())
    for label, prefixes in prefixes_of.items():
        lineage = lineages[label]
        if _skips_ranks(prefixes, all_prefixes):
            names = dict(zip(prefixes, split_ranks(lineage), strict=True))
            depth = all_prefixes.index(prefixes[-1]) + 1
            lineages[label] = ";".join(names.get(prefix, prefix) for prefix in all_prefixes[:depth])
        elif lineage.lstrip().startswith(";") and lineage.strip("; "):
            lineages[label] = UNNAMED + lineage.lstrip()
    return lineages


def _other_separator(labels: Collection[str]) -> re.Pattern[str] | None:
    """Return what joins the ranks of most labels, unless that is a semicolon."""
    if _is_most(sum(";" in label.strip("; ") for label in labels), len(labels)):
        return None
    for separator in OTHER_SEPARATORS:
        if _is_most(sum(bool(separator.search(label)) for label in labels), len(labels)):
            return separator
    return None


def _without_bootstraps(lineage: str) -> str:
    """Drop mothur's '(100)' after each name. Unless the first name has one, such a number may be part of a name."""
    first_name = lineage.partition(";")[0]
    return BOOTSTRAP.sub("", lineage) if BOOTSTRAP.search(first_name) else lineage


def _prefixes_of_whole_lineage(of_labels: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    """Return the longest list of prefixes that starts with the commonest list."""
    counts = Counter(prefixes for prefixes in of_labels if prefixes)
    usual = max(counts, key=lambda prefixes: (counts[prefixes], len(prefixes)), default=())
    return max((prefixes for prefixes in counts if prefixes[: len(usual)] == usual), key=len, default=())


def _skips_ranks(prefixes: tuple[str, ...], all_prefixes: tuple[str, ...]) -> bool:
    """Tell whether a lineage has the usual ranks in the usual order, but with gaps."""
    if prefixes == all_prefixes[: len(prefixes)]:
        return False
    return prefixes == tuple(prefix for prefix in all_prefixes if prefix in prefixes)


def _prefixes(lineage: str) -> tuple[str, ...]:
    """Return the prefix of each name, such as 'g__', or nothing unless every name has one."""
    names = lineage.strip("; ")
    found = tuple(PREFIXES.findall(f";{names}"))
    return found if len(found) == names.count(";") + 1 else ()


def check_tree(lineages: Collection[str], path: FilePath) -> None:
    """Refuse distinct lineages that cannot have been read rightly, because they do not branch from the top down."""
    split = [split_ranks(lineage) for lineage in lineages]
    real_names = set(filter(is_real_name, {name for names in split for name in names}))
    named = [[name for name in names if name in real_names] for names in split]
    named = [names for names in named if names]
    if named:
        _check_direction(named, path)
        _check_ranks_are_separated(named, path)


def _check_direction(lineages: list[list[str]], path: FilePath) -> None:
    n_first = len({names[0] for names in lineages})
    n_last = len({names[-1] for names in lineages})
    # Genera share epithets, so lineages of only a genus and a species may well have more names at the top.
    n_allowed = n_last if max(map(len, lineages)) > 2 else 2 * n_last
    # The last rank may be one word for all, such as 'type', and then the last two ranks together have more names.
    n_last_pairs = len({tuple(names[-2:]) for names in lineages})
    if n_first > n_allowed and n_first >= n_last_pairs:
        raise ValueError(
            f"The lineages of {path} have {n_first:,} different names at the first rank and only {n_last:,} at the "
            f"last, as in {';'.join(lineages[0])!r:.150}. Write each from the domain down to the species, with no ID "
            "in front, or give each rank a column with its name as the title."
        )


def _check_ranks_are_separated(lineages: list[list[str]], path: FilePath) -> None:
    """Names that are long, and that mostly start alike, are whole lineages with a separator that we do not know."""
    if max(map(len, lineages)) > 1:
        return
    words_of_names = [WORD.findall(name) for (name,) in lineages]
    long_names = [words for words in words_of_names if len(words) > MAX_WORDS_IN_NAME]
    n_first_words = len({words[0] for words in long_names})
    if _is_most(len(long_names), len(lineages)) and not _is_most(n_first_words, len(long_names)):
        raise ValueError(
            f"The labels of {path} have only one rank, but look like whole lineages, as in {lineages[0][0]!r:.150}. "
            "Put ';' between the ranks."
        )
