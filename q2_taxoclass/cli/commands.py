"""The commands. Each reads its files, calls what the QIIME 2 action of the same name calls, and writes the result."""

import inspect
from typing import Any

import click

import q2_taxoclass
from q2_taxoclass.classifiers import CLASSIFIERS, Classifier
from q2_taxoclass.classifiers.base import CLASS_WEIGHT_HELP, SWAPPED_WEIGHT_HELP
from q2_taxoclass.cli.options import INPUT, OUTPUT, options_of
from q2_taxoclass.cli.running import running
from q2_taxoclass.core.table import ClassifySettings, classify_reads
from q2_taxoclass.io.model_file import write_model
from q2_taxoclass.io.models import read_classifier
from q2_taxoclass.io.sequences import read_sequences
from q2_taxoclass.io.tables import write_table
from q2_taxoclass.io.taxonomy import read_taxonomy
from q2_taxoclass.io.weights import read_class_weights


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(q2_taxoclass.__version__)
@click.option("-q", "--quiet", is_flag=True, help="Print repairs and errors, but no progress.")
def main(quiet: bool) -> None:
    """Name the organisms behind amplicon reads.

    Sequences may be FASTA or FASTQ, compressed or not. Taxonomy and weights may be tables, and weights BIOM.
    Any input may be a .qza.
    """


@main.group()
def fit() -> None:
    """Fit a classifier to reference sequences and their taxonomy."""


def _add_fit_command(classifier: type[Classifier]) -> None:
    @fit.command(classifier.method, help=inspect.getdoc(classifier))
    @click.argument("reference", type=INPUT)
    @click.argument("taxonomy", type=INPUT)
    @click.option("--class-weight", type=INPUT, help=CLASS_WEIGHT_HELP)
    @options_of(classifier)
    @click.option("-o", "--output", type=OUTPUT, required=True, metavar="MODEL", help="The model file to write.")
    def command(reference: str, taxonomy: str, class_weight: str | None, output: str, **settings: Any) -> None:
        with running(output, reference, taxonomy, class_weight) as file:
            weights = read_class_weights(class_weight) if class_weight else None
            labels = read_taxonomy(taxonomy)
            write_model(classifier(class_weight=weights, **settings).fit(read_sequences(reference), labels), file)


for _classifier in CLASSIFIERS.values():
    _add_fit_command(_classifier)


@main.command()
@click.argument("model", type=INPUT)
@click.argument("reads", type=INPUT)
@click.option("--class-weight", type=INPUT, help=SWAPPED_WEIGHT_HELP)
@options_of(ClassifySettings)
@click.option("-o", "--output", type=OUTPUT, default="-", metavar="TABLE", help="[default: standard output]")
def classify(model: str, reads: str, class_weight: str | None, output: str, **settings: Any) -> None:
    """Classify READS with MODEL, which is a model file or a TaxonomicClassifier .qza."""
    with running(output, model, reads, class_weight) as file:
        scoring = read_classifier(model).scoring(read_class_weights(class_weight) if class_weight else None)
        write_table(classify_reads(read_sequences(reads), scoring, ClassifySettings(**settings)), file)


@main.command()
@click.argument("classifier", type=INPUT)
@click.option("-o", "--output", type=OUTPUT, required=True, metavar="MODEL", help="The model file to write.")
def convert(classifier: str, output: str) -> None:
    """Save a TaxonomicClassifier .qza, ours or q2-feature-classifier's naive Bayes, as a small model file."""
    with running(output, classifier) as file:
        write_model(read_classifier(classifier), file)
