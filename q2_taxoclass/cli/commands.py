"""The commands. Each reads its files, calls what the QIIME 2 action of the same name calls, and writes the result."""

import atexit
import gc
import inspect
import os
from typing import IO, Any

import click

import q2_taxoclass
from q2_taxoclass.abundance.settings import SAMPLE_READS_HELP, CountingSettings, WeightSettings
from q2_taxoclass.classifiers import CLASSIFIERS, Classifier
from q2_taxoclass.classifiers.base import CLASS_WEIGHT_HELP, SWAPPED_WEIGHT_HELP
from q2_taxoclass.cli.options import INPUT, OUTPUT, options_of, output_option
from q2_taxoclass.cli.running import as_message, running, running_with
from q2_taxoclass.core.checklist import CHECKLIST_HELP
from q2_taxoclass.curation.settings import CLEANED_HELP, COVERAGE_HELP
from q2_taxoclass.evaluation.settings import (
    ABUNDANCES_HELP,
    CONFIDENCES,
    STUDY_HELP,
    SUMMARY_HELP,
    StudySettings,
)
from q2_taxoclass.io.checklist import read_checklist
from q2_taxoclass.io.feature_tables import read_samples
from q2_taxoclass.io.model.file import write_model
from q2_taxoclass.io.model.opening import read_classifier
from q2_taxoclass.io.rank_table import split_by_rank
from q2_taxoclass.io.references import read_reference
from q2_taxoclass.io.result_table import write_frame, write_table
from q2_taxoclass.io.sequences import read_sequences, write_fasta
from q2_taxoclass.io.taxonomy import read_expected_taxonomy, read_taxonomy
from q2_taxoclass.io.weights import read_class_weights
from q2_taxoclass.pipeline.classification import classify_reads
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.reference.settings import ReferenceSettings
from q2_taxoclass.runtime.progress import reporting
from q2_taxoclass.search.extraction import ExtractSettings, extracted_reads

ONE_FILE = "Without TAXONOMY, the lineages are read from the headers of REFERENCE."
FORMAT_HELP = (
    "'qiime' gives the lineage in one column. 'ranks' gives a column for each rank, for phyloseq and spreadsheets."
)
SAMPLE_READS = click.option("--sample-reads", type=INPUT, help=SAMPLE_READS_HELP)
REPORT = click.option("--report", type=OUTPUT, metavar="PAGE", help="Write the report too, as one web page.")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(q2_taxoclass.__version__)
@click.option("-q", "--quiet", is_flag=True, help="Print repairs and errors, but no progress.")
def main(quiet: bool) -> None:
    """Name the organisms behind amplicon reads.

    Sequences may be FASTA or FASTQ, compressed or not. Taxonomy and weights may be tables, and weights BIOM.
    Any input may be a .qza.
    """
    gc.set_threshold(100_000)  # Loading numba and reading records make many objects and next to no cycles.
    atexit.register(gc.freeze)  # Going through them again at exit would be a fifth of a short run.


@main.group()
def fit() -> None:
    """Fit a classifier to reference sequences and their taxonomy."""


def _add_fit_command(classifier: type[Classifier]) -> None:
    @fit.command(classifier.method, help=inspect.getdoc(classifier), epilog=ONE_FILE)
    @click.argument("reference", type=INPUT)
    @click.argument("taxonomy", type=INPUT, required=False)
    @click.option("--class-weight", type=INPUT, help=CLASS_WEIGHT_HELP)
    @options_of(classifier)
    @output_option("MODEL", required=True)
    def command(reference: str, taxonomy: str | None, class_weight: str | None, output: str, **settings: Any) -> None:
        with running(output, reference, taxonomy, class_weight) as file:
            unfitted = classifier(class_weight=_weights(class_weight), **settings)
            write_model(unfitted.fit(*read_reference(reference, taxonomy)), file)


for _classifier in CLASSIFIERS.values():
    _add_fit_command(_classifier)


@main.command("check-reference", epilog=ONE_FILE)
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


@main.command("extract-reads")
@click.argument("reference", type=INPUT)
@options_of(ExtractSettings)
@output_option("FASTA")
def extract_reads(reference: str, output: str, **settings: Any) -> None:
    """Cut the sequences of REFERENCE to the amplicon of a pair of primers. Their headers are kept."""
    with running(output, reference) as file:
        sequences = read_sequences(reference).encoded_with_headers()
        write_fasta(extracted_reads(sequences, ExtractSettings(**settings)), file)


@main.command()
@click.argument("model", type=INPUT)
@click.argument("reads", type=INPUT)
@click.option("--class-weight", type=INPUT, help=SWAPPED_WEIGHT_HELP)
@click.option("--checklist", type=INPUT, help=CHECKLIST_HELP)
@options_of(ClassifySettings)
@click.option("--format", type=click.Choice(["qiime", "ranks"]), default="qiime", show_default=True, help=FORMAT_HELP)
@output_option("TABLE")
def classify(
    model: str, reads: str, class_weight: str | None, checklist: str | None, format: str, output: str, **settings: Any
) -> None:
    """Classify READS with MODEL, which is a model file or a TaxonomicClassifier .qza.

    READS may also be DADA2's sequence table, or a feature table whose IDs are sequences.
    """
    with running(output, model, reads, class_weight, checklist) as file:
        scoring = read_classifier(model).scoring(_weights(class_weight), checklist and read_checklist(checklist))
        parts = classify_reads(read_sequences(reads), scoring, ClassifySettings(**settings))
        write_table(split_by_rank(parts, scoring.explainer, settings["details"]) if format == "ranks" else parts, file)


