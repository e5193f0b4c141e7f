"""Cross-validation as three steps, which serve both Python and the QIIME 2 pipeline: plan, run each job, collate."""

import dataclasses
import json
import logging
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO, Any

import numpy as np
import pandas as pd

from q2_taxoclass.classifiers import CLASSIFIERS, Classifier
from q2_taxoclass.core.sequences import decode
from q2_taxoclass.evaluation import metrics, statistics
from q2_taxoclass.evaluation.candidates import Candidate
from q2_taxoclass.evaluation.folds import Fold
from q2_taxoclass.evaluation.plan import Plan
from q2_taxoclass.evaluation.settings import ADVISED_CONFIDENCE
from q2_taxoclass.io.result_table import write_frame
from q2_taxoclass.pipeline.scoring import Scoring
from q2_taxoclass.runtime.parameters import Parameter, parameters_of
from q2_taxoclass.runtime.wording import counted

logger = logging.getLogger(__name__)

CONFIDENCE = Parameter("Each confidence", ADVISED_CONFIDENCE, "", float, low=0, high=1)
TABLES = ("scores", "calibration", "errors", "jobs")


@dataclass(frozen=True)
class Study:
    """The results of a cross-validation, or of some of its jobs.

    Attributes
    ----------
    scores : a row for each candidate, confidence, fold, sample and rank
    calibration : reads, summed confidence and right calls, in bins of confidence
    errors : the reads of each wrong call at the deepest rank
    jobs : each candidate's settings and times in each fold
    notes : sentences about the inputs
    ranks : the names of the ranks, from the top of the lineage down
    metric : 'names' or 'paper', by which the report ranks the candidates
    """

    scores: pd.DataFrame
    calibration: pd.DataFrame
    errors: pd.DataFrame
    jobs: pd.DataFrame
    notes: list[str]
    ranks: list[str] = field(default_factory=list, kw_only=True)
    metric: str = field(default="names", kw_only=True)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The paper's aggregate of each metric, for each candidate, confidence and rank."""
        return statistics.summarize(self.scores)

    @cached_property
    def significance(self) -> pd.DataFrame:
        """Signed-rank tests of each candidate against each naive Bayes candidate, with Hommel's correction."""
        baselines = [job["candidate"] for job in self.jobs.to_dict("records") if job["method"] == "naive-bayes"]
        return statistics.significance(self.scores, baselines)

    def named(self, candidate: str, fold: int, notes: list[str]) -> "Study":
        """Return these results with the candidate and the fold as the first columns of every table."""
        tables = {name: getattr(self, name).reset_index(drop=True) for name in TABLES}
        keyed = {
            name: pd.DataFrame({"candidate": candidate, "fold": fold}, one.index).join(one)
            for name, one in tables.items()
        }
        return Study(**keyed, notes=notes, ranks=self.ranks, metric=self.metric)

    def write_scores(self, file: IO[bytes]) -> None:
        write_frame(self.scores, file, "%.10g")

    def write(self, file: IO[str]) -> None:
        tables = {name: getattr(self, name).to_dict("list") for name in TABLES}
        json.dump(tables | {"notes": self.notes, "ranks": self.ranks, "metric": self.metric}, file)

    @classmethod
    def read(cls, file: IO[str]) -> "Study":
        stored = json.load(file)
        return cls(**stored | {name: pd.DataFrame(stored[name]) for name in TABLES})


def check_confidences(confidences: Iterable[float]) -> list[float]:
    if not (checked := sorted(set(map(CONFIDENCE.check, confidences)))):
        raise ValueError("There are no confidences to score. Give at least one, such as 0.7.")
    return checked


def run_job(
    plan: Plan, number: int, candidates: list[Candidate], confidences: Sequence[float], n_jobs: int | str
) -> Study:
    """Fit a classifier for one fold, and score the candidates that share it at every confidence."""
    fold, start, studies = plan.fold(number), time.perf_counter(), []
    # Weights can be given to a classifier that was fitted without, but not taken away.
    first = min(candidates, key=lambda candidate: candidate.weighted)
    classifier, fit_seconds = fit_candidate(plan, fold, first, n_jobs), time.perf_counter() - start
    for candidate in candidates:
        weights = _weights(plan, fold, candidate) if candidate.weighted != first.weighted else None
        study = score_fold(plan, fold, classifier.scoring(weights), candidate.confidence_rule, confidences, n_jobs)
        studies.append(_described(study, plan, candidate, fit_seconds).named(candidate.name, number + 1, _notes(plan)))
    names, seconds = ", ".join(candidate.name for candidate in candidates), time.perf_counter() - start
    logger.info("Fold %d of %d, %s: %.1f s", number + 1, plan.settings.folds, names, seconds)
    return collate(studies)


