"""The report of check-reference."""

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from q2_taxoclass.curation.check import ReferenceCheck
from q2_taxoclass.curation.coverage import NAMED
from q2_taxoclass.curation.findings import CHIMERIC, MISLABELLED, OFF_TARGET, SURE, TWO_LINEAGES
from q2_taxoclass.reports.charts import COLOURS
from q2_taxoclass.reports.names import last_names
from q2_taxoclass.reports.page import Section, chart, render
from q2_taxoclass.reports.reference import reference_sections, told_apart
from q2_taxoclass.runtime.wording import counted

PROBLEMS = {
    MISLABELLED: "The record lies within another clade and far from its own. Its name may be wrong, or out of date.",
    CHIMERIC: "Its two ends are of different taxa.",
    OFF_TARGET: "It is unlike the other records: another gene, or a contaminant.",
    TWO_LINEAGES: "Its genus has another lineage elsewhere in the reference.",
}


def check_page(check: ReferenceCheck) -> str:
    problems, n_records = check.problems, check.summary["n_sequences"]
    kinds = ", ".join(f"{n:,} {problem}" for problem, n in problems["Problem"].value_counts().items())
    verdict = [
        f"{len(problems):,} of {counted(n_records, 'record')} ({len(problems) / n_records:.1%}) are suspect: {kinds}."
        if len(problems)
        else f"None of the {counted(n_records, 'record')} is suspect.",
        f"The cleaned taxonomy cuts back the {counted(len(check.cut_back), 'mislabel')} with a confidence of {SURE} or "
        "more, and changes nothing else.",
        *told_apart(check.taxonomy, check.summary["shared"]),
    ]
    sections = []
    if check.checklist is not None:
        states = check.checklist["State"]
        others = ", ".join(f"{n:,} {state}" for state, n in states[states != NAMED].value_counts().items())
        verdict.append(
            f"It can name {(states == NAMED).sum():,} of the {len(states):,} listed taxa ({others or 'all'})."
        )
        text = "A tied taxon has a sequence that is identical to another's, so that some of its reads stop above it."
        sections.append(Section("Checklist", [text], table=check.checklist))
    if len(problems):
        shown = problems.reset_index().drop(columns="Nearest reference")
        shown[["Taxon", "Suggested taxon"]] = shown[["Taxon", "Suggested taxon"]].astype(str).map(last_names)
        text = "The surest come first. The rank is the highest one that is in doubt."
        terms = {problem.capitalize(): meaning for problem, meaning in PROBLEMS.items()}
        sections.append(Section("Suspect records", [text], table=shown, terms=terms))
    if len(check.mixed_genera):
        text = (
            "Too many records of these genera lie elsewhere for each to be a mistake. The genus itself is probably "
            "split, or intermixed with others. These records are not among the suspects, and keep their labels."
        )
        shown = check.mixed_genera.drop(columns="Their IDs").assign(Genus=lambda table: table["Genus"].map(last_names))
        sections.append(
            Section("Split or intermixed genera", [text], table=shown, downloads={"genera": check.mixed_genera})
        )
    if check.distances.notna().any(axis=None):
        sections.append(_distances(check.distances))
    return render("Reference check", verdict, sections + reference_sections(check.taxonomy, check.summary))


def _distances(distances: pd.DataFrame) -> Section:
    both = distances.dropna()
    text = ["The distance is the share of bases that differ. A marker suits species if the two curves lie far apart."]
    if len(both):
        text.append(
            f"Of the {counted(len(both), 'sequence')} whose species has another record, "
            f"{(both['Same species'] < both['Another species']).mean():.0%} are nearer to that than to any other "
            f"species. The median distances are {both['Same species'].median():.1%} and "
            f"{both['Another species'].median():.1%}."
        )
    with chart("The distance from each sequence to the nearest of the same and of another species", 3) as drawn:
        axes, edges = drawn.figure.subplots(), np.linspace(0, max(np.nanquantile(distances, 0.98), 0.05), 41)
        for (name, values), colour in zip(distances.items(), COLOURS, strict=False):
            shares = np.histogram(values.dropna(), edges)[0] / max(values.count(), 1)
            axes.stairs(shares, edges, color=colour, label=name, linewidth=2)
        axes.set(xlabel="Distance to the nearest record", ylabel="Share of the sequences")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend()
    return Section("Distances within and between species", text, drawn)
