"""Summaries and significance tests over a table of scores."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np
import pandas as pd

from q2_taxoclass.evaluation.metrics import METRICS

SETTING = ["candidate", "confidence", "rank"]
TESTED = ["f_measure", "mcc", "name_f_measure"]


def fold_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each fold's mean over its samples, weighted by their reads."""
    keys = [scores[key] for key in [*SETTING, "fold"]]
    sums, reads = (
        table.mul(scores["reads"], axis=0).groupby(keys, sort=False, dropna=False).sum()
        for table in (scores[METRICS], scores[METRICS].notna())
    )
    return (sums / reads).reset_index()


def summarize(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the plain mean of the folds' scores, and its standard error in columns that end in '_se'."""
    folds = fold_scores(scores).groupby(SETTING, sort=False, dropna=False)[METRICS]
    return folds.mean().join(folds.sem(), rsuffix="_se").reset_index()


def wilcoxon(first: np.ndarray, second: np.ndarray, paired: bool) -> float:
    """Return the two-sided p of the signed-rank test if the scores are paired, and else of the rank-sum test."""
    from scipy import stats

    if not paired:
        return float(stats.ranksums(first, second).pvalue)
    differences = np.round(first - second, 12)  # Rounding error is no difference.
    return float(stats.wilcoxon(differences[differences != 0]).pvalue) if differences.any() else 1.0


def hommel(p_values: Iterable[float]) -> np.ndarray:
    from statsmodels.stats.multitest import multipletests

    return multipletests(list(p_values), method="hommel")[1]


def significance(scores: pd.DataFrame, baselines: Iterable[str] = (), paired: bool = True) -> pd.DataFrame:
    """Compare candidates on their samples' scores at the deepest rank, at each confidence.

    The family of tests, corrected for each metric, is every pair that has one of `baselines` in it, or every pair
    if there are none. Use ``paired=False`` for scores from studies that drew different folds.
    """
    baselines = set(baselines) or set(scores["candidate"])
    rows = []
    for confidence, group in scores[scores["rank"] == scores["rank"].max()].groupby("confidence"):
        samples = {name: one.sort_values(["fold", "sample"]) for name, one in group.groupby("candidate", sort=False)}
        for first, second in combinations(samples, 2):
            for metric in TESTED if baselines & {first, second} else []:
                a, b = samples[first][metric].to_numpy(), samples[second][metric].to_numpy()
                is_a, is_b = ~np.isnan(a), ~np.isnan(b)
                a, b = (a[is_a & is_b], b[is_a & is_b]) if paired else (a[is_a], b[is_b])
                if len(a) and len(b):
                    rows.append((metric, confidence, second, first, b.mean() - a.mean(), wilcoxon(a, b, paired)))
    table = pd.DataFrame(rows, columns=["metric", "confidence", "candidate", "against", "difference", "p"])
    return table.assign(hommel_p=table.groupby("metric")["p"].transform(hommel) if rows else [])


def calibration_error(bins: pd.DataFrame) -> pd.Series:
    """Return the mean gap between confidence and accuracy, over bins weighted by reads, by candidate and rank."""
    pooled = bins.groupby(["candidate", "rank", "bin"], sort=False)[["reads", "claimed", "right"]].sum()
    totals = (
        pooled.assign(gap=abs(pooled["claimed"] - pooled["right"])).groupby(["candidate", "rank"], sort=False).sum()
    )
    return (totals["gap"] / totals["reads"]).rename("calibration_error")
