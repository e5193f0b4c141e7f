"""The commands that make a model file."""

import inspect
from typing import Any

import click

from q2_taxoclass.classifiers import CLASSIFIERS, Classifier
from q2_taxoclass.classifiers.base import CLASS_WEIGHT_HELP
from q2_taxoclass.cli.options import INPUT, INPUT_OR_NAME, ONE_FILE, options_of, output_option, weights_in
from q2_taxoclass.cli.running import running
from q2_taxoclass.io.model.file import write_model
from q2_taxoclass.io.named_models import open_classifier
from q2_taxoclass.io.references import read_reference


@click.group()
def fit() -> None:
    """Fit a classifier to reference sequences and their taxonomy."""


def _add_fit_command(classifier: type[Classifier]) -> None:
    @fit.command(classifier.method, help=inspect.getdoc(classifier), epilog=ONE_FILE)
    @click.argument("reference", type=INPUT_OR_NAME)
    @click.argument("taxonomy", type=INPUT, required=False)
    @click.option("--class-weight", type=INPUT, help=CLASS_WEIGHT_HELP)
    @options_of(classifier)
    @output_option("MODEL", required=True)
    def command(reference: str, taxonomy: str | None, class_weight: str | None, output: str, **settings: Any) -> None:
        with running(output, reference, taxonomy, class_weight) as file:
            unfitted = classifier(class_weight=weights_in(class_weight), **settings)
            write_model(unfitted.fit(*read_reference(reference, taxonomy)), file)


for _classifier in CLASSIFIERS.values():
    _add_fit_command(_classifier)


@click.command()
@click.argument("classifier", type=INPUT_OR_NAME)
@output_option("MODEL", required=True)
def convert(classifier: str, output: str) -> None:
    """Save a TaxonomicClassifier .qza, ours or q2-feature-classifier's naive Bayes, as a small model file.

    CLASSIFIER may also be the name of a reference, such as refseq-16s, whose cached classifier is then saved.
    """
    with running(output, classifier) as file:
        write_model(open_classifier(classifier, n_jobs="auto"), file)
