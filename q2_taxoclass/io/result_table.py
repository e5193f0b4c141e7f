"""Writing the result table, and cells that a spreadsheet may open."""

import re
from collections.abc import Iterable
from typing import IO, TYPE_CHECKING

import numpy as np

from q2_taxoclass.pipeline.table import ID_COLUMN, Table

if TYPE_CHECKING:
    import pandas as pd


def write_table(parts: Iterable[Table], file: IO[bytes], quoted: bool = False) -> None:
    """Write each part as it comes, as tab-separated text, with IDs and labels exactly as they were given.

    QIIME 2 takes a quote at the start of a cell for CSV quoting. With `quoted`, it reads such a cell back as given.
    """
    for number, part in enumerate(parts):
        if number == 0:
            file.write("\t".join([ID_COLUMN, *part.columns]).encode() + b"\n")
        rows = zip(map(str, part.ids), *map(_cells, part.columns.values()), strict=True)
        text = "\n".join([*map("\t".join, rows), ""])
        if quoted and '"' in text:
            text = re.sub(r'(?<![^\t\n])"[^\t\n]*', lambda cell: '"' + cell[0].replace('"', '""') + '"', text)
        file.write(text.encode())


def _cells(column: np.ndarray) -> list[str]:
    values = column.tolist()
    if set(map(type, values)) == {str}:
        return values
    return ["" if value is None or value != value else str(value) for value in values]


def as_text(cell: str) -> str:
    """Put an apostrophe in front of what a spreadsheet would take for a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if as_text(cell[1:]) == cell else cell


def write_frame(table: "pd.DataFrame", file: IO[bytes], float_format: str | None = None) -> None:
    """Write a table as tab-separated text, in which no title or cell is taken for a formula by a spreadsheet."""
    table = table.rename(columns=lambda title: as_text(str(title)))
    for position, kind in enumerate(table.dtypes):
        if kind.kind not in "biuf":
            table.isetitem(
                position, table.iloc[:, position].map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
            )
    file.write(table.to_csv(sep="\t", index=False, float_format=float_format).encode())
