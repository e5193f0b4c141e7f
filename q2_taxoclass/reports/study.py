"""The report of a cross-validation."""

import pandas as pd

from q2_taxoclass.evaluation import statistics
from q2_taxoclass.evaluation.study import Study
from q2_taxoclass.reports import charts
from q2_taxoclass.reports.page import Section, render

HEADINGS = (
    {"f_measure": "F-measure", "name_f_measure": "F of real names"}
    | charts.TITLES
    | {
        "overclassified": "Too deep",
        "underclassified": "Too shallow",
        "tar": "TAR",
        "tdr": "TDR",
        "bray_curtis": "Bray-Curtis",
    }
)
N_COSTLY = 15


def study_page(study: Study) -> str:
    rank = int(study.summary["rank"].max())
    deepest = study.summary[study.summary["rank"] == rank].sort_values("f_measure", ascending=False, kind="stable")
    in_sample = dict(zip(study.jobs["candidate"], study.jobs["in_sample"], strict=True))
    labels = {name: f"{name} (in-sample)" if marked else name for name, marked in in_sample.items()}
    is_ceiling = deepest["candidate"].map(in_sample).astype(bool)
    winner = (deepest if is_ceiling.all() else deepest[~is_ceiling]).iloc[0]
    confidence = winner["confidence"]
    level = deepest["confidence"] == confidence
    folds = statistics.fold_scores(study.scores)
    ranking = deepest.assign(
        candidate=deepest["candidate"].map(labels), confidence=deepest["confidence"].map("{:g}".format)
    )
    sections = [
        Section(
            "Candidates and confidences",
            [
                f"Scores at rank {rank}, the deepest. A box spans the middle half of the folds, and its line their "
                "range. A fold's score is the mean of its samples', weighted by their reads. In-sample candidates "
                "were fitted on the whole reference, test sequences included."
            ],
            charts.box_plots(folds[folds["rank"] == rank], labels),
            metric_table(ranking, ["candidate", "confidence"]),
            {"summary": study.summary, "folds": folds},
        ),
        Section(
            "Accuracy by rank",
            [f"At confidence {confidence:g}. Rank 1 is the top of the lineage."],
            charts.by_rank(study.summary[study.summary["confidence"] == confidence], labels),
        ),
        _calibration(study, rank, labels),
        _significance(study, confidence, rank),
        costly_taxa(study, winner),
        _times(study, labels),
        Section("Inputs", study.notes),
    ]
    verdict = _verdict(study, winner, deepest[level & ~is_ceiling][1:], deepest[level & is_ceiling], rank)
    return render("Cross-validation", verdict, sections)


def _verdict(study: Study, winner: pd.Series, rivals: pd.DataFrame, ceilings: pd.DataFrame, rank: int) -> list[str]:
    name, score, confidence = winner["candidate"], winner["f_measure"], winner["confidence"]
    lines = [
        f"{name} wins, with an F-measure of {score:.3f} ± {winner['f_measure_se']:.3f} at rank {rank} and "
        f"confidence {confidence:g}."
    ]
    if len(rivals):
        rival = rivals.iloc[0]
        tests = study.significance.query("metric == 'f_measure' and confidence == @confidence")
        pair = [name, rival["candidate"]]
        tests = tests[tests["candidate"].isin(pair) & tests["against"].isin(pair)]
        note = "".join(f" (corrected p = {p:.2g}{'' if p < 0.05 else ', not significant'})" for p in tests["hommel_p"])
        lines.append(f"That is {score - rival['f_measure']:.3f} ahead of the runner-up, {rival['candidate']}{note}.")
    if len(ceilings) and (ceiling := ceilings.iloc[0])["candidate"] != name:
        gap = ceiling["f_measure"] - score
        lines.append(
            f"It is {abs(gap):.3f} {'below' if gap >= 0 else 'above'} the ceiling, {ceiling['candidate']} at "
            f"{ceiling['f_measure']:.3f}, which has seen the test sequences."
        )
    return lines