def _described(study: Study, plan: Plan, candidate: Candidate, fit_seconds: float) -> Study:
    job = {
        "method": candidate.method,
        "weighted": candidate.weighted,
        "in_sample": candidate.in_sample,
        "settings": ", ".join(f"{key}={value}" for key, value in candidate.settings.items()),
        "confidence_rule": candidate.confidence_rule,
        "fit_seconds": fit_seconds,
    }
    jobs = pd.DataFrame([job]).join(study.jobs)
    return dataclasses.replace(
        study, jobs=jobs, ranks=plan.reference.taxonomy.columns.titles, metric=plan.settings.metric
    )


def score_fold(
    plan: Plan, fold: Fold, scoring: Scoring, rule: str, confidences: Sequence[float], n_jobs: int | str
) -> Study:
    """Classify the fold's test sequences once, and score the calls at every confidence."""
    start = time.perf_counter()
    supports = list(
        scoring.map(
            lambda batch: {one: batch.posterior.support(scoring.taxonomy, one) for one in {rule, "bottom-up"}},
            map(decode, plan.reference.sequences.take(fold.test)),
            n_jobs,
        )
    )
    job = pd.DataFrame([{"classify_seconds": time.perf_counter() - start, "classified": len(fold.test)}])
    whole, reads = plan.reference.taxonomy, fold.abundances.sum(axis=0)
    labels, expected, truth = (
        metrics.in_columns(one, whole) for one in (scoring.taxonomy.labels, fold.expected, fold.truth)
    )
    calls = {level: labels[np.concatenate([one[rule].cut(level)[0] for one in supports])] for level in confidences}
    # The bottom-up rule gives the most probable name at every rank, which is what calibration is measured on.
    nodes, mass = map(np.concatenate, zip(*(one["bottom-up"] for one in supports), strict=True))
    columns = np.append(whole.columns.of_nodes[[whole.numbers[label] for label in scoring.taxonomy.numbers]], -1)[nodes]
    bins = []
    for column in range(n_ranks := len(whole.columns.titles)):
        rows, depths = np.nonzero(columns == column)
        best = labels[nodes[rows, depths]]
        bins.append(metrics.calibration_bins(expected[rows], best, mass[rows, depths], reads[rows], column + 1))
    study = score_calls(expected, calls, fold.abundances, fold.sample_ids, n_ranks, truth)
    return dataclasses.replace(study, calibration=pd.concat(bins), jobs=job)


def score_calls(
    expected: np.ndarray,
    calls: dict[float, np.ndarray],
    abundances: Any,
    sample_ids: list[str],
    n_ranks: int,
    truth: np.ndarray | None = None,
) -> Study:
    """Score the observed labels at each confidence. The result has scores and errors only."""
    scores, errors = [], []
    for confidence, observed in calls.items():
        table = metrics.sample_metrics(expected, observed, abundances, n_ranks, truth)
        table.insert(0, "confidence", confidence)
        scores.append(table.assign(sample=np.array(sample_ids, object)[table["sample"]]))
        errors.append(metrics.errors(expected, observed, abundances.sum(axis=0), n_ranks).assign(confidence=confidence))
    return Study(pd.concat(scores), pd.DataFrame(), pd.concat(errors), pd.DataFrame(), [])


def collate(parts: Sequence[Study]) -> Study:
    """Join the results of several jobs, in order."""
    tables = {}
    for name in TABLES:
        frames = [getattr(part, name) for part in parts]
        tables[name] = pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)
    return dataclasses.replace(parts[0], **tables)


def fit_candidate(plan: Plan, fold: Fold, candidate: Candidate, n_jobs: int | str) -> Classifier:
    """Fit a candidate to the fold's training sequences, or to the whole reference if it is in-sample."""
    kind, settings = CLASSIFIERS[candidate.method], candidate.settings
    if "random_state" in parameters_of(kind):
        settings = {"random_state": plan.settings.random_state} | settings
    reference = plan.reference if candidate.in_sample else plan.reference.subset(fold.train, fold.screen)
    return kind(class_weight=_weights(plan, fold, candidate), n_jobs=n_jobs, **settings).fit_reference(reference)


def _weights(plan: Plan, fold: Fold, candidate: Candidate) -> dict[str, float] | None:
    if candidate.weighted and candidate.in_sample:
        return plan.weights(np.ones(len(plan.reference.taxonomy), bool), np.arange(len(plan.sample_ids)))
    return fold.weights if candidate.weighted else None


def _notes(plan: Plan) -> list[str]:
    reference, settings = plan.reference, plan.settings
    cut = f", cut to {settings.read_length} bases" if settings.read_length else ""
    if settings.f_primer:
        cut = f", between the primers {settings.f_primer} and {settings.r_primer}{cut}"
    if plan.sample_ids:
        tested = f"Test samples are simulated from {counted(len(plan.sample_ids), 'real sample')}."
    elif len(plan.ready_weights):
        tested = "Each fold is one sample, with the abundances of the class weights."
    else:
        tested = "Each fold is one sample, in which every test sequence counts equally."
    size = f"{len(reference.ids):,} reference sequences of {len(reference.taxonomy):,} taxa{cut}"
    return [f"{settings.folds} folds of {size}, with seed {settings.random_state}.", tested, *reference.repairs]