@main.command("estimate-abundance")
@click.argument("model", type=INPUT)
@click.argument("samples", type=click.Path(exists=True, allow_dash=True), nargs=-1, metavar="SAMPLE...")
@click.option(
    "--sample-sheet", "--manifest", type=INPUT, help="A table of each sample's files, or each barcode's name."
)
@click.option("--class-weight", type=INPUT, help=SWAPPED_WEIGHT_HELP)
@click.option("--checklist", type=INPUT, help=CHECKLIST_HELP)
@options_of(CountingSettings)
@output_option("TABLE")
@REPORT
@click.option("--assignments", type=OUTPUT, metavar="TABLE", help="Write each read's likeliest row too.")
@click.option("--consensus", type=OUTPUT, metavar="FASTA", help="Write a consensus sequence for each row too.")
def estimate_abundance(
    model: str,
    samples: tuple[str, ...],
    sample_sheet: str | None,
    class_weight: str | None,
    checklist: str | None,
    output: str,
    **settings: Any,
) -> None:
    """Count the reads of each taxon in each SAMPLE of raw reads, long or short.

    A SAMPLE is a FASTQ, FASTA or unaligned BAM file, the two files of a pair, or '-'. A folder as MinKNOW, Dorado, lima
    or an Illumina run wrote it gives all its samples. So do a manifest, a demultiplexed .qza and a feature table.
    """
    with as_message():
        run = q2_taxoclass.read_sample_files(samples, sample_sheet)
    others = [settings.pop(name) for name in ("report", "assignments", "consensus")]
    inputs = model, sample_sheet, class_weight, checklist, *samples, *run.paths
    with running_with(output, others, *inputs) as (file, (page, assignments, consensus)):
        settings |= {"assignments": bool(assignments), "consensus": bool(consensus)}
        abundance = q2_taxoclass.estimate_abundance(
            run, read_classifier(model), _weights(class_weight), checklist and read_checklist(checklist), **settings
        )
        abundance.write_table(file)
        if page:
            page.write(abundance.report().encode())
        if assignments:
            write_frame(abundance.assignments, assignments)
        if consensus:
            abundance.write_consensus(consensus)


@main.command()
@click.argument("classifier", type=INPUT)
@output_option("MODEL", required=True)
def convert(classifier: str, output: str) -> None:
    """Save a TaxonomicClassifier .qza, ours or q2-feature-classifier's naive Bayes, as a small model file."""
    with running(output, classifier) as file:
        write_model(read_classifier(classifier), file)


@main.command()
@click.argument("model", type=INPUT)
@output_option("PAGE", required=True)
def summarize(model: str, output: str) -> None:
    """Write a web page on a classifier: its settings, repairs and weights, and the taxa that it cannot tell apart."""
    from q2_taxoclass.reports.classifier import classifier_page

    with running(output, model) as file:
        file.write(classifier_page(read_classifier(model)).encode())


@main.command("summarize-classification")
@click.argument("calls", type=INPUT)
@click.option("--samples", type=INPUT, help=SUMMARY_HELP["samples"])
@click.option("--classifier", type=INPUT, help=SUMMARY_HELP["classifier"])
@click.option("--other-classification", type=INPUT, help=SUMMARY_HELP["other_classification"])
@output_option("PAGE", required=True)
def summarize_classification(
    calls: str, samples: str | None, classifier: str | None, other_classification: str | None, output: str
) -> None:
    """Write a web page on a study's CALLS, ours or another tool's: how far they go, and which need a look."""
    with running(output, calls, samples, classifier, other_classification) as file:
        page = q2_taxoclass.summarize_classification(
            q2_taxoclass.read_classification(calls),
            read_samples(samples) if samples else None,
            read_classifier(classifier) if classifier else None,
            read_taxonomy(other_classification) if other_classification else None,
        )
        file.write(page.encode())


@main.command("generate-class-weights")
@click.argument("model", type=INPUT)
@click.argument("samples", type=INPUT)
@SAMPLE_READS
@options_of(WeightSettings)
@output_option("TABLE")
def generate_class_weights(model: str, samples: str, sample_reads: str | None, output: str, **settings: Any) -> None:
    """Estimate how common each taxon of MODEL is in your habitat, from the feature table SAMPLES."""
    with running(output, model, samples, sample_reads) as file:
        inputs = read_samples(samples), read_classifier(model), sample_reads and read_sequences(sample_reads)
        write_frame(q2_taxoclass.generate_class_weights(*inputs, **settings).reset_index(), file)


@main.command("cross-validate", epilog=ONE_FILE)
@click.argument("reference", type=INPUT)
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
            sample_reads and read_sequences(sample_reads),
            _weights(class_weight),
            q2_taxoclass.read_candidates(candidates) if candidates else None,
            **settings,
        )
        _write_study(study, file, page)


@main.command("evaluate-classification")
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
        calls = name_classifications(
            names if len(set(names)) == len(names) else observed, [*map(read_taxonomy, observed)]
        )
        table = read_samples(samples) if samples else None
        _write_study(q2_taxoclass.evaluate_classification(read_expected_taxonomy(expected), calls, table), file, page)


@main.command("compile")
def compile_kernels() -> None:
    """Compile now what each first run would, for this and older processors. Run it when you build a container image."""
    from q2_taxoclass import compiling

    with as_message(), reporting():
        compiling.compile_kernels()


def _weights(path: str | None) -> dict[str, float] | None:
    return read_class_weights(path) if path else None


def _write_study(study: Any, scores: IO[bytes], page: IO[bytes] | None) -> None:
    study.write_scores(scores)
    if page:
        page.write(study.report().encode())