def metric_table(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    shown = table[[*keys, *HEADINGS]]
    if "f_measure_se" in table and table["f_measure_se"].notna().all():
        shown = shown.assign(
            f_measure=[f"{f:.3f}\u00a0±\u00a0{se:.3f}" for f, se in table[["f_measure", "f_measure_se"]].values]
        )
    return shown.rename(columns=lambda name: HEADINGS.get(name, name.capitalize()))


def _calibration(study: Study, rank: int, labels: dict[str, str]) -> Section:
    ranks = list(range(max(rank - 1, 1), rank + 1))
    error = statistics.calibration_error(study.calibration).unstack().reindex(index=list(labels), columns=ranks)
    error = error.rename(index=labels, columns="Calibration error at rank {}".format)
    return Section(
        "Calibration",
        [
            "Does confidence mean what it says? Reads are binned by the confidence of their best name at a rank. "
            "Points under the diagonal are overconfident. The error is the mean distance from it, weighted by reads."
        ],
        charts.calibration(study.calibration, ranks, labels),
        error.rename_axis("Candidate").reset_index(),
        {"calibration": study.calibration},
    )


def _significance(study: Study, confidence: float, rank: int) -> Section:
    tests = study.significance
    if tests.empty:
        return Section("Significance", ["There is only one candidate, so there is nothing to compare."])
    shown = tests[tests["confidence"] == confidence].sort_values("metric", kind="stable")
    table = {
        "Metric": shown["metric"].map(HEADINGS),
        "Candidate": shown["candidate"],
        "Against": shown["against"],
        "Mean difference": shown["difference"].map("{:+.3f}".format),
        "p": shown["p"].map("{:.2g}".format),
        "Corrected p": shown["hommel_p"].map("{:.2g}".format),
    }
    text = (
        f"Wilcoxon signed-rank tests at rank {rank}, paired by sample, with Hommel's correction over the tests at all "
        f"confidences. Here every sample counts equally. The table shows confidence {confidence:g}."
    )
    return Section("Significance", [text], table=pd.DataFrame(table), downloads={"significance": tests})


def costly_taxa(study: Study, chosen: pd.Series, named: bool = True) -> Section:
    def rows(table: pd.DataFrame) -> pd.DataFrame:
        level = table["confidence"].isna() | (table["confidence"] == chosen["confidence"])
        return table[level & (table["candidate"] == chosen["candidate"])]

    total = rows(study.scores).query("rank == 1")["reads"].sum()
    pairs = rows(study.errors).groupby(["expected", "observed"], as_index=False)["reads"].sum()
    pairs = pairs.sort_values("reads", ascending=False, kind="stable")
    taxa = pairs.groupby("expected").agg(reads=("reads", "sum"), observed=("observed", "first"))
    taxa = taxa.sort_values("reads", ascending=False, kind="stable").head(N_COSTLY).reset_index()
    table = {
        "Expected": taxa["expected"].map(charts.last_names),
        "Share of all reads lost": (taxa["reads"] / total).map("{:.2%}".format),
        "Most often called": taxa["observed"].map(charts.last_names),
    }
    text = "The expected taxa that lose the most reads to wrong or shallow calls" if len(taxa) else "No call is wrong"
    return Section(
        "The taxa that cost most",
        [f"{text}, for {chosen['candidate']}." if named else f"{text}."],
        table=pd.DataFrame(table) if len(taxa) else None,
        downloads={"errors": pairs},
    )


def _times(study: Study, labels: dict[str, str]) -> Section:
    jobs = study.jobs.groupby("candidate", sort=False)
    table = {
        "Method": jobs["method"].first(),
        "Settings": jobs["settings"].first(),
        "Rule": jobs["confidence_rule"].first(),
        "Fit (s)": jobs["fit_seconds"].median().map("{:.1f}".format),
        "Classify (s)": jobs["classify_seconds"].median().map("{:.2f}".format),
        "Sequences classified": jobs["classified"].median().astype(int),
    }
    shown = pd.DataFrame(table).rename(index=labels).rename_axis("Candidate").reset_index()
    return Section("Time", ["The median over the folds."], table=shown, downloads={"times": study.jobs})
