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
from q2_taxoclass.core.posterior import Support
from q2_taxoclass.core.sequences import decode
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.evaluation import metrics, statistics
from q2_taxoclass.evaluation.candidates import Candidate
from q2_taxoclass.evaluation.folds import Fold
from q2_taxoclass.evaluation.plan import Plan
from q2_taxoclass.evaluation.settings import ADVISED_CONFIDENCE
from q2_taxoclass.io.result_table import write_frame
from q2_taxoclass.pipeline.scoring import Batch, Scoring
from q2_taxoclass.runtime.parameters import Parameter, parameters_of
from q2_taxoclass.runtime.wording import counted

logger = logging.getLogger(__name__)

CONFIDENCE = Parameter("Each confidence", ADVISED_CONFIDENCE, "", float, low=0, high=1)
CALIBRATION_RULE = "bottom-up"  # It gives the most probable name at every rank, on which calibration is measured.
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
        baselines = self.jobs.loc[self.jobs["method"] == "naive-bayes", "candidate"] if len(self.jobs) else []
        return statistics.significance(self.scores, baselines)

    def named(self, candidate: str, fold: int, notes: list[str]) -> "Study":
        """Return these results with the candidate and the fold as the first columns of every table."""
        tables = {}
        for name in TABLES:
            table = getattr(self, name).reset_index(drop=True)
            tables[name] = pd.DataFrame({"candidate": candidate, "fold": fold}, table.index).join(table)
        return Study(**tables, notes=notes, ranks=self.ranks, metric=self.metric)

    def write_scores(self, file: IO[bytes]) -> None:
        write_frame(self.scores, file, "%.10g")

    def write(self, file: IO[str]) -> None:
        tables = {name: getattr(self, name).to_dict("list") for name in TABLES}
        json.dump(tables | {"notes": self.notes, "ranks": self.ranks, "metric": self.metric}, file)

    @classmethod
    def read(cls, file: IO[str]) -> "Study":
        stored = json.load(file)
        for name in TABLES:
            stored[name] = pd.DataFrame(stored[name])
        return cls(**stored)


def check_confidences(confidences: Iterable[float]) -> list[float]:
    checked = sorted({CONFIDENCE.check(confidence) for confidence in confidences})
    if not checked:
        raise ValueError("There are no confidences to score. Give at least one, such as 0.7.")
    return checked


def run_job(
    plan: Plan, number: int, candidates: list[Candidate], confidences: Sequence[float], n_jobs: int | str
) -> Study:
    """Fit a classifier for one fold, and score the candidates that share it at every confidence."""
    fold = plan.fold(number)
    start = time.perf_counter()
    classifier = fit_candidate(plan, fold, candidates[0].as_fitted(), n_jobs)
    fit_seconds = time.perf_counter() - start

    studies = []
    for candidate in candidates:
        if candidate.learns_its_prior:
            scoring = classifier.scoring()
        else:
            scoring = classifier.scoring(_weights(plan, fold, candidate), habitat=candidate.habitat)
        study = score_fold(plan, fold, scoring, candidate.confidence_rule, confidences, n_jobs)
        study = _with_description(study, plan, candidate, fit_seconds)
        studies.append(study.named(candidate.name, number + 1, _notes(plan)))

    names = ", ".join(candidate.name for candidate in candidates)
    logger.info("Fold %d of %d, %s: %.1f s", number + 1, plan.settings.folds, names, time.perf_counter() - start)
    return collate(studies)


def _with_description(study: Study, plan: Plan, candidate: Candidate, fit_seconds: float) -> Study:
    job = {
        "method": candidate.method,
        "weighted": candidate.weighted,
        "in_sample": candidate.in_sample,
        "settings": ", ".join(f"{key}={value}" for key, value in candidate.settings.items()),
        "confidence_rule": candidate.confidence_rule,
        "fit_seconds": fit_seconds,
    }
    jobs = pd.DataFrame([job]).join(study.jobs)
    ranks = plan.reference.taxonomy.columns.titles
    return dataclasses.replace(study, jobs=jobs, ranks=ranks, metric=plan.settings.metric)


def score_fold(
    plan: Plan, fold: Fold, scoring: Scoring, rule: str, confidences: Sequence[float], n_jobs: int | str
) -> Study:
    """Classify the fold's test sequences once, and score the calls at every confidence."""
    start = time.perf_counter()
    reads = map(decode, plan.reference.sequences.take(fold.test))
    supports = _supports(reads, scoring, {rule, CALIBRATION_RULE}, n_jobs)
    job = pd.DataFrame([{"classify_seconds": time.perf_counter() - start, "classified": len(fold.test)}])

    taxonomy = plan.reference.taxonomy
    labels = metrics.in_columns(scoring.taxonomy.labels, taxonomy)  # of the classifier's nodes
    expected = metrics.in_columns(fold.expected, taxonomy)
    truth = metrics.in_columns(fold.truth, taxonomy)
    calls = {}
    for confidence in confidences:
        nodes, _ = supports[rule].cut(confidence)
        calls[confidence] = labels[nodes]
    study = score_calls(expected, calls, fold.abundances, fold.sample_ids, len(taxonomy.columns.titles), truth)

    columns = _columns_of_nodes(scoring.taxonomy, taxonomy)
    n_reads = fold.abundances.sum(axis=0)
    nodes, mass = supports[CALIBRATION_RULE]
    bins = []
    for column in range(len(taxonomy.columns.titles)):
        rows, depths = np.nonzero(columns[nodes] == column)
        likeliest = labels[nodes[rows, depths]]
        bins.append(metrics.calibration_bins(expected[rows], likeliest, mass[rows, depths], n_reads[rows], column + 1))
    return dataclasses.replace(study, calibration=pd.concat(bins), jobs=job)


