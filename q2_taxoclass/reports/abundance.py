"""The report of an abundance estimate."""

from collections.abc import Sequence

import pandas as pd

from q2_taxoclass.abundance.table import CHOSEN_REASONS, Abundance
from q2_taxoclass.core.taxonomy import UNASSIGNED
from q2_taxoclass.reports import charts, tables
from q2_taxoclass.reports.methods import Fit, methods
from q2_taxoclass.reports.names import at_rank, first_few, rank_name
from q2_taxoclass.reports.page import Headline, Section, render
from q2_taxoclass.reports.tables import percent
from q2_taxoclass.runtime.wording import counted

N_RANKS_SHOWN = 6  # the deepest ones, which is phylum to species in most references
N_RANKS_DRAWN = 2
IN_A_GROUP = "In a group"


def abundance_page(abundance: Abundance, files: Sequence[str] = ()) -> str:
    """`files` are tables that lie beside the page, because they are too large to be in it."""
    reads = _read_counts(abundance)
    samples = _samples(abundance, reads, files)
    shares = _shares(abundance)
    controls = _controls(abundance)
    sections = [*_compositions(abundance), shares, controls, samples, _files(abundance), _consensus(abundance)]
    sections.append(methods(Fit(**abundance.fit), abundance.settings, "Reads", _method_sentences(abundance)))

    totals = reads.sum() / max(reads["Reads"].sum(), 1)
    deepest = abundance.ranks[-1]
    named = (
        f"{counted(int(reads['Reads'].sum()), 'read')} in {counted(len(reads), 'sample')}: "
        f"{percent(totals[deepest])} have a name {at_rank(deepest)}"
    )
    if totals[IN_A_GROUP]:
        named += f", and {percent(totals[IN_A_GROUP])} are in a group of taxa that they cannot tell apart"
    set_aside = f"{percent(totals['Junk'])} of the reads are junk and {percent(totals['Chimeras'])} are chimeras."
    verdict = [Headline(f"{named}.", shares), Headline(f"{set_aside} Both are counted as Unassigned.", samples)]
    if n_chosen := abundance.by_sample.loc[abundance.by_sample["Reason"].isin(CHOSEN_REASONS), "Reads"].sum():
        chosen = f"{counted(int(n_chosen), 'read')} owe their name to the habitat, weights or checklist."
        verdict.append(Headline(chosen, shares))
    if controls:
        verdict.append(Headline(controls.text[0], controls))
    title = f"Abundances in {first_few(list(reads.index), 'samples')}"
    return render(title, [*verdict, *abundance.repairs], [section for section in sections if section])


def _read_counts(abundance: Abundance) -> pd.DataFrame:
    """Return how many of each sample's reads there are, how many were set aside, and how far the others are named."""
    reads = abundance.samples[["reads", "junk", "chimeras"]].rename(columns=str.capitalize)
    for rank in abundance.ranks[-N_RANKS_SHOWN:]:
        reads[rank] = abundance.counts[abundance.is_named[rank]].sum()
    reads[IN_A_GROUP] = abundance.counts.loc[abundance.groups].sum()
    return reads


def _compositions(abundance: Abundance) -> list[Section]:
    assigned = abundance.counts.drop(UNASSIGNED)
    if assigned.empty:
        return []
    controls = _control_names(abundance)
    counts = {}
    for depth, rank in list(enumerate(abundance.ranks, start=1))[-N_RANKS_DRAWN:]:
        lineages = [";".join(filter(None, abundance.names[label][:depth])) for label in assigned.index]
        counts[rank] = assigned.groupby(lineages).sum()
    totals = assigned.sum()
    shares = {}
    for rank, table in counts.items():
        own = table.loc[:, totals > 0] / totals[totals > 0]
        marked = own.rename(columns={name: f"{name} (negative control)" for name in controls})
        shares[f"Each sample's composition by {rank_name(rank)}"] = marked
    text = "The bars show each taxon's share of the assigned reads. Reads that stop higher are shown where they stop."
    sections = []
    for (rank, table), figure in zip(counts.items(), charts.compositions(shares), strict=True):
        downloads = {rank.lower(): table.rename_axis("Taxon").reset_index(allow_duplicates=True)}
        sections.append(Section(f"Composition by {rank_name(rank)}", [text], figure, downloads=downloads))
    return sections


