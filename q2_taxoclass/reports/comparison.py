"""The report of one or more classifications against their expected labels."""

import pandas as pd

from q2_taxoclass.evaluation.comparison import EXPECTED, Comparison
from q2_taxoclass.reports import charts, plots
from q2_taxoclass.reports.names import at_rank, first_few
from q2_taxoclass.reports.page import Headline, Section, render
from q2_taxoclass.reports.scores import DEFINITIONS, costly_taxa, metric_table

N_COMPOSITIONS = 2  # the deepest ranks, which are genus and species in most references


def comparison_page(comparison: Comparison) -> str:
    names = list(comparison.scores["candidate"].unique())
    are_several = len(names) > 1
    deepest = comparison.summary[comparison.summary["rank"] == len(comparison.ranks)]
    results = [row for _, row in deepest.sort_values("f_measure", ascending=False, kind="stable").iterrows()]

    errors = [costly_taxa(comparison, result, are_several) for result in results]
    sections = [_by_rank(comparison, names), *_compositions(comparison, names), *errors, _samples(comparison, names)]
    verdict = [
        Headline(_how_accurate(result, comparison.ranks[-1], are_several), section)
        for result, section in zip(results, errors, strict=True)
    ]
    samples = first_few(comparison.scores["sample"].unique(), "samples")
    return render(f"Accuracy of the calls for {samples}", [*verdict, *comparison.notes], sections)


def _how_accurate(result: pd.Series, rank: str, is_one_of_several: bool) -> str:
    whose = f" of {result['candidate']}" if is_one_of_several else ""
    text = (
        f"The F-measure{whose} is {result['f_measure']:.3f} {at_rank(rank)}, with precision "
        f"{result['precision']:.3f} and recall {result['recall']:.3f}."
    )
    if pd.notna(result["name_f_measure"]):
        text += f" When only real names count, F is {result['name_f_measure']:.3f}."
    return text


def _metrics_by(key: str, scores: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    keys = [key, "classification"] if len(names) > 1 else [key]
    return metric_table(scores.rename(columns={"candidate": "classification"}), keys)


def _by_rank(comparison: Comparison, names: list[str]) -> Section:
    scores = comparison.summary.sort_values("rank", kind="stable")
    scores["rank"] = [comparison.ranks[rank - 1] for rank in scores["rank"]]
    return Section(
        "Accuracy by rank",
        ["Each score is the mean over the samples, weighted by their reads."],
        plots.by_rank(comparison.summary, names, comparison.ranks),
        _metrics_by("rank", scores, names),
        terms=DEFINITIONS,
    )


def _samples(comparison: Comparison, names: list[str]) -> Section:
    scores = comparison.scores.drop(columns=["fold", "confidence"])
    deepest = scores[scores["rank"] == len(comparison.ranks)]
    by_sample = pd.concat(rows for _, rows in deepest.groupby("sample", sort=False))
    return Section(
        "Samples",
        [f"These are each sample's scores {at_rank(comparison.ranks[-1])}. The download has every rank."],
        table=_metrics_by("sample", by_sample, names),
        downloads={"scores": scores.rename(columns={"candidate": "classification"})},
    )


def _compositions(comparison: Comparison, names: list[str]) -> list[Section]:
    all_ranks = range(1, len(comparison.ranks) + 1)
    ranks = all_ranks[-N_COMPOSITIONS:]
    levels = [at_rank(comparison.ranks[rank - 1]) for rank in ranks]
    tables = [_shares_at(comparison, rank, names) for rank in ranks]
    descriptions = [f"Expected and observed composition {level}" for level in levels]
    figures = charts.compositions(dict(zip(descriptions, tables, strict=True)))
    text = (
        "The bars show each taxon's share of the reads, averaged over the samples. A feature with several expected "
        "labels is expected as their common ancestor."
    )
    sections = []
    for rank, level, table, figure in zip(ranks, levels, tables, figures, strict=True):
        downloads = {f"composition-rank-{rank}": table.rename(columns="share, {}".format).reset_index()}
        sections.append(Section(f"Composition {level}", [text], figure, downloads=downloads))
    return sections


def _shares_at(comparison: Comparison, rank: int, names: list[str]) -> pd.DataFrame:
    rows = comparison.composition[comparison.composition["rank"] == rank]
    shares = rows.pivot(index="taxon", columns="classification", values="share")
    return shares[[EXPECTED, *names]].fillna(0)
