"""The evaluation in the Python API."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.core.taxonomy import split_ranks
from q2_taxoclass.core.weights import as_spelled
from q2_taxoclass.evaluation.plan import plan_study
from q2_taxoclass.evaluation.samples import Samples, habitat_weights
from q2_taxoclass.evaluation.settings import CONFIDENCES, StudySettings, WeightSettings
from q2_taxoclass.evaluation.study import Study, check_confidences, collate, run_job, score_calls

LEFT_OUT = "other"


def generate_class_weights(
    samples: Any, classifier: Classifier, sample_reads: Any = None, **settings: Any
) -> pd.Series:
    """Return a weight for each taxon of a classifier, from the reads of your own samples.

    Parameters
    ----------
    samples : biom.Table, or pandas.DataFrame with a row for each sample
    classifier : a fitted classifier, which gives each feature its most probable taxon
    sample_reads : mapping of feature IDs to sequences, optional
        Not needed if the feature IDs are the sequences.
    **settings
        `unobserved_weight`, `normalise` and `n_jobs`.
    """
    weights = habitat_weights(Samples.of(samples), classifier.scoring(), sample_reads, WeightSettings(**settings))
    return weights.rename(lambda taxon: as_spelled(taxon, classifier.model.summary.get("spelling")))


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
        `folds`, `read_length`, `ignore_unlabelled`, `random_state`, `unobserved_weight`, `normalise` and `n_jobs`.
    """
    checked, study = check_confidences(confidences), StudySettings(**settings)
    plan = plan_study(reference_reads, reference_taxonomy, samples, sample_reads, class_weight, candidates, study)
    jobs = ((fold, candidate) for fold in range(study.folds) for candidate in plan.candidates)
    return collate([run_job(plan, fold, candidate, checked, study.n_jobs) for fold, candidate in jobs])


def evaluate_classification(expected: Any, observed: Any, samples: Any = None) -> Study:
    """Score observed lineages against expected ones, as for a mock community.

    Both map feature IDs to labels. Features expected to be 'other' are left out. Without `samples`, the features
    form one sample in which each counts equally.
    """
    expected, observed = dict(expected.items()), dict(observed.items())
    table = Samples.of(pd.DataFrame(1, ["all features"], list(expected)) if samples is None else samples)
    for name, labels in ("expected", expected), ("observed", observed):
        missing = [one for one in table.features if one not in labels and expected.get(one) != LEFT_OUT]
        if missing:
            raise ValueError(
                f"{len(missing):,} of {len(table.features):,} features have no {name} taxonomy (first: "
                f"{missing[0]!r}). Check that the inputs are of the same reads; expect {LEFT_OUT!r} to leave one out."
            )
    kept = np.flatnonzero([expected[feature] != LEFT_OUT for feature in table.features])
    counts = sparse.csr_array(table.counts[:, kept])
    rows = np.flatnonzero(counts.sum(axis=1))
    if not len(rows):
        raise ValueError(f"Every feature is expected to be {LEFT_OUT!r}, so there is nothing to score.")
    wanted, called = (np.array([labels[table.features[i]] for i in kept], object) for labels in (expected, observed))
    n_ranks = max(1, *(len(split_ranks(label)) for label in wanted))
    study = score_calls(wanted, {np.nan: called}, counts[rows], [table.ids[row] for row in rows], n_ranks)
    notes = [
        f"Scored {len(kept):,} features in {len(rows):,} samples.",
        f"Left out {len(table.features) - len(kept):,} features that are expected to be {LEFT_OUT!r}, with "
        f"{1 - counts.sum() / table.counts.sum():.1%} of the reads.",
    ]
    return study.named("observed", 1, notes)
