"""The commands that check or cut a reference."""

from typing import Any

import click

import q2_taxoclass
from q2_taxoclass.cli.options import INPUT, ONE_FILE, OUTPUT, REPORT, options_of, output_option
from q2_taxoclass.cli.running import running, running_with
from q2_taxoclass.curation.settings import CLEANED_HELP, COVERAGE_HELP
from q2_taxoclass.io.checklist import read_checklist
from q2_taxoclass.io.references import read_reference
from q2_taxoclass.io.sequences import read_sequences, write_fasta
from q2_taxoclass.reference.settings import ReferenceSettings
from q2_taxoclass.search.extraction import ExtractSettings, extracted_reads


@click.command("check-reference", epilog=ONE_FILE)
@click.argument("reference", type=INPUT)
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
@click.argument("reference", type=INPUT)
@options_of(ExtractSettings)
@output_option("FASTA")
def extract_reads(reference: str, output: str, **settings: Any) -> None:
    """Cut the sequences of REFERENCE to the amplicon of a pair of primers. Their headers are kept."""
    with running(output, reference) as file:
        sequences = read_sequences(reference).encoded_with_headers()
        write_fasta(extracted_reads(sequences, ExtractSettings(**settings)), file)
