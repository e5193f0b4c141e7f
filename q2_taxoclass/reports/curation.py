"""The report of check-reference."""

import pandas as pd

from q2_taxoclass.core.taxonomy import split_ranks
from q2_taxoclass.curation.check import ReferenceCheck
from q2_taxoclass.curation.findings import CHIMERIC, MISLABELLED, OFF_TARGET, SURE, TWO_LINEAGES
from q2_taxoclass.curation.ties import ABSENT, LOST, NAMED, PARTLY_TIED, TIED
from q2_taxoclass.reports import plots
from q2_taxoclass.reports.page import Headline, Section, render
from q2_taxoclass.reports.reference import reference_name, reference_sections, tie_summary
from q2_taxoclass.reports.tables import LINEAGE, OTHER_LINEAGE, OTHER_NAMES, SENTENCE, percent
from q2_taxoclass.runtime.wording import counted

PROBLEMS = {
    MISLABELLED: "The record lies within another clade and far from its own. Its name may be wrong, or out of date.",
    CHIMERIC: "Its two ends are of different taxa.",
    OFF_TARGET: "It is unlike the other records: another gene, or a contaminant.",
}
STATES = {
    ABSENT: "The reference has no record under this name, or under a synonym.",
    LOST: "None of its records holds the amplicon.",
    TIED: "Most of its sequences tie with other taxa when they are classified, so its reads will stop above it.",
    PARTLY_TIED: "Some of its sequences do.",
    NAMED: "Each of its sequences gets its name. Reads that are shorter than the sequences may still tie.",
}
PROBLEM_FORMATS = {"Suggested taxon": OTHER_LINEAGE, "Nearest reference": OTHER_NAMES, "Evidence": SENTENCE}


def check_page(check: ReferenceCheck) -> str:
    n_records = check.summary["n_sequences"]
    # A fit joins a genus's two lineages by itself, so those records need nothing of the reader.
    is_joined = check.problems["Problem"] == TWO_LINEAGES
    suspects = check.problems[~is_joined]
    joined = check.problems[is_joined]

    verdict = []
    sections: list[Section | None] = []
    if len(suspects):
        sections.append(_suspects(suspects))
        verdict.append(Headline(_how_many(suspects, n_records), sections[-1]))
        verdict.append(Headline(_cleaning(check)))
    else:
        verdict.append(Headline(f"None of the {counted(n_records, 'record')} is suspect."))
    if len(joined):
        sections.append(_joined(joined))
        text = f"The genus of {counted(len(joined), 'record')} has two lineages. A fit joins them by itself."
        verdict.append(Headline(text, sections[-1]))
    ties = tie_summary(check.ties, check.summary)
    verdict.append(ties)
    if check.checklist is not None:
        sections.append(_checklist(check.checklist))
        verdict.append(Headline(_how_many_listed(check.checklist), sections[-1]))
    sections.append(ties.section)
    if len(check.mixed_genera):
        sections.append(_mixed_genera(check.mixed_genera))
    if check.distances.notna().any(axis=None):
        sections.append(_distances(check.distances))
    sections += reference_sections(check.taxonomy, check.summary)
    return render(f"Check of {reference_name(check.taxonomy, check.summary)}", verdict, list(filter(None, sections)))


def _how_many(suspects: pd.DataFrame, n_records: int) -> str:
    kinds = ", ".join(f"{n:,} {problem}" for problem, n in suspects["Problem"].value_counts().items())
    share = percent(len(suspects) / n_records)
    return f"{len(suspects):,} of {counted(n_records, 'record')} ({share}) are suspect: {kinds}."


def _cleaning(check: ReferenceCheck) -> str:
    return (
        f"The cleaned taxonomy cuts back the {counted(len(check.cut_back), 'mislabel')} with a confidence of {SURE} or "
        "more, and changes nothing else."
    )


def _suspects(suspects: pd.DataFrame) -> Section:
    by_problem = suspects.groupby("Problem")
    return Section(
        "Suspect records",
        ["The surest come first. The rank is the highest one that is in doubt."],
        table=suspects.reset_index(),
        formats=PROBLEM_FORMATS,
        terms={problem.capitalize(): meaning for problem, meaning in PROBLEMS.items()},
        id_lists={problem.replace(" ", "-"): list(map(str, rows.index)) for problem, rows in by_problem},
    )


def _joined(joined: pd.DataFrame) -> Section:
    text = (
        "The genus of each of these records has another lineage elsewhere in the reference, and the sequences of the "
        "two agree. A fit gives them all the suggested one, so you need not change them."
    )
    table = joined[["Taxon", "Rank", "Suggested taxon"]].reset_index()
    differences = map(_first_difference, table["Taxon"], table["Suggested taxon"])
    table[["Name at that rank", "Suggested name"]] = list(differences)
    formats = PROBLEM_FORMATS | {"Name at that rank": OTHER_NAMES, "Suggested name": OTHER_NAMES}
    return Section("Genera with two lineages", [text], table=table, formats=formats)


def _first_difference(label: str, other_label: str) -> tuple[str, str]:
    pairs = zip(split_ranks(label), split_ranks(other_label), strict=False)
    return next(((name, other) for name, other in pairs if name != other), ("", ""))


def _how_many_listed(checklist: pd.DataFrame) -> str:
    states = checklist["State"]
    text = f"It can name {(states == NAMED).sum():,} of the {len(states):,} listed taxa"
    others = [f"{n:,} {state}" for state, n in states[states != NAMED].value_counts().items()]
    return f"{text} ({', '.join(others)})." if others else f"{text}."


def _checklist(checklist: pd.DataFrame) -> Section:
    return Section(
        "Checklist",
        ["This is what the reference can do for each listed taxon, without the checklist's own help in settling ties."],
        table=checklist,
        formats={checklist.columns[-1]: OTHER_NAMES},
        terms={state.capitalize(): meaning for state, meaning in STATES.items()},
    )


def _mixed_genera(genera: pd.DataFrame) -> Section:
    text = (
        "Too many records of these genera lie elsewhere for each to be a mistake. The genus itself is probably "
        "split, or intermixed with others. These records are not among the suspects, and keep their labels."
    )
    return Section(
        "Split or intermixed genera",
        [text],
        table=genera.drop(columns="Their IDs"),
        formats={"Genus": LINEAGE, "They lie within": OTHER_NAMES},
        downloads={"genera": genera},
    )


def _distances(distances: pd.DataFrame) -> Section:
    text = ["The distance is the share of bases that differ. A marker suits species if the two curves lie far apart."]
    both = distances.dropna()
    if len(both):
        within = both["Same species"]
        between = both["Another species"]
        text.append(
            f"Of the {counted(len(both), 'sequence')} whose species has another record, "
            f"{percent((within < between).mean())} are nearer to that than to any other species. The median distances "
            f"are {percent(within.median())} and {percent(between.median())}."
        )
    return Section("Distances within and between species", text, plots.distance_histograms(distances))
