"""The report of an abundance estimate."""

from collections.abc import Sequence

import pandas as pd

from q2_taxoclass.abundance.estimate import Abundance
from q2_taxoclass.core.names import is_real_name
from q2_taxoclass.core.taxonomy import UNASSIGNED
from q2_taxoclass.reports import charts
from q2_taxoclass.reports.names import at_rank, last_names, rank_name
from q2_taxoclass.reports.page import Section, render
from q2_taxoclass.runtime.wording import counted

N_RANKS_SHOWN = 6  # the deepest ones, which is phylum to species in most references


def abundance_page(abundance: Abundance, files: Sequence[str] = ()) -> str:
    """`files` are tables that lie beside the page, because they are too large to be in it."""
    samples, ranks = abundance.samples, abundance.ranks
    counts = abundance.counts.drop(UNASSIGNED)
    lineages = [abundance.names[label] for label in counts.index]
    shares = samples[["junk", "chimeras"]].rename(columns=str.capitalize)
    for depth, rank in list(enumerate(ranks, start=1))[-N_RANKS_SHOWN:]:
        shares[rank] = counts.loc[[len(names) >= depth and is_real_name(names[depth - 1]) for names in lineages]].sum()
    totals, n_reads = shares.sum() / max(samples["reads"].sum(), 1), samples["reads"].sum()
    verdict = [
        f"{counted(n_reads, 'read')} in {counted(len(samples), 'sample')}: {totals[ranks[-1]]:.0%} have a name "
        f"{at_rank(ranks[-1])}.",
        f"{totals['Junk']:.1%} are junk and {totals['Chimeras']:.1%} are chimeras. Both are counted as Unassigned.",
        *abundance.repairs,
    ]
    table = shares.div(samples["reads"], axis=0).assign(**{"Error rate": samples["error_rate"].astype(float)})
    shown = table.map(lambda share: "" if pd.isna(share) else f"{share:.1%}")
    shown.insert(0, "Reads", samples["reads"].astype(object))
    quality = Section(
        "Samples",
        [
            "Junk reads are not the reference's marker, or are too short. A chimera is a read that joins parts of two "
            "organisms. Each rank's column gives the share of all the sample's reads that have a real name there. The "
            "error rate is the share of bases in which the sample's best-known organisms differ from their references."
        ],
        table=shown.rename_axis("Sample").reset_index(),
        downloads={"samples": table.assign(Reads=samples["reads"]).rename_axis("Sample").reset_index()},
    )
    bars = [
        _composition(counts, abundance.names, depth, ranks[depth - 1])
        for depth in range(max(len(ranks) - 1, 1), len(ranks) + 1)
    ]
    quality.links = list(files)
    sections = [*bars, quality] if len(counts) else [quality]
    if abundance.consensus is not None:
        text = "Each row's consensus comes from the sample in which it has most reads. The download has the sequences."
        shown = abundance.consensus.drop(columns="Sequence").assign(Taxon=lambda table: table["Taxon"].map(last_names))
        sections.append(
            Section("Consensus sequences", [text], table=shown, downloads={"consensus": abundance.consensus})
        )
    return render("Abundances", verdict, sections)


def _composition(counts: pd.DataFrame, names: dict[str, list[str]], depth: int, rank: str) -> Section:
    grouped = counts.groupby(lambda label: ";".join(names[label][:depth]).strip(";")).sum()
    shares = grouped.loc[:, grouped.sum() > 0] / grouped.sum()[grouped.sum() > 0]
    text = "The bars show each taxon's share of the assigned reads. Reads that stop higher are shown where they stop."
    return Section(
        f"Composition by {rank_name(rank)}",
        [text],
        charts.composition(shares, f"Each sample's composition by {rank_name(rank)}") if len(counts) else None,
        downloads={rank.lower(): grouped.rename_axis("Taxon").reset_index(allow_duplicates=True)},
    )
