"""The report of one or more classifications against their expected labels."""

import pandas as pd

from q2_taxoclass.evaluation.comparison import EXPECTED, Comparison
from q2_taxoclass.reports import charts
from q2_taxoclass.reports.names import at_rank
from q2_taxoclass.reports.page import Section, render
from q2_taxoclass.reports.scores import DEFINITIONS, costly_taxa, metric_table


def comparison_page(comparison: Comparison) -> str:
    summary, ranks = comparison.summary, comparison.ranks
    deepest = summary[summary["rank"] == len(ranks)].sort_values("f_measure", ascending=False, kind="stable")
    names = list(comparison.scores["candidate"].unique())
    keys = ["classification"] if len(names) > 1 else []
    scores = comparison.scores.drop(columns=["fold", "confidence"]).rename(columns={"candidate": "classification"})
    by_rank = summary.sort_values("rank", kind="stable").rename(columns={"candidate": "classification"})
    by_rank["rank"] = [ranks[rank - 1] for rank in by_rank["rank"]]
    by_sample = scores[scores["rank"] == len(ranks)]
    by_sample = pd.concat(rows for _, rows in by_sample.groupby("sample", sort=False))
    sections = [
        Section(
            "Accuracy by rank",
            ["Each score is the mean over the samples, weighted by their reads."],
            charts.by_rank(summary, names, ranks),
            metric_table(by_rank, ["rank", *keys]),
            terms=DEFINITIONS,
        ),
        *(_composition(comparison, rank, names) for rank in range(1, len(ranks) + 1)[-2:]),
        *(costly_taxa(comparison, result, named=bool(keys)) for _, result in deepest.iterrows()),
        Section(
            "Samples",
            [f"These are each sample's scores {at_rank(ranks[-1])}. The download has every rank."],
            table=metric_table(by_sample, ["sample", *keys]),
            downloads={"scores": scores},
        ),
    ]
    verdict = [_verdict(result, ranks[-1], named=bool(keys)) for _, result in deepest.iterrows()]
    return render("Classification accuracy", [*verdict, *comparison.notes], sections)


def _verdict(result: pd.Series, rank: str, named: bool) -> str:
    whose = f" of {result['candidate']}" if named else ""
    line = (
        f"The F-measure{whose} is {result['f_measure']:.3f} {at_rank(rank)}, with precision "
        f"{result['precision']:.3f} and recall {result['recall']:.3f}."
    )
    real = result["name_f_measure"]
    return line if pd.isna(real) else f"{line} When only real names count, F is {real:.3f}."


def _composition(comparison: Comparison, rank: int, names: list[str]) -> Section:
    rows, level = comparison.composition[comparison.composition["rank"] == rank], at_rank(comparison.ranks[rank - 1])
    shares = rows.pivot(index="taxon", columns="classification", values="share")[[EXPECTED, *names]].fillna(0)
    text = (
        "The bars show each taxon's share of the reads, averaged over the samples. A feature with several expected "
        "labels is expected as their common ancestor."
    )
    return Section(
        f"Composition {level}",
        [text],
        charts.composition(shares, f"Expected and observed composition {level}"),
        downloads={f"composition-rank-{rank}": shares.rename(columns="share, {}".format).reset_index()},
    )
