"""The actions that evaluate. They import the evaluation when called, so that other `qiime` commands do not pay."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import biom
import qiime2
from q2_types.feature_data import TSVTaxonomyFormat
from q2_types.feature_table import BIOMV210Format

import q2_taxoclass
from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.evaluation.settings import CONFIDENCES, StudySettings
from q2_taxoclass.io.feature_tables import read_samples
from q2_taxoclass.io.references import read_reference
from q2_taxoclass.io.sequences import SequenceFile
from q2_taxoclass.io.taxonomy import read_expected_taxonomy, read_taxonomy
from q2_taxoclass.plugin.actions import weights_of, write_page
from q2_taxoclass.plugin.formats import TableOrReads, TaxoclassScoresFormat, TaxoclassStepFormat
from q2_taxoclass.plugin.jobs import own_action
from q2_taxoclass.plugin.messages import reporting

if TYPE_CHECKING:
    from q2_taxoclass.evaluation.study import Study

OptionalSequences: Any = SequenceFile  # A view type must be a class, so it cannot be written `SequenceFile | None`.


def generate_class_weights(
    samples: TableOrReads, classifier: Classifier, sample_reads: OptionalSequences = None, **settings: Any
) -> biom.Table:
    from q2_taxoclass.io.runs.samples import read_demultiplexed

    table_or_reads = read_demultiplexed(samples.path) if samples.path.is_dir() else read_samples(samples.path)
    with reporting():
        weights = q2_taxoclass.generate_class_weights(table_or_reads, classifier, sample_reads, **settings)
    return biom.Table(weights.to_numpy()[:, None], weights.index, [weights.name])


def evaluate_classification(
    output_dir: str,
    expected_taxonomy: TSVTaxonomyFormat,
    observed_taxonomy: TSVTaxonomyFormat,
    samples: biom.Table = None,
    other_taxonomies: TSVTaxonomyFormat = None,
    names: list = None,  # type: ignore[assignment]  # noqa: RUF013
) -> None:
    from q2_taxoclass.evaluation.comparison import OBSERVED, name_classifications

    calls = [read_taxonomy(str(one)) for one in [observed_taxonomy, *(other_taxonomies or [])]]
    observed = name_classifications(names or [OBSERVED, *(f"other {i}" for i in range(1, len(calls)))], calls)
    expected = read_expected_taxonomy(str(expected_taxonomy))
    write_page(output_dir, q2_taxoclass.evaluate_classification(expected, observed, samples).report())


def cross_validate(  # type: ignore[no-untyped-def]
    ctx,
    reference_reads,
    reference_taxonomy,
    samples=None,
    sample_reads=None,
    class_weight=None,
    candidates=None,
    confidences=list(CONFIDENCES),  # noqa: B006
    **settings,
):
    from q2_taxoclass.evaluation.candidates import parse_candidates, sharing_a_fit
    from q2_taxoclass.evaluation.study import check_confidences

    confidences = check_confidences(confidences)
    parsed = parse_candidates(_frame_of(candidates), samples is not None or class_weight is not None)
    inputs = reference_reads, reference_taxonomy, samples, sample_reads, class_weight, candidates
    (plan,) = own_action(ctx, "_plan_study")(*inputs, **settings)
    if isinstance(plan, qiime2.sdk.proxy.Proxy):
        plan = plan.result()  # QIIME 2 looks a job up in its cache only if the job's inputs are finished.
    run = own_action(ctx, "_run_study_job")
    jobs = [(fold, group[0].name) for fold in range(settings["folds"]) for group in sharing_a_fit(parsed)]
    results = [run(plan, *job, settings["n_jobs"], confidences)[0] for job in jobs]
    (scores,) = own_action(ctx, "_collate_scores")(results)
    (report,) = own_action(ctx, "_report_study")(results)
    return scores, report


def _plan_study(
    reference_reads: SequenceFile,
    reference_taxonomy: TSVTaxonomyFormat,
    samples: biom.Table = None,
    sample_reads: OptionalSequences = None,
    class_weight: BIOMV210Format = None,
    candidates: qiime2.Metadata = None,
    **settings: Any,
) -> TaxoclassStepFormat:
    """Draw the folds"""
    from q2_taxoclass.evaluation.plan import plan_study

    reference = read_reference(reference_reads.path, str(reference_taxonomy))
    habitat = samples, sample_reads, weights_of(class_weight)
    plan = TaxoclassStepFormat()
    with reporting(), open(str(plan), "wb") as file:
        plan_study(*reference, *habitat, _frame_of(candidates), StudySettings(**settings).checked()).write(file)
    return plan


def _run_study_job(
    plan: TaxoclassStepFormat, fold: int, candidate: str, n_jobs: int, confidences: list
) -> TaxoclassStepFormat:
    """Score the candidates that share a fit in one fold"""
    from q2_taxoclass.evaluation.candidates import sharing_a_fit
    from q2_taxoclass.evaluation.plan import Plan
    from q2_taxoclass.evaluation.study import run_job

    with open(str(plan), "rb") as source:
        planned = Plan.read(source)
    (chosen,) = (group for group in sharing_a_fit(planned.candidates) if group[0].name == candidate)
    result = TaxoclassStepFormat()
    with reporting(), open(str(result), "w") as file:
        run_job(planned, fold, chosen, confidences, n_jobs).write(file)
    return result


def _collate_scores(results: TaxoclassStepFormat) -> TaxoclassScoresFormat:
    """Join the jobs' scores"""
    scores = TaxoclassScoresFormat()
    with open(str(scores), "wb") as file:
        _study_of(results).write_scores(file)
    return scores


def _report_study(output_dir: str, results: TaxoclassStepFormat) -> None:
    """Write the report"""
    from q2_taxoclass.reports.study import study_page

    write_page(output_dir, study_page(_study_of(results)))


def _study_of(results: Iterable[TaxoclassStepFormat]) -> "Study":
    from q2_taxoclass.evaluation.study import Study, collate

    return collate([result.read_with(Study.read) for result in results])


def _frame_of(candidates: qiime2.Metadata | None) -> Any:
    return None if candidates is None else candidates.to_dataframe()