def _shares(abundance: Abundance) -> Section:
    return Section(
        "Taxa in each sample",
        ["Search for a taxon to see it in every sample, or for a sample to see its taxa."],
        table=abundance.by_sample.dropna(axis=1, how="all") if len(abundance.by_sample) else None,
        formats={"Share": tables.SHARE},
        terms={
            "Share": "Of the sample's assigned reads, which leaves out junk and chimeras.",
            "Identity": "Of the row's commonest sequence to its nearest reference.",
            "Reason": "Why the row names no single species, or what chose its name where the reads alone did not.",
            "Candidates": "The taxa that the reads may be. The members of a group come first.",
        },
        downloads={"counts": abundance.counts.reset_index(allow_duplicates=True)},
    )


def _control_names(abundance: Abundance) -> list[str]:
    return list(abundance.samples.index[abundance.samples["negative_control"]])


def _controls(abundance: Abundance) -> Section | None:
    controls = _control_names(abundance)
    if not controls:
        return None
    by_sample = abundance.by_sample[["Sample", "Taxon", "Reads", "Share"]]
    is_control = by_sample["Sample"].isin(controls)
    titles = {"Sample": "Control", "Reads": "Reads in the control", "Share": "Share of the control"}
    shared = by_sample[~is_control].merge(by_sample[is_control].rename(columns=titles), on="Taxon")
    n_taxa = shared["Taxon"].nunique()
    summary = (
        f"The samples share {counted(n_taxa, 'row')} of the table with {counted(len(controls), 'negative control')} "
        f"({first_few(controls, 'controls')})."
    )
    advice = (
        "Nothing was subtracted. A taxon that is common in a control and rare in a sample may come from the reagents. "
        "One that is common in a sample and rare in a control has more likely leaked from the sample into the control."
    )
    return Section(
        "Negative controls",
        [summary, advice],
        table=shared if n_taxa else None,
        formats={"Share": tables.SHARE, "Share of the control": tables.SHARE},
    )


def _samples(abundance: Abundance, reads: pd.DataFrame, files: Sequence[str]) -> Section:
    shares = reads.drop(columns="Reads").div(reads["Reads"], axis=0)
    shares["Error rate"] = abundance.samples["error_rate"].astype(float)
    table = pd.concat([reads["Reads"], shares], axis=1)
    if controls := _control_names(abundance):
        table.insert(0, "Control", ["negative" if name in controls else "" for name in table.index])
    return Section(
        "Samples",
        ["Each share is of all the sample's reads. A rank's column has those that have one real name at that rank."],
        table=table.rename_axis("Sample").reset_index(),
        formats=dict.fromkeys(shares, tables.SHARE),
        terms={
            "Junk": "Reads that are not the reference's marker, or are too short or too poor to tell.",
            "Chimeras": "Reads that join parts of two organisms.",
            IN_A_GROUP: "Reads in a row that stands for several taxa, which they cannot tell apart.",
            "Error rate": "The share of bases in which reads differ from the consensus of their organism.",
        },
        links=list(files),
    )


def _files(abundance: Abundance) -> Section | None:
    cells = [(sample, file) for sample, files in abundance.files.items() for file in files]
    if not cells:
        return None
    text = "These files went into each sample. The two files of a pair are joined by a plus sign."
    return Section("Files", [text], table=pd.DataFrame(cells, columns=["Sample", "File"]))


def _consensus(abundance: Abundance) -> Section | None:
    if abundance.consensus is None or abundance.consensus.empty:
        return None
    return Section(
        "Consensus sequences",
        ["Each row's consensus comes from the sample in which it has most reads. The download has the sequences."],
        table=abundance.consensus.drop(columns="Sequence"),
        downloads={"consensus": abundance.consensus},
    )


def _method_sentences(abundance: Abundance) -> list[str]:
    sentences = []
    if abundance.samples["error_rate"].notna().any():
        sentences.append(
            "Within each sample, reads that differed only by sequencing errors were classified by their consensus, and "
            "other reads by themselves. Chimeras and reads that were not of the marker were left unassigned."
        )
    else:
        sentences.append("Reads that were not of the marker were left unassigned.")
    sentences.append("An ambiguous read was counted with an organism that its sample's other reads showed, if any.")
    if _control_names(abundance):
        sentences.append("Nothing was subtracted for the negative controls.")
    return sentences
