"""The report of a cross-validation."""

import pandas as pd

from q2_taxoclass.evaluation import statistics
from q2_taxoclass.evaluation.settings import ADVISED_CONFIDENCE
from q2_taxoclass.evaluation.study import Study
from q2_taxoclass.reports import charts
from q2_taxoclass.reports.names import at_rank
from q2_taxoclass.reports.page import Section, render
from q2_taxoclass.reports.scores import DEFINITIONS, HEADINGS, costly_taxa, metric_table, with_error

SIGNIFICANT = 0.05  # the customary limit of p
COUNTING = {"name_f_measure": "when only real names count", "f_measure": "when placeholders such as s__ count as names"}


def study_page(study: Study) -> str:
    """Compare the candidates at the last rank, and at the scored confidence that is nearest to the advised one."""
    deepest = study.summary[study.summary["rank"] == len(study.ranks)]
    confidence = min(deepest["confidence"], key=lambda level: abs(level - ADVISED_CONFIDENCE))
    level = deepest[deepest["confidence"] == confidence]
    metric = "name_f_measure" if study.metric == "names" and level["name_f_measure"].notna().all() else "f_measure"
    level = level.sort_values(metric, ascending=False, kind="stable")
    is_in_sample = level["candidate"].isin(study.jobs.loc[study.jobs["in_sample"], "candidate"])
    # In-sample candidates have seen the test sequences, so they are ranked only if there are no others.
    is_ranked = ~is_in_sample | is_in_sample.all()
    ranking, seen = level[is_ranked], level[~is_ranked]
    # An in-sample candidate that another one beats sets no limit.
    ceiling = seen.iloc[0] if len(seen) and seen[metric].iloc[0] >= ranking[metric].iloc[0] else None
    names = list(ranking["candidate"])

    verdict = _verdict(study, ranking, ceiling, metric)
    if is_in_sample.all():
        verdict.append("Every candidate is in-sample: it has seen the test sequences, so new reads will score lower.")
    sections = [
        _ranking(study, ranking, ceiling, metric),
        _confidences(study, deepest, names, None if ceiling is None else ceiling[["confidence", metric]]),
        Section(
            "Accuracy by rank",
            [f"These are the scores at confidence {confidence:g}."],
            charts.by_rank(study.summary[study.summary["confidence"] == confidence], names, study.ranks),
        ),
        _calibration(study, names),
        _significance(study, names, confidence),
        costly_taxa(study, ranking.iloc[0]),
        _times(study, names),
        Section("Inputs", study.notes),
    ]
    return render("Cross-validation", verdict, sections)


def _verdict(study: Study, ranking: pd.DataFrame, ceiling: pd.Series | None, metric: str) -> list[str]:
    winner, other = ranking.iloc[0], "f_measure" if metric == "name_f_measure" else "name_f_measure"
    name, score, confidence = winner["candidate"], winner[metric], winner["confidence"]
    lines = [
        f"{name} {'wins, with' if len(ranking) > 1 else 'has'} an F-measure of "
        f"{with_error(score, winner[f'{metric}_se'])} {at_rank(study.ranks[-1])} and confidence {confidence:g}, "
        f"{COUNTING[metric]}."
    ]
    if pd.notna(winner["wrong_names"]):
        lines.append(f"Of the names that it gives there, {winner['wrong_names']:.1%} would be wrong.")
    if len(ranking) > 1:
        rival = ranking.iloc[1]
        tests = _tests_among(study, [name, rival["candidate"]], confidence)
        note = "".join(
            f" (corrected p = {p:.2g}{'' if p < SIGNIFICANT else ', not significant'})"
            for p in tests.loc[tests["metric"] == metric, "hommel_p"]
        )
        lines.append(f"Its F is {score - rival[metric]:.3f} ahead of the runner-up, {rival['candidate']}{note}.")
    if ranking[other].notna().any():
        best, line = ranking.loc[ranking[other].idxmax()], f"It has {winner[other]:.3f} {COUNTING[other]}"
        lines.append(
            line
            + f", where {best['candidate']} is the best, with {best[other]:.3f}" * (best["candidate"] != name)
            + "."
        )
    if ceiling is not None:
        lines.append(
            f"The F-measure of {name} is {ceiling[metric] - score:.3f} below the ceiling, which is the score of a "
            "classifier that has seen the test sequences."
        )
    if confidence == ADVISED_CONFIDENCE:
        lines.append(
            f"Keep the default confidence of {confidence:g}. A lower one may raise F, but gives more wrong names."
        )
    else:
        lines.append(f"The advised confidence is the default, {ADVISED_CONFIDENCE:g}, which this study did not score.")
    return lines


