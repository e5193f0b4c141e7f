"""A page of sections, each with text, a figure and a table. Everything that a user supplied stays text."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import NamedTuple

import jinja2
import pandas as pd

from q2_taxoclass.reports import tables
from q2_taxoclass.reports.charts import Bars, Plot
from q2_taxoclass.reports.tables import Format, Listing


@dataclass(eq=False)
class Section:
    """A part of a page. Its fields are shown in this order."""

    title: str
    text: list[str] = field(default_factory=list)
    figure: Bars | Plot | None = None
    table: pd.DataFrame | None = None  # with whole lineages and unrounded numbers, which a download gives back
    formats: dict[str, Format] = field(default_factory=dict)  # of the columns that need another than their usual one
    terms: dict[str, str] = field(default_factory=dict)  # definitions, such as those of the table's headings
    downloads: dict[str, pd.DataFrame] = field(default_factory=dict)
    id_lists: dict[str, list[str]] = field(default_factory=dict)  # downloads that QIIME 2 takes as metadata
    links: list[str] = field(default_factory=list)  # to files beside the page


class Headline(NamedTuple):
    """A sentence at the top of a page, with a link to the section that says more."""

    text: str
    section: Section | None = None


def render(title: str, verdict: Sequence[str | Headline], sections: list[Section]) -> str:
    """Return a page that opens with the sentences of `verdict`, the first of them in bold, and a list of contents."""
    listings = {
        section: Listing.of(section.table, section.formats) for section in sections if section.table is not None
    }
    script = resources.files(__package__).joinpath("tables.js").read_text("utf-8")
    return (
        _environment()
        .get_template("page.html")
        .render(
            title=title,
            headlines=[Headline(line) if isinstance(line, str) else line for line in verdict],
            sections=sections,
            listings=listings,
            table_widths=sorted({listing.width for listing in listings.values()}),
            script=script,
            script_hash=hashlib.sha256(script.encode()).digest(),  # The page allows no script but this one.
        )
    )


def _environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    environment.filters["thousands"] = "{:,}".format
    environment.filters["percent"] = tables.percent
    environment.filters["table_file"] = tables.table_file
    environment.filters["id_file"] = tables.id_file
    environment.tests["plot"] = lambda figure: isinstance(figure, Plot)
    return environment
