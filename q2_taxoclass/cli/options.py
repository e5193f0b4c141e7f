"""Turning our declared parameters into the options of a command."""

from collections.abc import Callable
from typing import Any

import click

from q2_taxoclass.abundance.settings import SAMPLE_READS_HELP
from q2_taxoclass.io.weights import read_class_weights
from q2_taxoclass.runtime.parameters import REQUIRED, Parameter, parameters_of

INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True)
OUTPUT = click.Path(dir_okay=False, writable=True, allow_dash=True)
ONE_FILE = "Without TAXONOMY, the lineages are read from the headers of REFERENCE."
FORMAT_HELP = (
    "'qiime' gives the lineage in one column. 'ranks' gives a column for each rank, for phyloseq and spreadsheets."
)
SAMPLE_READS = click.option("--sample-reads", type=INPUT, help=SAMPLE_READS_HELP)
REPORT = click.option("--report", type=OUTPUT, metavar="PAGE", help="Write the report too, as one web page.")


class _Value(click.ParamType):
    def __init__(self, declared: Parameter) -> None:
        self.declared = declared
        number = {int: ["INTEGER"], float: ["NUMBER"]}.get(declared.kind, [])
        self.name = "|".join([*number, *declared.words]) or "TEXT"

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
            shared: dict[str, Any] = {"help": declared.help, "required": declared.default is REQUIRED}
            if not shared["required"]:
                shared["default"] = "auto" if name == "n_jobs" else declared.default
            if declared.kind is bool:
                command = click.option(f"--{flag}/--no-{flag}", show_default=True, **shared)(command)
            elif declared.is_list:
                shared |= {"type": _Value(declared), "multiple": True, "callback": _joined}
                command = click.option(f"--{flag}", **shared)(command)
            else:
                command = click.option(f"--{flag}", type=_Value(declared), show_default=True, **shared)(command)
        return command

    return decorate


def _joined(ctx: click.Context, param: click.Parameter, values: tuple[str | None, ...]) -> str | None:
    return ",".join(filter(None, values)) or None


def output_option(what: str, required: bool = False) -> Callable[[Callable[..., None]], Callable[..., None]]:
    help = "The file to write. It is compressed if its name ends in .gz, .bz2 or .xz."
    choice: dict[str, Any] = {"required": True} if required else {"default": "-", "show_default": "standard output"}
    return click.option("-o", "--output", type=OUTPUT, metavar=what, help=help, **choice)


def weights_in(path: str | None) -> dict[str, float] | None:
    return read_class_weights(path) if path else None
