"""The `taxoclass` command, for use without QIIME 2."""

import contextlib
import inspect
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from typing import IO, Any

import click

import q2_taxoclass
from q2_taxoclass.classifiers import CLASSIFIERS, Classifier
from q2_taxoclass.classifiers.base import CLASS_WEIGHT_HELP, SWAPPED_WEIGHT_HELP
from q2_taxoclass.core.parameters import Parameter, parameters_of
from q2_taxoclass.core.progress import reporting
from q2_taxoclass.core.table import ClassifySettings, classify_reads
from q2_taxoclass.io.files import atomic_output
from q2_taxoclass.io.model_file import write_model
from q2_taxoclass.io.models import read_classifier
from q2_taxoclass.io.sequences import read_sequences
from q2_taxoclass.io.tables import write_table
from q2_taxoclass.io.taxonomy import read_taxonomy
from q2_taxoclass.io.weights import read_class_weights

INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True)
OUTPUT = click.Path(dir_okay=False, writable=True, allow_dash=True)


class _Value(click.ParamType):
    def __init__(self, declared: Parameter) -> None:
        self.declared = declared
        number = {int: ["INTEGER"], float: ["NUMBER"]}.get(declared.kind, [])
        self.name = "|".join([*number, *declared.words])

    def get_metavar(self, *arguments: Any, **keywords: Any) -> str:
        return self.name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self.declared.parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def options_of(settings: type) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command one option for each parameter of a dataclass."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for name, declared in reversed(parameters_of(settings).items()):
            flag = name.replace("_", "-")
            shared: dict[str, Any] = {
                "default": "auto" if name == "n_jobs" else declared.default,
                "help": declared.help,
            }
            if declared.kind is bool:
                command = click.option(f"--{flag}/--no-{flag}", show_default=True, **shared)(command)
            else:
                command = click.option(f"--{flag}", type=_Value(declared), show_default=True, **shared)(command)
        return command

    return decorate


@contextlib.contextmanager
def _running(output: str, *inputs: str | None) -> Iterator[IO[bytes]]:
    """Open the output before the work starts, and turn what can go wrong into one message."""
    if output.endswith((".qza", ".gz")):
        raise click.UsageError(
            f"The output is a plain file, so {output} would be misnamed. Choose another ending; "
            "`qiime tools import` makes a .qza from the result."
        )
    if any(
        path and os.path.isfile(path) and os.path.isfile(output) and os.path.samefile(path, output) for path in inputs
    ):
        raise click.UsageError(f"The output {output} is also an input, which would be lost. Choose another name.")
    quiet = click.get_current_context().find_root().params["quiet"]
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # so that clean-up runs
    destination: Any = contextlib.nullcontext(sys.stdout.buffer) if output == "-" else atomic_output(output)
    try:
        with reporting(logging.WARNING if quiet else logging.INFO), destination as file:
            yield file
            file.flush()
    except BrokenPipeError:
        raise  # click exits quietly, as `| head` expects.
    except (ImportError, OSError, ValueError) as error:
        raise click.ClickException(str(error)) from None
    except MemoryError as error:
        raise click.ClickException(f"Out of memory ({error}). Use fewer jobs, or a machine with more.") from None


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
        with _running(output, reference, taxonomy, class_weight) as file:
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
    with _running(output, model, reads, class_weight) as file:
        scoring = read_classifier(model).scoring(read_class_weights(class_weight) if class_weight else None)
        write_table(classify_reads(read_sequences(reads), scoring, ClassifySettings(**settings)), file)


@main.command()
@click.argument("classifier", type=INPUT)
@click.option("-o", "--output", type=OUTPUT, required=True, metavar="MODEL", help="The model file to write.")
def convert(classifier: str, output: str) -> None:
    """Save a TaxonomicClassifier .qza, ours or q2-feature-classifier's naive Bayes, as a small model file."""
    with _running(output, classifier) as file:
        write_model(read_classifier(classifier), file)