def _supports(reads: Iterable[str], scoring: Scoring, rules: set[str], n_jobs: int | str) -> dict[str, Support]:
    """Return, for each confidence rule, what it would report for each read at each rank."""

    def supports_of(batch: Batch) -> dict[str, Support]:
        return {rule: batch.posterior.support(scoring.taxonomy, rule) for rule in rules}

    batches = list(scoring.map(supports_of, reads, n_jobs))
    supports = {}
    for rule in rules:
        nodes = np.concatenate([batch[rule].nodes for batch in batches])
        mass = np.concatenate([batch[rule].mass for batch in batches])
        supports[rule] = Support(nodes, mass)
    return supports


def _columns_of_nodes(trained: Taxonomy, whole: Taxonomy) -> np.ndarray:
    """Return the column that each of a classifier's nodes has among the ranks of the whole reference, and then -1."""
    nodes_in_whole = [whole.numbers[label] for label in trained.numbers]
    return np.append(whole.columns.of_nodes[nodes_in_whole], -1)


def score_calls(
    expected: np.ndarray,
    calls: dict[float, np.ndarray],
    abundances: Any,
    sample_ids: list[str],
    n_ranks: int,
    truth: np.ndarray | None = None,
) -> Study:
    """Score the observed labels at each confidence. The result has scores and errors only."""
    scores = []
    errors = []
    for confidence, observed in calls.items():
        table = metrics.sample_metrics(expected, observed, abundances, n_ranks, truth)
        table.insert(0, "confidence", confidence)
        table["sample"] = np.array(sample_ids, object)[table["sample"]]
        scores.append(table)
        wrong_calls = metrics.errors(expected, observed, abundances.sum(axis=0), n_ranks)
        errors.append(wrong_calls.assign(confidence=confidence))
    return Study(pd.concat(scores), pd.DataFrame(), pd.concat(errors), pd.DataFrame(), notes=[])


def collate(parts: Sequence[Study]) -> Study:
    """Join the results of several jobs, in order."""
    tables = {}
    for name in TABLES:
        frames = [getattr(part, name) for part in parts]
        with_rows = [frame for frame in frames if len(frame)]  # An empty one would change the columns' types.
        tables[name] = pd.concat(with_rows or frames[:1], ignore_index=True)
    return dataclasses.replace(parts[0], **tables)


def fit_candidate(plan: Plan, fold: Fold, candidate: Candidate, n_jobs: int | str) -> Classifier:
    """Fit a candidate to the fold's training sequences, or to the whole reference if it is in-sample."""
    classifier_class = CLASSIFIERS[candidate.method]
    settings = candidate.settings
    if "random_state" in parameters_of(classifier_class):
        settings = {"random_state": plan.settings.random_state} | settings
    classifier = classifier_class(class_weight=_weights(plan, fold, candidate), n_jobs=n_jobs, **settings)
    reference = plan.reference if candidate.in_sample else plan.reference.subset(fold.train, fold.screen)
    return classifier.fit_reference(reference)


def _weights(plan: Plan, fold: Fold, candidate: Candidate) -> dict[str, float] | None:
    if not candidate.weighted:
        return None
    if candidate.in_sample:
        every_taxon = np.ones(len(plan.reference.taxonomy), bool)
        every_sample = np.arange(len(plan.sample_ids))
        return plan.weights(every_taxon, every_sample)
    return fold.weights


def _notes(plan: Plan) -> list[str]:
    reference = plan.reference
    settings = plan.settings
    contents = f"{len(reference.ids):,} reference sequences of {len(reference.taxonomy):,} taxa"
    if settings.f_primer:
        contents += f", between the primers {settings.f_primer} and {settings.r_primer}"
    if settings.read_length:
        contents += f", cut to {settings.read_length} bases"

    if plan.sample_ids:
        tested = f"Test samples are simulated from {counted(len(plan.sample_ids), 'real sample')}."
    elif len(plan.ready_weights):
        tested = "Each fold is one sample, with the abundances of the class weights."
    else:
        tested = "Each fold is one sample, in which every test sequence counts equally."
    return [f"{settings.folds} folds of {contents}, with seed {settings.random_state}.", tested, *reference.repairs]
