"""The commands that name reads, and that learn weights from them."""

from typing import Any

import click

import q2_taxoclass
from q2_taxoclass.abundance.settings import WeightSettings
from q2_taxoclass.classifiers.base import SWAPPED_WEIGHT_HELP
from q2_taxoclass.cli.options import (
    FORMAT_HELP,
    INPUT,
    INPUT_OR_NAME,
    NAMED_MODEL,
    SAMPLE_READS,
    options_of,
    output_option,
    weights_in,
)
from q2_taxoclass.cli.running import running
from q2_taxoclass.core.checklist import CHECKLIST_HELP
from q2_taxoclass.io.checklist import read_checklist
from q2_taxoclass.io.named_models import open_classifier
from q2_taxoclass.io.rank_table import split_by_rank
from q2_taxoclass.io.result_table import write_frame, write_table
from q2_taxoclass.io.samples_or_reads import read_table_or_reads
from q2_taxoclass.io.sequences import read_sequences
from q2_taxoclass.pipeline.classification import classify_reads
from q2_taxoclass.pipeline.settings import ClassifySettings


@click.command(epilog=NAMED_MODEL)
@click.argument("model", type=INPUT_OR_NAME)
@click.argument("reads", type=INPUT)
@click.option("--class-weight", type=INPUT, help=SWAPPED_WEIGHT_HELP)
@click.option("--checklist", type=INPUT, help=CHECKLIST_HELP)
@options_of(ClassifySettings)
@click.option("--format", type=click.Choice(["qiime", "ranks"]), default="qiime", show_default=True, help=FORMAT_HELP)
@output_option("TABLE")
def classify(
    model: str, reads: str, class_weight: str | None, checklist: str | None, format: str, output: str, **settings: Any
) -> None:
    """Classify READS with MODEL.

    READS may also be DADA2's sequence table, or a feature table whose IDs are sequences.
    """
    with running(output, model, reads, class_weight, checklist) as file:
        listed = read_checklist(checklist) if checklist else None
        classifier = open_classifier(model, settings["n_jobs"])
        scoring = classifier.scoring(weights_in(class_weight), listed, settings["habitat"])
        parts = classify_reads(read_sequences(reads), scoring, ClassifySettings(**settings))
        write_table(split_by_rank(parts, scoring.text, settings["details"]) if format == "ranks" else parts, file)


@click.command("generate-class-weights", epilog=NAMED_MODEL)
@click.argument("model", type=INPUT_OR_NAME)
@click.argument("samples", type=click.Path(exists=True, allow_dash=True), nargs=-1, required=True)
@SAMPLE_READS
@options_of(WeightSettings)
@output_option("TABLE")
def generate_class_weights(
    model: str, samples: tuple[str, ...], sample_reads: str | None, output: str, **settings: Any
) -> None:
    """Estimate how common each taxon of MODEL is in your habitat.

    SAMPLES is a feature table, or files and folders of raw reads as estimate-abundance takes them.
    """
    with running(output, model, *samples, sample_reads) as file:
        weights = q2_taxoclass.generate_class_weights(
            read_table_or_reads(samples),
            open_classifier(model, settings["n_jobs"]),
            read_sequences(sample_reads) if sample_reads else None,
            **settings,
        )
        write_frame(weights.reset_index(), file)
