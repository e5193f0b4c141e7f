"""check-reference. Only a visualizer can give a report, so the pipeline hands it the finished page."""

import shutil
from pathlib import Path
from typing import Any

import qiime2
from q2_types.feature_data import TSVTaxonomyFormat

import q2_taxoclass
from q2_taxoclass.io.references import read_reference
from q2_taxoclass.io.sequences import SequenceFile
from q2_taxoclass.plugin.actions import names_of
from q2_taxoclass.plugin.formats import TaxoclassProblemsFormat, TaxoclassStepFormat
from q2_taxoclass.plugin.jobs import own_action
from q2_taxoclass.plugin.messages import reporting


def check_reference(ctx, reference_reads, reference_taxonomy, checklist=None, **settings):  # type: ignore[no-untyped-def]
    check = own_action(ctx, "_check_records")
    problems, cleaned_taxonomy, page = check(reference_reads, reference_taxonomy, checklist, **settings)
    (report,) = own_action(ctx, "_show_page")(page)
    return problems, cleaned_taxonomy, report


def _check_records(
    reference_reads: SequenceFile,
    reference_taxonomy: TSVTaxonomyFormat,
    checklist: qiime2.Metadata = None,
    **settings: Any,
) -> (TaxoclassProblemsFormat, TSVTaxonomyFormat, TaxoclassStepFormat):  # type: ignore[syntax]
    """Check the records of a reference"""
    with reporting():
        reference = read_reference(reference_reads.path, str(reference_taxonomy))
        check = q2_taxoclass.check_reference(*reference, names_of(checklist), **settings)
    problems = TaxoclassProblemsFormat()
    cleaned = TSVTaxonomyFormat()
    page = TaxoclassStepFormat()
    with open(str(problems), "wb") as file:
        check.write_problems(file)
    with open(str(cleaned), "wb") as file:
        check.write_cleaned_taxonomy(file, quoted=True)
    Path(str(page)).write_text(check.report(), encoding="utf-8")
    return problems, cleaned, page


def _show_page(output_dir: str, page: TaxoclassStepFormat) -> None:
    """Write the report"""
    shutil.copy(str(page), Path(output_dir, "index.html"))
