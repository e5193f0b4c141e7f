"""The commands that get, check or cut a reference."""

import os
from typing import Any

import click

import q2_taxoclass
from q2_taxoclass.cli.options import INPUT, INPUT_OR_NAME, ONE_FILE, OUTPUT, REPORT, options_of, output_option
from q2_taxoclass.cli.running import running, running_with
from q2_taxoclass.curation.settings import CLEANED_HELP, COVERAGE_HELP
from q2_taxoclass.data.catalogue import ENTRIES
from q2_taxoclass.io.checklist import read_checklist
from q2_taxoclass.io.references import encoded_with_headers, get_reference, read_reference
from q2_taxoclass.io.sequences import write_fasta
from q2_taxoclass.reference.settings import ReferenceSettings
from q2_taxoclass.search.extraction import ExtractSettings, extracted_reads


@click.command("get-reference")
@click.argument("name", required=False)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False),
    default=".",
    show_default="the current folder",
    metavar="FOLDER",
    help="Where to write NAME-sequences.fasta and NAME-taxonomy.tsv.",
)
def get_named_reference(name: str | None, output: str) -> None:
    """Write the reference NAME as a FASTA file and a taxonomy table. Without NAME, list the references.

    refseq-16s is in the package. The others are downloaded once, and kept in your cache folder. The other commands take
    a reference's name too, so you need this one only if you want the files, or to download ahead of time.
    """
    with running("-") as file:
        lines = _catalogue_lines() if name is None else get_reference(name, output)
        file.writelines(os.fsencode(f"{line}\n") for line in lines)


def _catalogue_lines() -> list[str]:
    rows = [["Name", "Marker", "Download", "Licence", "What it is"]]
    for entry in ENTRIES:
        size = f"about {entry.megabytes} MB" if entry.sequences else "none"
        rows.append([entry.name, entry.marker, size, entry.licence, f"{entry.title} ({entry.citation.short})"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]


@click.command("check-reference", epilog=ONE_FILE)
@click.argument("reference", type=INPUT_OR_NAME)
@click.argument("taxonomy", type=INPUT, required=False)
@click.option("--checklist", type=INPUT, help=COVERAGE_HELP)
@options_of(ReferenceSettings)
@output_option("PROBLEMS")
@click.option("--cleaned-taxonomy", type=OUTPUT, metavar="TABLE", help=CLEANED_HELP)
@REPORT
def check_reference(
    reference: str,
    taxonomy: str | None,
    checklist: str | None,
    output: str,
    cleaned_taxonomy: str | None,
    report: str | None,
    **settings: Any,
) -> None:
    """List the records of REFERENCE that are mislabelled, chimeric or off target."""
    with running_with(output, [cleaned_taxonomy, report], reference, taxonomy, checklist) as (file, (cleaned, page)):
        names = checklist and read_checklist(checklist)
        check = q2_taxoclass.check_reference(*read_reference(reference, taxonomy), names, **settings)
        check.write_problems(file)
        if cleaned:
            check.write_cleaned_taxonomy(cleaned)
        if page:
            page.write(check.report().encode())


@click.command("extract-reads")
@click.argument("reference", type=INPUT_OR_NAME)
@options_of(ExtractSettings)
@output_option("FASTA")
def extract_reads(reference: str, output: str, **settings: Any) -> None:
    """Cut the sequences of REFERENCE to the amplicon of a pair of primers. Their headers are kept."""
    with running(output, reference) as file:
        sequences = encoded_with_headers(reference)
        write_fasta(extracted_reads(sequences, ExtractSettings(**settings)), file)
