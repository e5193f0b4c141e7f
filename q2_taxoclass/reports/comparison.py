"""The report of one or more classifications against their expected labels."""

import pandas as pd

from q2_taxoclass.evaluation.comparison import EXPECTED, Comparison
from q2_taxoclass.reports import charts
from q2_taxoclass.reports.page import Section, render
from q2_taxoclass.reports.study import costly_taxa, metric_table


def comparison_page(comparison: Comparison) -> str:
    summary = comparison.summary
    rank = int(summary["rank"].max())
    deepest = summary[summary["rank"] == rank].sort_values("f_measure", ascending=False, kind="stable")
    names = list(comparison.scores["candidate"].unique())
    keys = ["classification"] if len(names) > 1 else []
    scores = comparison.scores.drop(columns=["fold", "confidence"]).rename(columns={"candidate": "classification"})
    verdict = [
        f"The F-measure{f' of {result.candidate}' if keys else ''} is {result.f_measure:.3f} at rank {rank}, with "
        f"precision {result.precision:.3f} and recall {result.recall:.3f}."
        for result in deepest.itertuples()
    ]
    by_rank = summary.sort_values("rank", kind="stable").rename(columns={"candidate": "classification"})
    sections = [
        Section(
            "Accuracy by rank",
            ["The mean over samples, weighted by their reads. Rank 1 is the top of the lineage."],
            charts.by_rank(summary, {name: name for name in names}),
            metric_table(by_rank, ["rank", *keys]),
        ),
        *(_composition(comparison.composition, one, [EXPECTED, *names]) for one in range(max(rank - 1, 1), rank + 1)),
        Section(
            "Samples",
            [f"Scores at rank {rank}."],
            table=metric_table(scores[scores["rank"] == rank], ["sample", *keys]),
            downloads={"scores": scores},
        ),
        *(costly_taxa(comparison, result, named=bool(keys)) for _, result in deepest.iterrows()),
    ]
    return render("Classification accuracy", [*verdict, *comparison.notes], sections)


def _composition(composition: pd.DataFrame, rank: int, names: list[str]) -> Section:
    shares = composition[composition["rank"] == rank].pivot(index="taxon", columns="classification", values="share")
    shares = shares[names].fillna(0)
    text = (
        "Each taxon's share of the reads, averaged over the samples. A feature with several expected labels is "
        "expected as their common ancestor."
    )
    return Section(
        f"Composition at rank {rank}",
        [text],
        charts.composition(shares, f"Expected and observed composition at rank {rank}"),
        downloads={f"composition-rank-{rank}": shares.rename(columns="share, {}".format).reset_index()},
    )
