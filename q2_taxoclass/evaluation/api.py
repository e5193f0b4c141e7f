"""The evaluation in the Python API."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from q2_taxoclass.evaluation.plan import plan_study
from q2_taxoclass.evaluation.settings import CONFIDENCES, StudySettings
from q2_taxoclass.evaluation.study import Study, check_confidences, collate, run_job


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
    checked, study = check_confidences(confidences), StudySettings(**settings)
    plan = plan_study(reference_reads, reference_taxonomy, samples, sample_reads, class_weight, candidates, study)
    jobs = ((fold, candidate) for fold in range(study.folds) for candidate in plan.candidates)
    return collate([run_job(plan, fold, candidate, checked, study.n_jobs) for fold, candidate in jobs])
