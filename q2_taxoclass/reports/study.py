"""The report of a cross-validation."""

from typing import NamedTuple

import pandas as pd

from q2_taxoclass.evaluation import statistics
from q2_taxoclass.evaluation.settings import ADVISED_CONFIDENCE
from q2_taxoclass.evaluation.study import Study
from q2_taxoclass.reports import plots
from q2_taxoclass.reports.names import at_rank, first_few
from q2_taxoclass.reports.page import Headline, Section, render
from q2_taxoclass.reports.scores import DEFINITIONS, HEADINGS, costly_taxa, metric_table, with_error
from q2_taxoclass.reports.tables import SENTENCE, number_format
from q2_taxoclass.runtime.wording import counted

SIGNIFICANT = 0.05  # the customary limit of p
COUNTING = {"name_f_measure": "when only real names count", "f_measure": "when placeholders such as s__ count as names"}
BY_CONFIDENCE = ["f_measure", "name_f_measure", "wrong_names", "precision", "recall", "underclassified"]


class Ranking(NamedTuple):
    """The candidates' scores at the last rank and at one confidence. An in-sample one has seen the test sequences."""

    rows: pd.DataFrame  # of the summary, the best first
    metric: str
    confidence: float
    ceiling: pd.Series | None  # the row of the best in-sample candidate, if no other beats it
    is_in_sample: bool  # In-sample candidates are ranked only if there are no others.

    @property
    def names(self) -> list[str]:
        return list(self.rows["candidate"])

    @property
    def winner(self) -> pd.Series:
        return self.rows.iloc[0]


def study_page(study: Study) -> str:
    ranking = _rank_candidates(study)
    scores = _scores(study, ranking)
    confidences = _confidences(study, ranking)
    significance = _significance(study, ranking)
    sections = [
        scores,
        confidences,
        _by_rank(study, ranking),
        _calibration(study, ranking.names),
        significance,
        costly_taxa(study, ranking.winner),
        _times(study, ranking.names),
        Section("Inputs", study.notes),
    ]
    verdict = [
        Headline(_winner(study, ranking), scores),
        Headline(_wrong_names(ranking)),
        Headline(_margin(study, ranking), significance),
        Headline(_by_other_metric(ranking)),
        Headline(_below_ceiling(ranking)),
        Headline(_advice(ranking.confidence), confidences),
    ]
    if ranking.is_in_sample:
        text = "Every candidate is in-sample: it has seen the test sequences, so new reads will score lower."
        verdict.append(Headline(text))
    samples = counted(study.scores["sample"].nunique(), "sample")
    title = f"Cross-validation of {first_few(ranking.names, 'candidates')} on {samples}"
    return render(title, [headline for headline in verdict if headline.text], sections)


def _rank_candidates(study: Study) -> Ranking:
    """Compare the candidates at the last rank, and at the scored confidence that is nearest to the advised one."""
    deepest = _at_last_rank(study.summary, study)
    confidence = min(deepest["confidence"], key=lambda level: abs(level - ADVISED_CONFIDENCE))
    rows = deepest[deepest["confidence"] == confidence]
    counts_names = study.metric == "names" and rows["name_f_measure"].notna().all()
    metric = "name_f_measure" if counts_names else "f_measure"
    rows = rows.sort_values(metric, ascending=False, kind="stable")

    is_in_sample = rows["candidate"].isin(study.jobs.loc[study.jobs["in_sample"], "candidate"])
    if is_in_sample.all():
        return Ranking(rows, metric, confidence, ceiling=None, is_in_sample=True)
    held_out = rows[~is_in_sample]
    ceilings = rows[is_in_sample & (rows[metric] >= held_out[metric].max())]
    ceiling = ceilings.iloc[0] if len(ceilings) else None
    return Ranking(held_out, metric, confidence, ceiling, is_in_sample=False)


def _at_last_rank(table: pd.DataFrame, study: Study) -> pd.DataFrame:
    return table[table["rank"] == len(study.ranks)]


def _winner(study: Study, ranking: Ranking) -> str:
    winner = ranking.winner
    verb = "wins, with" if len(ranking.rows) > 1 else "has"
    score = with_error(winner[ranking.metric], winner[f"{ranking.metric}_se"])
    return (
        f"{winner['candidate']} {verb} an F-measure of {score} {at_rank(study.ranks[-1])} and confidence "
        f"{ranking.confidence:g}, {COUNTING[ranking.metric]}."
    )


def _wrong_names(ranking: Ranking) -> str:
    share = ranking.winner["wrong_names"]
    return "" if pd.isna(share) else f"Of the names that it gives there, {share:.1%} would be wrong."


def _margin(study: Study, ranking: Ranking) -> str:
    if len(ranking.rows) < 2:
        return ""
    runner_up = ranking.rows.iloc[1]
    margin = ranking.winner[ranking.metric] - runner_up[ranking.metric]
    text = f"Its F is {margin:.3f} ahead of the runner-up, {runner_up['candidate']}"
    tests = _tests_among(study, ranking.names[:2], ranking.confidence)
    for p in tests.loc[tests["metric"] == ranking.metric, "hommel_p"]:
        doubt = "" if p < SIGNIFICANT else ", not significant"
        text += f" (corrected p = {p:.2g}{doubt})"
    return f"{text}."


def _by_other_metric(ranking: Ranking) -> str:
    (metric,) = COUNTING.keys() - {ranking.metric}
    if ranking.rows[metric].isna().all():
        return ""
    text = f"It has {ranking.winner[metric]:.3f} {COUNTING[metric]}"
    best = ranking.rows.loc[ranking.rows[metric].idxmax()]
    if best["candidate"] != ranking.winner["candidate"]:
        text += f", where {best['candidate']} is the best, with {best[metric]:.3f}"
    return f"{text}."


