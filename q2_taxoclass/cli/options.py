"""Turning our declared parameters into the options of a command."""

import os
from collections.abc import Callable
from typing import Any

import click

from q2_taxoclass.abundance.settings import SAMPLE_READS_HELP
from q2_taxoclass.data.catalogue import advice_on, entry_meant_by
from q2_taxoclass.io.weights import read_class_weights
from q2_taxoclass.runtime.parameters import REQUIRED, Parameter, parameters_of


class _FileOrName(click.Path):
    """A file, or else the name of a reference in the catalogue."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if entry_meant_by(value):
            return value
        if value != "-" and not os.path.exists(value):
            self.fail(f"File {value!r} does not exist, nor is that a reference's name. {advice_on(value)}", param, ctx)
        return super().convert(value, param, ctx)


INPUT_OR_NAME = _FileOrName(exists=True, dir_okay=False, allow_dash=True)  # for every REFERENCE and MODEL
INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True)
OUTPUT = click.Path(dir_okay=False, writable=True, allow_dash=True)
ONE_FILE = (
    "REFERENCE is a file, or the name of a reference, such as refseq-16s. Without TAXONOMY, a file's lineages are read "
    "from its headers."
)
NAMED_MODEL = (
    "MODEL is a model file, a TaxonomicClassifier .qza, or the name of a reference, such as refseq-16s. A classifier "
    "is fitted to a named reference at its first use. `taxoclass get-reference` lists the names."
)
FORMAT_HELP = (
    "'qiime' gives the lineage in one column. 'ranks' gives a column for each rank, for phyloseq and spreadsheets."
)
SAMPLE_READS = click.option("--sample-reads", type=INPUT, help=SAMPLE_READS_HELP)
REPORT = click.option("--report", type=OUTPUT, metavar="PAGE", help="Write the report too, as one web page.")
NUMBER_METAVARS: dict[type, str] = {int: "INTEGER", float: "NUMBER"}

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


class _Value(click.ParamType):
    """The value of a declared parameter, which checks it by its own rules."""

    def __init__(self, declared: Parameter) -> None:
        self.declared = declared
        choices = list(declared.words)
        if declared.kind in NUMBER_METAVARS:
            choices.insert(0, NUMBER_METAVARS[declared.kind])
        self.name = "|".join(choices) or "TEXT"

    def get_metavar(self, *arguments: Any, **keywords: Any) -> str:
        return self.name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self.declared.parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def options_of(settings: type) -> Decorator:
    """Give a command one option for each parameter of a dataclass."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for name, declared in reversed(parameters_of(settings).items()):
            command = _option(name, declared)(command)
        return command

    return decorate


def _option(name: str, declared: Parameter) -> Decorator:
    flag = name.replace("_", "-")
    shared: dict[str, Any] = {"help": declared.help, "required": declared.default is REQUIRED}
    if name == "n_jobs":
        shared["default"] = "auto"  # QIIME 2 and Python use one core unless told otherwise, and this command uses all.
    elif declared.default is not REQUIRED:
        shared["default"] = declared.default

    if declared.kind is bool:
        return click.option(f"--{flag}/--no-{flag}", show_default=True, **shared)
    if declared.is_list:
        return click.option(f"--{flag}", type=_Value(declared), multiple=True, callback=_joined, **shared)
    return click.option(f"--{flag}", type=_Value(declared), show_default=True, **shared)


def _joined(ctx: click.Context, param: click.Parameter, values: tuple[str | None, ...]) -> str | None:
    """Return the values of an option that is given several times as one list, with commas."""
    return ",".join(filter(None, values)) or None


def output_option(what: str, required: bool = False) -> Decorator:
    help = "The file to write. It is compressed if its name ends in .gz, .bz2 or .xz."
    choice: dict[str, Any] = {"required": True} if required else {"default": "-", "show_default": "standard output"}
    return click.option("-o", "--output", type=OUTPUT, metavar=what, help=help, **choice)


def weights_in(path: str | None) -> dict[str, float] | None:
    return read_class_weights(path) if path else None
