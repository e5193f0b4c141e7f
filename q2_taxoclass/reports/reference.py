"""The sections that describe a prepared reference, for the page of a classifier and that of check-reference."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from q2_taxoclass.core.names import Kind, Rank
from q2_taxoclass.core.taxonomy import Taxonomy, split_ranks
from q2_taxoclass.curation.coverage import ties
from q2_taxoclass.reference.resolution import common_ancestor, named_apart
from q2_taxoclass.reports.names import taxon_name
from q2_taxoclass.reports.page import Section
from q2_taxoclass.runtime.wording import counted


def reference_name(taxonomy: Taxonomy, summary: Mapping[str, Any]) -> str:
    """Return what a title calls a reference: its file if that is known, and else its size and its largest clade."""
    if summary.get("files"):
        return summary["files"][0]
    sequences = counted(summary["n_sequences"], "sequence")
    sizes = np.bincount(taxonomy.lineages[: len(taxonomy)].ravel() + 1)[1:]
    holds_most = np.flatnonzero(2 * sizes > len(taxonomy))
    if not len(holds_most):
        return f"a reference of {sequences}"
    deepest = holds_most[taxonomy.depths[holds_most].argmax()]
    mostly = "" if sizes[deepest] == len(taxonomy) else "mostly "
    return f"a reference of {sequences}, {mostly}of {taxon_name(taxonomy.labels[deepest])}"


def reference_sections(taxonomy: Taxonomy, summary: dict[str, Any]) -> list[Section]:
    size = f"The reference has {counted(summary['n_sequences'], 'sequence')}."
    if "sequence_lengths" in summary:
        size += " Their lengths run from {0:,} to {2:,} bases, with a median of {1:,}.".format(
            *summary["sequence_lengths"]
        )
    sections = [
        Section("Reference and repairs", [size, *(summary["repairs"] or ["Nothing needed repair."])]),
        _ranks(taxonomy),
    ]
    if summary.get("lost_taxa"):
        text = "No reference sequence of these taxa holds the amplicon, so no classifier can name them."
        sections.append(Section("Taxa that were lost", [text], table=pd.DataFrame({"Taxon": summary["lost_taxa"]})))
    return [*sections, _shared(taxonomy, summary["shared"])] if "shared" in summary else sections


def told_apart(taxonomy: Taxonomy, shared: list[list[int]]) -> list[str]:
    """Return a sentence on the share of species and genera that have no sequence in common with another, if any."""
    shares = [
        f"{np.mean([not others for others in tied.values()]):.1%} of the {counted(len(tied), *nouns)}"
        for rank, *nouns in ((Rank.SPECIES, "species", "species"), (Rank.GENUS, "genus", "genera"))
        if (tied := ties(taxonomy, shared, rank))
    ]
    return [f"This marker tells {' and '.join(shares)} from all others."] if shares else []


def _ranks(taxonomy: Taxonomy) -> Section:
    (titles, columns), rows = taxonomy.columns, []
    for column, title in [*enumerate(titles), (-1, "No rank")]:
        if len(nodes := np.flatnonzero(columns == column)):
            kinds = np.bincount(taxonomy.kinds[nodes].clip(min=Kind.STRAIN), minlength=len(Kind))[Kind.STRAIN :]
            example = taxonomy.labels[nodes[taxonomy.kinds[nodes].argmin()]].rpartition(taxonomy.separator)[2]
            rows.append([title, example, *kinds.tolist()])
    table = pd.DataFrame(
        rows, columns=["Rank", "Example", "Real names", "Hybrids", "Interim names", "Hosts", "Placeholders"]
    )
    text = (
        "The ranks were worked out from prefixes, column titles and the names themselves. If they are wrong, fit again "
        "with the parameter ranks. An interim name has 'sp.', 'cf.' or a code, and a placeholder is no name at all."
    )
    return Section("Ranks and names", [text], table=table.loc[:, table.astype(bool).any()])


def _shared(taxonomy: Taxonomy, shared: list[list[int]]) -> Section:
    title, sizes = "Taxa that this amplicon cannot tell apart", Counter[tuple[str, ...]]()
    for size, *taxa in shared:
        sizes[tuple(named_apart(taxa, taxonomy))] += size
    if not sizes:
        return Section(title, ["No two named taxa have an identical reference sequence."])
    rows = []
    for labels, size in sizes.most_common():
        lineages = [split_ranks(label) for label in labels]
        ancestor = common_ancestor(lineages)
        names = " | ".join("; ".join(lineage[len(ancestor) :]) for lineage in lineages)
        rows.append((names, "; ".join(ancestor), size))
    text = (
        f"{len(set(chain(*sizes))):,} named taxa have a reference sequence that is identical to another's. Unless "
        "class weights decide, a read of it is named only to their common ancestor."
    )
    return Section(
        title,
        [*told_apart(taxonomy, shared), text],
        table=pd.DataFrame(rows, columns=["Taxa", "Common ancestor", "Sequences"]),
    )
