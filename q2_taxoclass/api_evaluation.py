"""Evaluation in the Python API, where a result can write its own report."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from q2_taxoclass.evaluation import comparison, study
from q2_taxoclass.evaluation.plan import plan_study
from q2_taxoclass.evaluation.settings import CONFIDENCES, StudySettings
from q2_taxoclass.evaluation.study import check_confidences, collate, run_job


class Study(study.Study):
    """The `scores`, `summary` and `significance` of a cross-validation, and its report."""

    def report(self) -> str:
        """Return the report as one self-contained HTML page."""
        from q2_taxoclass.reports.study import study_page

        return study_page(self)


class Comparison(comparison.Comparison):
    """The `scores`, `summary` and `composition` of one or more classifications, and their report."""

    def report(self) -> str:
        """Return the report as one self-contained HTML page."""
        from q2_taxoclass.reports.comparison import comparison_page

        return comparison_page(self)


def cross_validate(
    reference_reads: Any,
    reference_taxonomy: Any,
    samples: Any = None,
    sample_reads: Any = None,
    class_weight: Any = None,
    candidates: pd.DataFrame | None = None,
    confidences: Iterable[float] = CONFIDENCES,
    **settings: Any,
) -> Study:
    """Compare classifiers on held-out reference sequences, mixed into samples like yours.

    Parameters
    ----------
    reference_reads, reference_taxonomy : as for `fit`
    samples : biom.Table, or pandas.DataFrame with a row for each sample, optional
        Feature IDs are keys of `sample_reads`, reference IDs, or the sequences themselves.
    class_weight : mapping of labels to numbers, optional
        Weights for the weighted candidates. Without `samples` they are also the abundances of the test sample.
    candidates : pandas.DataFrame, optional
        One row per classifier, indexed by name, with `method`, `weighted`, and a column for any parameter.
    confidences : the thresholds at which every fitted candidate is scored
    **settings
        `folds`, `f_primer`, `r_primer`, `read_length`, `ignore_unlabelled`, `random_state`,
        `unobserved_weight`, `normalise` and `n_jobs`.
    """
    levels, checked = check_confidences(confidences), StudySettings(**settings)
    plan = plan_study(reference_reads, reference_taxonomy, samples, sample_reads, class_weight, candidates, checked)
    jobs = ((fold, candidate) for fold in range(checked.folds) for candidate in plan.candidates)
    return Study(**vars(collate([run_job(plan, fold, candidate, levels, checked.n_jobs) for fold, candidate in jobs])))


def evaluate_classification(expected: Any, observed: Any, samples: Any = None) -> Comparison:
    """Score observed lineages against expected ones, as for a mock community.

    Parameters
    ----------
    expected : mapping of feature IDs to a label, or to a list of labels
        With several, any of them or their common ancestor is right. Features expected to be 'other' are left out.
    observed : mapping of feature IDs to labels, or a dict of several such mappings by name
    samples : biom.Table, or pandas.DataFrame with a row for each sample, optional
        Without it, the features form one sample in which each counts equally.
    """
    return Comparison(**vars(comparison.evaluate_classification(expected, observed, samples)))
