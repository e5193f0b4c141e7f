"""The commands that score classifiers against known lineages."""

import os
from typing import IO, Any

import click

import q2_taxoclass
from q2_taxoclass.cli.options import (
    INPUT,
    INPUT_OR_NAME,
    ONE_FILE,
    REPORT,
    SAMPLE_READS,
    options_of,
    output_option,
    weights_in,
)
from q2_taxoclass.cli.running import running_with
from q2_taxoclass.evaluation.settings import (
    ABUNDANCES_HELP,
    CONFIDENCES,
    STUDY_HELP,
    StudySettings,
)
from q2_taxoclass.io.feature_tables import read_samples
from q2_taxoclass.io.references import read_reference
from q2_taxoclass.io.sequences import read_sequences
from q2_taxoclass.io.taxonomy import read_expected_taxonomy, read_taxonomy


@click.command("cross-validate", epilog=ONE_FILE)
@click.argument("reference", type=INPUT_OR_NAME)
@click.argument("taxonomy", type=INPUT, required=False)
@click.option("--samples", type=INPUT, help=STUDY_HELP["samples"])
@SAMPLE_READS
@click.option("--class-weight", type=INPUT, help=STUDY_HELP["class_weight"])
@click.option("--candidates", type=INPUT, help=STUDY_HELP["candidates"])
@click.option(
    "--confidences",
    type=float,
    multiple=True,
    default=CONFIDENCES,
    show_default=True,
    help=f"{STUDY_HELP['confidences']} Repeat the option for each.",
)
@options_of(StudySettings)
@output_option("SCORES")
@REPORT
def cross_validate(
    reference: str,
    taxonomy: str | None,
    samples: str | None,
    sample_reads: str | None,
    class_weight: str | None,
    candidates: str | None,
    output: str,
    report: str | None,
    **settings: Any,
) -> None:
    """Find the classifier and the confidence that suit your reference and habitat."""
    inputs = reference, taxonomy, samples, sample_reads, class_weight, candidates
    with running_with(output, [report], *inputs) as (file, (page,)):
        study = q2_taxoclass.cross_validate(
            *read_reference(reference, taxonomy),
            read_samples(samples) if samples else None,
            read_sequences(sample_reads) if sample_reads else None,
            weights_in(class_weight),
            q2_taxoclass.read_candidates(candidates) if candidates else None,
            **settings,
        )
        _write_study(study, file, page)


@click.command("evaluate-classification")
@click.argument("expected", type=INPUT)
@click.argument("observed", type=INPUT, nargs=-1, required=True)
@click.option("--samples", type=INPUT, help=ABUNDANCES_HELP)
@output_option("SCORES")
@REPORT
def evaluate_classification(
    expected: str, observed: tuple[str, ...], samples: str | None, output: str, report: str | None
) -> None:
    """Score one or more tables of calls, OBSERVED, against the true lineages, as for a mock community.

    A feature may have several rows in EXPECTED: any of those lineages, or their common ancestor, is right. Features
    that are expected to be 'other' are left out. Each classification is named after its file.
    """
    from q2_taxoclass.evaluation.comparison import name_classifications

    inputs = expected, *observed, samples
    with running_with(output, [report], *inputs) as (file, (page,)):
        names = [os.path.basename(path) for path in observed]
        if len(set(names)) < len(names):
            names = list(observed)
        calls = name_classifications(names, [read_taxonomy(path) for path in observed])
        table = read_samples(samples) if samples else None
        study = q2_taxoclass.evaluate_classification(read_expected_taxonomy(expected), calls, table)
        _write_study(study, file, page)


def _write_study(study: Any, scores: IO[bytes], page: IO[bytes] | None) -> None:
    study.write_scores(scores)
    if page:
        page.write(study.report().encode())
