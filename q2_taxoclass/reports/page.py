"""A page of sections, each with text, a figure and tables. Everything that a user supplied stays text."""

import base64
import contextlib
import gzip
import hashlib
import io
import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from q2_taxoclass.io.result_table import write_frame

STYLE: Any = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "q2-taxoclass",
    "text.parse_math": False,
}
WIDTH = 10.5  # inches, which is the page's width at a browser's 96 pixels to the inch
N_SHOWN = 25  # rows, as in tables.js. A longer table can be searched and sorted.
_drawing = threading.Lock()  # matplotlib's style is global, and Parsl may run visualizers on threads.


@dataclass
class Section:
    """A part of a page, in the order in which it is shown. `terms` defines the table's headings."""

    title: str
    text: list[str] = field(default_factory=list)
    figure: "Chart | None" = None
    table: pd.DataFrame | None = None
    terms: dict[str, str] = field(default_factory=dict)
    downloads: dict[str, pd.DataFrame] = field(default_factory=dict)
    links: list[str] = field(default_factory=list)  # to files beside the page


@dataclass
class Chart:
    description: str
    figure: Figure
    svg: bytes = b""


@contextlib.contextmanager
def chart(description: str, height: float) -> Iterator[Chart]:
    """Give a figure to draw on, and render it when the block ends."""
    with _drawing, matplotlib.rc_context(STYLE):
        drawn = Chart(description, Figure((WIDTH, height), layout="constrained"))
        yield drawn
        file = io.BytesIO()
        drawn.figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
        drawn.svg = file.getvalue()


def render(title: str, verdict: list[str], sections: list[Section]) -> str:
    """Return a page that opens with the sentences of `verdict`, the first of them in bold."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    environment.filters |= {"base64": lambda data: base64.b64encode(data).decode(), "tsv": _tsv, "cell": _cell}
    environment.filters["packed"] = _packed
    script = resources.files(__package__).joinpath("tables.js").read_text("utf-8")
    script_hash = hashlib.sha256(script.encode()).digest()  # The page allows no script but this one.
    return environment.get_template("page.html").render(
        title=title, verdict=verdict, sections=sections, n_shown=N_SHOWN, script=script, script_hash=script_hash
    )


def _packed(table: pd.DataFrame) -> bytes:
    columns = [list(map(_cell, column.tolist())) for _, column in table.items()]
    return gzip.compress(json.dumps(columns, separators=(",", ":")).encode(), 6, mtime=0)


def _tsv(table: pd.DataFrame) -> bytes:
    write_frame(table, file := io.BytesIO(), "%.6g")
    return file.getvalue()


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if value != value else f"{value:.3f}"
    return f"{value:,}" if type(value) is int else str(value)
