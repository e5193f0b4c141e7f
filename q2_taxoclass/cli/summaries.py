"""The commands that write a page on a classifier or on its calls."""

from pathlib import Path

import click

import q2_taxoclass
from q2_taxoclass.cli.options import INPUT, INPUT_OR_NAME, NAMED_MODEL, output_option
from q2_taxoclass.cli.running import running
from q2_taxoclass.evaluation.settings import SUMMARY_HELP
from q2_taxoclass.io.feature_tables import read_samples
from q2_taxoclass.io.named_models import open_classifier


@click.command(epilog=NAMED_MODEL)
@click.argument("model", type=INPUT_OR_NAME)
@output_option("PAGE", required=True)
def summarize(model: str, output: str) -> None:
    """Write a web page on a classifier: its settings, repairs and weights, and the taxa that it cannot tell apart."""
    from q2_taxoclass.reports.classifier import classifier_page

    with running(output, model) as file:
        file.write(classifier_page(open_classifier(model, "auto"), "auto").encode())


@click.command("summarize-classification")
@click.argument("calls", type=INPUT)
@click.option("--samples", type=INPUT, help=SUMMARY_HELP["samples"])
@click.option("--classifier", type=INPUT_OR_NAME, help=SUMMARY_HELP["classifier"])
@click.option("--other-classification", type=INPUT, help=SUMMARY_HELP["other_classification"])
@output_option("PAGE", required=True)
def summarize_classification(
    calls: str, samples: str | None, classifier: str | None, other_classification: str | None, output: str
) -> None:
    """Write a web page on a study's CALLS, ours or another tool's: how far they go, and which need a look."""
    from q2_taxoclass.evaluation.calls import StudyCalls
    from q2_taxoclass.reports.classification import classification_page

    with running(output, calls, samples, classifier, other_classification) as file:
        page = classification_page(
            StudyCalls.of(q2_taxoclass.read_classification(calls), read_samples(samples) if samples else None),
            open_classifier(classifier, "auto") if classifier else None,
            q2_taxoclass.read_classification(other_classification) if other_classification else None,
            source=Path(calls).name if Path(calls).suffix else "",  # A pipe's name says nothing.
        )
        file.write(page.encode())
