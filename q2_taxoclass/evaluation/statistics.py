"""Summaries and significance tests over a table of scores."""

from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from q2_taxoclass.evaluation.metrics import METRICS

SCORE_KEYS = ["candidate", "confidence", "rank"]  # A summary has one row for each combination of these.
TESTED_METRICS = ["f_measure", "mcc", "name_f_measure"]


class Comparison(NamedTuple):
    """A row of the table of significance tests."""

    metric: str
    confidence: float
    candidate: str
    against: str
    difference: float  # the candidate's mean score less the other's
    p: float


def fold_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each fold's mean over its samples, weighted by their reads. A blank score does not count."""
    keys = [scores[key] for key in [*SCORE_KEYS, "fold"]]
    weighted_scores = scores[METRICS].mul(scores["reads"], axis=0)
    scored_reads = scores[METRICS].notna().mul(scores["reads"], axis=0)
    sums = weighted_scores.groupby(keys, sort=False, dropna=False).sum()
    n_reads = scored_reads.groupby(keys, sort=False, dropna=False).sum()
    return (sums / n_reads).reset_index()


def summarize(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the plain mean of the folds' scores, and its standard error in columns that end in '_se'."""
    folds = fold_scores(scores).groupby(SCORE_KEYS, sort=False, dropna=False)[METRICS]
    return folds.mean().join(folds.sem().add_suffix("_se")).reset_index()


def wilcoxon(first: np.ndarray, second: np.ndarray, paired: bool) -> float:
    """Return the two-sided p of the signed-rank test if the scores are paired, and else of the rank-sum test."""
    from scipy import stats

    if not paired:
        return float(stats.ranksums(first, second).pvalue)
    differences = np.round(first - second, 12)  # Rounding error is no difference.
    if not differences.any():
        return 1.0
    return float(stats.wilcoxon(differences[differences != 0]).pvalue)


def hommel(p_values: Iterable[float]) -> np.ndarray:
    """Return p values that are corrected for their number."""
    from statsmodels.stats.multitest import multipletests

    _, corrected, *_ = multipletests(list(p_values), method="hommel")
    return corrected


def significance(scores: pd.DataFrame, baselines: Iterable[str] = (), paired: bool = True) -> pd.DataFrame:
    """Compare candidates on their samples' scores at the deepest rank, at each confidence.

    The family of tests, corrected for each metric, is every pair that has one of `baselines` in it, or every pair
    if there are none. Use ``paired=False`` for scores from studies that drew different folds.
    """
    baselines = set(baselines) or set(scores["candidate"])
    at_deepest_rank = scores[scores["rank"] == scores["rank"].max()]
    comparisons: list[Comparison] = []
    for _, at_confidence in at_deepest_rank.groupby("confidence"):
        by_candidate = at_confidence.groupby("candidate", sort=False)
        samples = {name: table.sort_values(["fold", "sample"]) for name, table in by_candidate}
        for against, candidate in combinations(samples, 2):
            if against in baselines or candidate in baselines:
                comparisons += _compare(samples[candidate], samples[against], paired)

    table = pd.DataFrame(comparisons, columns=Comparison._fields)
    table["hommel_p"] = table.groupby("metric")["p"].transform(hommel) if comparisons else []
    return table


def _compare(candidate: pd.DataFrame, against: pd.DataFrame, paired: bool) -> Iterator[Comparison]:
    """Test each metric on two candidates' rows at one confidence, which are in the same order of samples."""
    for metric in TESTED_METRICS:
        own_scores = candidate[metric].to_numpy()
        other_scores = against[metric].to_numpy()
        has_own = ~np.isnan(own_scores)
        has_other = ~np.isnan(other_scores)
        if paired:
            has_own = has_other = has_own & has_other
        own_scores = own_scores[has_own]
        other_scores = other_scores[has_other]
        if len(own_scores) and len(other_scores):
            yield Comparison(
                metric,
                confidence=candidate["confidence"].iloc[0],
                candidate=candidate["candidate"].iloc[0],
                against=against["candidate"].iloc[0],
                difference=own_scores.mean() - other_scores.mean(),
                p=wilcoxon(other_scores, own_scores, paired),
            )


def calibration_error(bins: pd.DataFrame) -> pd.Series:
    """Return the mean gap between confidence and accuracy, over bins weighted by reads, by candidate and rank."""
    pooled = bins.groupby(["candidate", "rank", "bin"], sort=False)[["reads", "claimed", "right"]].sum()
    pooled["gap"] = abs(pooled["claimed"] - pooled["right"])
    totals = pooled.groupby(["candidate", "rank"], sort=False).sum()
    return (totals["gap"] / totals["reads"]).rename("calibration_error")
