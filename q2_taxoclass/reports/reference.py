"""The sections that describe a prepared reference, for the page of a classifier and that of check-reference."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from q2_taxoclass.core.names import Kind, Rank
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.curation.ties import TIED_SHARE, TiedCount, TieSummary
from q2_taxoclass.reports.names import in_words, taxon_name
from q2_taxoclass.reports.page import Headline, Section
from q2_taxoclass.reports.tables import OTHER_LINEAGE, OTHER_NAMES, SHARE, percent
from q2_taxoclass.runtime.wording import counted

ARTIFACT_FILE = "dna-sequences.fasta"  # Every QIIME 2 artifact of sequences calls its file so.
TIES_TITLE = "Taxa that this amplicon cannot tell apart"
TIE_TERMS = {
    "Group": "The name under which the species is reported if ties are joined. A group's members tie both ways, for "
    "most of their sequences.",
    TIED_SHARE: "The share of the species' reference sequences that do not get its name when they are classified.",
    "Ties with": "It is blank if those sequences stop for another reason, such as a near relative without a name.",
    "Common ancestor": "The clade that holds the species and all that it ties with.",
}
NOUNS = {Rank.SPECIES: ("species", "species"), Rank.GENUS: ("genus", "genera"), None: ("named taxon", "named taxa")}
KIND_TITLES = {
    Kind.REAL: "Real names",
    Kind.STRAIN: "Real names",
    Kind.HYBRID: "Hybrids",
    Kind.INTERIM: "Interim names",
    Kind.HOST: "Hosts",
    Kind.PLACEHOLDER: "Placeholders",
}


def reference_name(taxonomy: Taxonomy, summary: Mapping[str, Any]) -> str:
    """Return what a title calls a reference: its name, or else its file, or else its size and its main clade."""
    if summary.get("reference"):
        return summary["reference"]
    if summary.get("files") and summary["files"][0] != ARTIFACT_FILE:
        return summary["files"][0]
    sequences = counted(summary["n_sequences"], "sequence")
    sizes = np.bincount(taxonomy.lineages[: len(taxonomy)].ravel() + 1)[1:]
    holds_most = np.flatnonzero(2 * sizes > len(taxonomy))
    if not len(holds_most):
        return f"a reference of {sequences}"
    deepest = holds_most[taxonomy.depths[holds_most].argmax()]
    mostly = "" if sizes[deepest] == len(taxonomy) else "mostly "
    return f"a reference of {sequences}, {mostly}of {taxon_name(taxonomy.labels[deepest])}"


def reference_sections(taxonomy: Taxonomy, summary: Mapping[str, Any]) -> list[Section]:
    size = f"The reference has {counted(summary['n_sequences'], 'sequence')}."
    if "sequence_lengths" in summary:
        shortest, median, longest = summary["sequence_lengths"]
        size += f" Their lengths run from {shortest:,} to {longest:,} bases, with a median of {median:,}."
    matches = summary.get("weight_matches", [])  # The section on the weights has these.
    repairs = [repair for repair in summary["repairs"] if repair not in matches] or ["Nothing needed repair."]
    sections = [Section("Reference and repairs", [size, *repairs]), _ranks(taxonomy)]
    if summary.get("lost_taxa"):
        text = "No reference sequence of these taxa holds the amplicon, so no classifier can name them."
        sections.append(Section("Taxa that were lost", [text], table=pd.DataFrame({"Taxon": summary["lost_taxa"]})))
    return sections


def _ranks(taxonomy: Taxonomy) -> Section:
    titles, column_of_node = taxonomy.columns
    rows = []
    for column, title in [*enumerate(titles), (-1, "No rank")]:
        nodes = np.flatnonzero(column_of_node == column)
        if not len(nodes):
            continue
        kinds = taxonomy.kinds[nodes]
        example = taxonomy.labels[nodes[kinds.argmin()]].rpartition(taxonomy.separator)[2]
        counts = dict.fromkeys(KIND_TITLES.values(), 0)
        for kind, heading in KIND_TITLES.items():
            counts[heading] += np.count_nonzero(kinds == kind)
        rows.append({"Rank": title, "Example": example, **counts})
    table = pd.DataFrame(rows)
    text = (
        "The ranks were worked out from prefixes, column titles and the names themselves. If they are wrong, fit again "
        "with the parameter ranks. An interim name has 'sp.', 'cf.' or a code, and a placeholder is no name at all."
    )
    return Section("Ranks and names", [text], table=table.loc[:, table.astype(bool).any()])


def tie_summary(ties: TieSummary, summary: Mapping[str, Any]) -> Headline:
    """Return the sentence for the top of the page, with its section."""
    counts = in_words([_how_many_tie(count) for count in ties.counts])
    n_tied = len(ties.table)
    if ties.is_complete:
        conclusion = f"{counts} tie with others."
        method = (
            "The reference's own sequences were classified as reads, without any habitat or weights. A taxon is listed "
            "if some of its sequences then do not get its name, which is nearly always because of a tie. Real reads "
            "differ from the reference, and can tie where its own sequences do not."
        )
    else:
        conclusion = f"At least {counts} tie with others."
        method = (
            f"{n_tied:,} named taxa have a reference sequence that is identical to another's. This classifier does not "
            "keep its sequences, so nothing else was tried. It also ties taxa that differ by a few bases, and a taxon "
            "that is not listed here may still get no name."
        )
    if not ties.has_primers and "sequence_lengths" in summary:
        conclusion += (
            f" No primers were given, so that holds for reads as long as the reference's sequences (a median of "
            f"{summary['sequence_lengths'][1]:,} bases). A shorter amplicon ties more: give its primers to see which."
        )
    section = Section(TIES_TITLE, [conclusion, method])
    if n_tied:
        section.table = ties.table
        section.formats = {TIED_SHARE: SHARE, "Ties with": OTHER_NAMES, "Common ancestor": OTHER_LINEAGE}
        section.terms = {title: meaning for title, meaning in TIE_TERMS.items() if title in ties.table}
    return Headline(conclusion, section)


def _how_many_tie(count: TiedCount) -> str:
    share = percent(count.n_tied / max(count.n_named, 1))
    return f"{count.n_tied:,} of the {counted(count.n_named, *NOUNS[count.rank])} ({share})"
