"""Writing the result table, and cells that a spreadsheet may open."""

import re
from collections.abc import Iterable
from typing import IO

import numpy as np

from q2_taxoclass.pipeline.table import ID_COLUMN, Table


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