def _below_ceiling(ranking: Ranking) -> str:
    if ranking.ceiling is None:
        return ""
    gap = ranking.ceiling[ranking.metric] - ranking.winner[ranking.metric]
    return (
        f"The F-measure of {ranking.winner['candidate']} is {gap:.3f} below the ceiling, which is the score of a "
        "classifier that has seen the test sequences."
    )


def _advice(confidence: float) -> str:
    if confidence == ADVISED_CONFIDENCE:
        return f"Keep the default confidence of {confidence:g}. A lower one may raise F, but gives more wrong names."
    return f"The advised confidence is the default, {ADVISED_CONFIDENCE:g}, which this study did not score."


def _scores(study: Study, ranking: Ranking) -> Section:
    text = [
        f"These are the scores {at_rank(study.ranks[-1])} and confidence {ranking.confidence:g}. Each is "
        "the mean over the folds, which are the parts of the reference that were held out for testing, one at a time. "
        "The number after ± is the standard error."
    ]
    if (ceiling := ranking.ceiling) is not None:
        text.append(
            f"The ceiling is an F-measure of {ceiling[ranking.metric]:.3f}, set by {ceiling['candidate']}. That "
            "candidate is in-sample: it looks reads up in the whole reference, test sequences included. The downloads "
            "have the scores of every in-sample candidate."
        )
    table = metric_table(ranking.rows, ["candidate"])
    return Section("Candidates", text, table=table, terms=DEFINITIONS, downloads={"summary": study.summary})


def _confidences(study: Study, ranking: Ranking) -> Section:
    folds = statistics.fold_scores(study.scores)
    ceiling = None if ranking.ceiling is None else ranking.ceiling[["confidence", ranking.metric]]
    deepest = _at_last_rank(study.summary, study)
    rows = pd.concat(deepest[deepest["candidate"] == name] for name in ranking.names)
    headings = ["Candidate", "Confidence", *(HEADINGS[metric] for metric in BY_CONFIDENCE)]
    text = (
        "A higher confidence gives fewer wrong names, and more calls that are too shallow. A box spans the middle "
        f"half of the folds' scores {at_rank(study.ranks[-1])}, and its whiskers reach the lowest and the highest. "
        "A fold's score is the mean over its samples, weighted by their reads."
    )
    return Section(
        "The effect of confidence",
        [text],
        plots.box_plots(_at_last_rank(folds, study), ranking.names, ceiling),
        metric_table(rows, ["candidate", "confidence"])[headings],
        formats={"Confidence": number_format("{:g}")},
        downloads={"folds": folds},
    )


def _by_rank(study: Study, ranking: Ranking) -> Section:
    summary = study.summary[study.summary["confidence"] == ranking.confidence]
    text = f"These are the scores at confidence {ranking.confidence:g}."
    return Section("Accuracy by rank", [text], plots.by_rank(summary, ranking.names, study.ranks))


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
        plots.calibration(study.calibration, names, ranks),
        error.rename_axis("Candidate").reset_index(),
        downloads={"calibration": study.calibration},
    )


def _tests_among(study: Study, names: list[str], confidence: float) -> pd.DataFrame:
    tests = study.significance
    return tests[(tests["confidence"] == confidence) & tests["candidate"].isin(names) & tests["against"].isin(names)]


def _significance(study: Study, ranking: Ranking) -> Section:
    downloads = {"significance": study.significance} if len(study.significance) else {}
    tests = _tests_among(study, ranking.names, ranking.confidence).sort_values("metric", kind="stable")
    if tests.empty:
        text = "Only one candidate is ranked, so there is no pair to test."
        return Section("Significance", [text], downloads=downloads)
    table = {
        "Metric": tests["metric"].map(HEADINGS),
        "Candidate": tests["candidate"],
        "Against": tests["against"],
        "Mean difference": tests["difference"],
        "p": tests["p"],
        "Corrected p": tests["hommel_p"],
    }
    p_value = number_format("{:.2g}")
    formats = {"Mean difference": number_format("{:+.3f}"), "p": p_value, "Corrected p": p_value}
    text = (
        f"Each row is a Wilcoxon signed-rank test {at_rank(study.ranks[-1])} and confidence {ranking.confidence:g}, in "
        "which every sample counts equally. A positive difference means that the candidate is the better one. The "
        "corrected p allows for all of a metric's tests in the download, by Hommel's method. Under "
        f"{SIGNIFICANT} is significant."
    )
    return Section("Significance", [text], table=pd.DataFrame(table), formats=formats, downloads=downloads)


def _times(study: Study, names: list[str]) -> Section:
    jobs = study.jobs.groupby("candidate", sort=False)
    table = {
        "Method": jobs["method"].first(),
        "Settings": jobs["settings"].first().replace("", "default"),
        "Confidence rule": jobs["confidence_rule"].first(),
        "Fit (s)": jobs["fit_seconds"].median(),
        "Classify (s)": jobs["classify_seconds"].median(),
        "Sequences classified": jobs["classified"].median().astype(int),
    }
    return Section(
        "Time",
        ["Each figure is the median over the folds."],
        table=pd.DataFrame(table).loc[names].rename_axis("Candidate").reset_index(),
        formats={"Settings": SENTENCE, "Fit (s)": number_format("{:.1f}"), "Classify (s)": number_format("{:.2f}")},
        downloads={"times": study.jobs},
    )