def _ranking(study: Study, ranking: pd.DataFrame, ceiling: pd.Series | None, metric: str) -> Section:
    text = [
        f"These are the scores {at_rank(study.ranks[-1])} and confidence {ranking['confidence'].iloc[0]:g}. Each is "
        "the mean over the folds, which are the parts of the reference that were held out for testing, one at a time. "
        "The number after ± is the standard error."
    ]
    if ceiling is not None:
        text.append(
            f"The ceiling is an F-measure of {ceiling[metric]:.3f}, set by {ceiling['candidate']}. That "
            "candidate is in-sample: it looks reads up in the whole reference, test sequences included. The downloads "
            "have the scores of every in-sample candidate."
        )
    table = metric_table(ranking, ["candidate"])
    return Section("Candidates", text, table=table, terms=DEFINITIONS, downloads={"summary": study.summary})


def _confidences(study: Study, deepest: pd.DataFrame, names: list[str], ceiling: pd.Series | None) -> Section:
    folds = statistics.fold_scores(study.scores)
    rows = pd.concat(deepest[deepest["candidate"] == name] for name in names)
    table = metric_table(rows.assign(confidence=rows["confidence"].map("{:g}".format)), ["candidate", "confidence"])
    text = (
        "A higher confidence gives fewer wrong names, and more calls that are too shallow. A box spans the middle "
        f"half of the folds' scores {at_rank(study.ranks[-1])}, and its whiskers reach the lowest and the highest. "
        "A fold's score is the mean over its samples, weighted by their reads."
    )
    return Section(
        "The effect of confidence",
        [text],
        charts.box_plots(folds[folds["rank"] == len(study.ranks)], names, ceiling),
        table[
            [
                "Candidate",
                "Confidence",
                "F-measure",
                "F of real names",
                "Wrong names",
                "Precision",
                "Recall",
                "Too shallow",
            ]
        ],
        downloads={"folds": folds},
    )


def _calibration(study: Study, names: list[str]) -> Section:
    ranks = dict(list(enumerate(study.ranks, start=1))[-2:])
    error = statistics.calibration_error(study.calibration).unstack().reindex(index=names, columns=list(ranks))
    error = error.rename(columns=lambda rank: f"Calibration error {at_rank(ranks[rank])}")
    text = (
        "A classifier is well calibrated if 90% of its calls with a confidence of 0.9 are right, and so on. Its "
        "points then lie on the diagonal, and points under the diagonal are overconfident. The calibration error is "
        "the mean gap between the confidence and the share that is right, weighted by reads."
    )
    return Section(
        "Calibration",
        [text],
        charts.calibration(study.calibration, names, ranks),
        error.rename_axis("Candidate").reset_index(),
        downloads={"calibration": study.calibration},
    )


def _tests_among(study: Study, names: list[str], confidence: float) -> pd.DataFrame:
    tests = study.significance
    return tests[(tests["confidence"] == confidence) & tests["candidate"].isin(names) & tests["against"].isin(names)]


def _significance(study: Study, names: list[str], confidence: float) -> Section:
    downloads = {"significance": study.significance} if len(study.significance) else {}
    shown = _tests_among(study, names, confidence).sort_values("metric", kind="stable")
    if shown.empty:
        return Section(
            "Significance", ["Only one candidate is ranked, so there is no pair to test."], downloads=downloads
        )
    table = {
        "Metric": shown["metric"].map(HEADINGS),
        "Candidate": shown["candidate"],
        "Against": shown["against"],
        "Mean difference": shown["difference"].map("{:+.3f}".format),
        "p": shown["p"].map("{:.2g}".format),
        "Corrected p": shown["hommel_p"].map("{:.2g}".format),
    }
    text = (
        f"Each row is a Wilcoxon signed-rank test {at_rank(study.ranks[-1])} and confidence {confidence:g}, in which "
        "every sample counts equally. A positive difference means that the candidate is the better one. The corrected "
        f"p allows for all of a metric's tests in the download, by Hommel's method. Under {SIGNIFICANT} is significant."
    )
    return Section("Significance", [text], table=pd.DataFrame(table), downloads=downloads)


def _times(study: Study, names: list[str]) -> Section:
    jobs = study.jobs.groupby("candidate", sort=False)
    table = {
        "Method": jobs["method"].first(),
        "Settings": jobs["settings"].first().replace("", "default"),
        "Confidence rule": jobs["confidence_rule"].first(),
        "Fit (s)": jobs["fit_seconds"].median().map("{:.1f}".format),
        "Classify (s)": jobs["classify_seconds"].median().map("{:.2f}".format),
        "Sequences classified": jobs["classified"].median().astype(int),
    }
    shown = pd.DataFrame(table).loc[names].rename_axis("Candidate").reset_index()
    return Section("Time", ["Each figure is the median over the folds."], table=shown, downloads={"times": study.jobs})
