"""How a page shows a table, and what it hands to tables.js, which searches, sorts and downloads it."""

import gzip
import io
import json
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from q2_taxoclass.io.result_table import as_text, write_frame
from q2_taxoclass.pipeline.table import ID_COLUMN
from q2_taxoclass.reports.names import last_names, names_to_find

N_SHOWN = 25  # rows, until the reader asks for more
MAX_UNBROKEN = 15  # letters. A column with a longer cell has its lines broken.
# Widths in units of the font's size. A table that needs more room than it has shows each row as a block instead.
LETTER_WIDTH = 0.62  # that of a digit in the widest of the usual fonts
PADDING_WIDTH = 1
# Any narrower, and names would be broken in the middle. style.html has the same numbers.
BROKEN_WIDTHS = {"long": 8, "lineage": 13, "sentence": 13}


class Format(NamedTuple):
    """How a column's values are shown and found. A download always has the values themselves."""

    show: Callable[[Any], str]
    content: str  # 'number', 'share', 'names', 'lineage' or 'sentence', which decides what its filter does
    is_searched: bool = False  # by the table's search box, and not by its own filter alone


def percent(share: float) -> str:
    """Write a share so that only none and all are written as 0% and 100%.

    >>> [percent(share) for share in (0, 0.0001, 0.5, 0.9999, 1)]
    ['0.0%', '<0.1%', '50.0%', '>99.9%', '100.0%']
    """
    text = f"{share:.1%}"
    if text == "0.0%" and share > 0:
        return "<0.1%"
    if text == "100.0%" and not math.isclose(share, 1):
        return ">99.9%"
    return text


def number_format(pattern: str) -> Format:
    return Format(pattern.format, "number")


COUNT = number_format("{:,.0f}")
NUMBER = number_format("{:.3f}")
SHARE = Format(percent, "share")
TEXT = Format(str, "names", is_searched=True)
SENTENCE = Format(str, "sentence")
LINEAGE = Format(last_names, "lineage", is_searched=True)
# A search for a clade must give that clade's rows, and not those that mention it as a candidate or a suggestion.
OTHER_LINEAGE = Format(last_names, "lineage")
OTHER_NAMES = Format(str, "names")
USUAL_FORMATS = {"Taxon": LINEAGE, "Candidates": OTHER_NAMES, "Identity": SHARE}


class Column(NamedTuple):
    """Row i has values[codes[i]]. A missing value is an empty text, and the last of the values."""

    title: str
    format: Format
    values: list[Any]
    shown: list[str]
    codes: np.ndarray

    @classmethod
    def of(cls, title: str, cells: pd.Series, format: Format) -> "Column":
        codes, distinct = pd.factorize(cells)
        values = distinct.tolist()
        if format.content not in ("number", "share"):
            values = [str(value) for value in values]
        shown = [format.show(value) for value in values]
        return cls(title, format, [*values, ""], [*shown, ""], np.where(codes < 0, len(values), codes))

    @property
    def css_class(self) -> str:
        is_long = self.format.content not in BROKEN_WIDTHS and max(map(len, self.shown)) > MAX_UNBROKEN
        return "long" if is_long else self.format.content

    @property
    def width(self) -> float:
        """The least room in which the column can be read."""
        longest_word = max(map(len, re.split("[ -]", self.title)))
        heading = LETTER_WIDTH * min(longest_word, MAX_UNBROKEN)
        cells = BROKEN_WIDTHS.get(self.css_class, LETTER_WIDTH * max(map(len, self.shown)))
        return max(heading, cells) + PADDING_WIDTH

    def for_script(self) -> dict[str, Any]:
        is_lineage = self.format.content == "lineage"
        return {
            "title": self.title,
            "content": self.format.content,
            "isSearched": self.format.is_searched,
            "cssClass": self.css_class,
            "values": self.values,
            "shown": None if self.shown == self.values else self.shown,
            "names": [names_to_find(label) for label in self.values] if is_lineage else None,
            "codes": self.codes.tolist(),
        }


class Listing(NamedTuple):
    """A table as a page holds it."""

    columns: list[Column]
    n_rows: int

    @classmethod
    def of(cls, table: pd.DataFrame, formats: dict[str, Format]) -> "Listing":
        columns = []
        for title, cells in table.items():
            format = formats.get(title) or _usual_format(title, cells)
            columns.append(Column.of(str(title), cells, format))
        return cls(columns, len(table))

    @property
    def has_lineages(self) -> bool:
        return any(column.format.content == "lineage" for column in self.columns)

    @property
    def has_search(self) -> bool:
        return self.n_rows > N_SHOWN or self.has_lineages

    @property
    def width(self) -> int:
        return math.ceil(sum(column.width for column in self.columns))

    @property
    def first_rows(self) -> list[tuple[str, ...]]:
        """The cells that can be read even where no script runs."""
        by_column = [[column.shown[code] for code in column.codes[:N_SHOWN]] for column in self.columns]
        return list(zip(*by_column, strict=True))

    @property
    def packed(self) -> bytes:
        columns = [column.for_script() for column in self.columns]
        return gzip.compress(json.dumps(columns, separators=(",", ":")).encode(), compresslevel=6, mtime=0)


def _usual_format(title: str, cells: pd.Series) -> Format:
    if title in USUAL_FORMATS:
        return USUAL_FORMATS[title]
    if pd.api.types.is_integer_dtype(cells):
        return COUNT
    return NUMBER if pd.api.types.is_float_dtype(cells) else TEXT


def table_file(table: pd.DataFrame) -> bytes:
    file = io.BytesIO()
    write_frame(table, file, "%.6g")
    return file.getvalue()


def id_file(ids: list[str]) -> bytes:
    """Return a QIIME 2 metadata file of these IDs.

    An ID that a spreadsheet would take for a formula gets a space in front. QIIME 2 strips that, whereas it would keep
    the usual apostrophe and then miss the feature.
    """
    cells = [one if as_text(one) == one else f" {one}" for one in ids]
    return pd.DataFrame({ID_COLUMN: cells}).to_csv(sep="\t", index=False).encode()
