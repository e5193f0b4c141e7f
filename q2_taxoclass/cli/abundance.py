"""The command that counts raw reads."""

from typing import Any

import click

import q2_taxoclass
from q2_taxoclass.abundance.settings import CONTROLS_HELP, CountingSettings
from q2_taxoclass.classifiers.base import SWAPPED_WEIGHT_HELP
from q2_taxoclass.cli.options import (
    FORMAT_HELP,
    INPUT,
    INPUT_OR_NAME,
    NAMED_MODEL,
    OUTPUT,
    REPORT,
    options_of,
    output_option,
    weights_in,
)
from q2_taxoclass.cli.running import as_message, running_with
from q2_taxoclass.core.checklist import CHECKLIST_HELP
from q2_taxoclass.io.checklist import read_checklist
from q2_taxoclass.io.named_models import open_classifier
from q2_taxoclass.io.result_table import write_frame


@click.command("estimate-abundance", epilog=NAMED_MODEL)
@click.argument("model", type=INPUT_OR_NAME)
@click.argument("samples", type=click.Path(exists=True, allow_dash=True), nargs=-1, metavar="SAMPLE...")
@click.option(
    "--sample-sheet", "--manifest", type=INPUT, help="A table of each sample's files, or each barcode's name."
)
@click.option("--class-weight", type=INPUT, help=SWAPPED_WEIGHT_HELP)
@click.option("--checklist", type=INPUT, help=CHECKLIST_HELP)
@click.option("--negative-control", "negative_controls", multiple=True, metavar="NAME", help=CONTROLS_HELP)
@options_of(CountingSettings)
@click.option("--format", type=click.Choice(["qiime", "ranks"]), default="qiime", show_default=True, help=FORMAT_HELP)
@output_option("TABLE")
@REPORT
@click.option("--taxonomy", type=OUTPUT, metavar="TABLE", help="Write each row's identity, reason and candidates too.")
@click.option("--assignments", type=OUTPUT, metavar="TABLE", help="Write each read's row too.")
@click.option("--consensus", type=OUTPUT, metavar="FASTA", help="Write a consensus sequence for each row too.")
def estimate_abundance(
    model: str,
    samples: tuple[str, ...],
    sample_sheet: str | None,
    class_weight: str | None,
    checklist: str | None,
    format: str,
    output: str,
    **settings: Any,
) -> None:
    """Count the reads of each taxon in each SAMPLE of raw reads, long or short.

    A SAMPLE is a FASTQ, FASTA or unaligned BAM file, the two files of a pair, or '-'. A folder as MinKNOW, Dorado, lima
    or an Illumina run wrote it gives all its samples. So do a manifest, a demultiplexed .qza and a feature table.
    """
    with as_message():
        run = q2_taxoclass.read_sample_files(samples, sample_sheet)
    others = [settings.pop(name) for name in ("report", "taxonomy", "assignments", "consensus")]
    inputs = model, sample_sheet, class_weight, checklist, *samples, *run.paths
    with running_with(output, others, *inputs) as (file, (page, taxonomy, assignments, consensus)):
        abundance = q2_taxoclass.estimate_abundance(
            run,
            open_classifier(model, settings["n_jobs"]),
            weights_in(class_weight),
            checklist and read_checklist(checklist),
            assignments=bool(assignments),
            consensus=bool(consensus),
            **settings,
        )
        abundance.write_table(file, by_rank=format == "ranks")
        if page:
            page.write(abundance.report().encode())
        if taxonomy:
            write_frame(abundance.taxonomy().reset_index(), taxonomy)
        if assignments:
            write_frame(abundance.assignments, assignments)
        if consensus:
            abundance.write_consensus(consensus)
