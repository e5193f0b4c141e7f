"""Writing the result table, and cells that a spreadsheet may open."""

import re
from collections.abc import Iterable
from typing import IO, TYPE_CHECKING

import numpy as np

from q2_taxoclass.core.distinct import packed
from q2_taxoclass.core.sequences import PackedIds, offsets_of
from q2_taxoclass.pipeline.table import ID_COLUMN, Table

if TYPE_CHECKING:
    import pandas as pd

CELL_THAT_STARTS_WITH_A_QUOTE = re.compile(rb'(?<![^\t\n])"[^\t\n]*')


def write_table(parts: Iterable[Table], file: IO[bytes], quoted: bool = False) -> None:
    """Write each part as it comes, as tab-separated text, with IDs and labels exactly as they were given.

    QIIME 2 takes a quote at the start of a cell for CSV quoting. With `quoted`, it reads such a cell back as given.
    """
    for number, part in enumerate(parts):
        if number == 0:
            file.write("\t".join([ID_COLUMN, *part.columns]).encode() + b"\n")
        text = _rows(part)
        if quoted and (text == ord('"')).any():
            file.write(CELL_THAT_STARTS_WITH_A_QUOTE.sub(_in_quotes, text.tobytes()))
        else:
            file.write(text.data)


def _in_quotes(cell: re.Match[bytes]) -> bytes:
    return b'"' + cell[0].replace(b'"', b'""') + b'"'


def _rows(part: Table) -> np.ndarray:
    """Return the bytes of a part's rows."""
    from q2_taxoclass.io.kernels.records import NEWLINE, WIDTH
    from q2_taxoclass.io.kernels.rows import write_rows

    ids = packed(part.ids if isinstance(part.ids, PackedIds) else list(map(str, part.ids)))
    columns = [_numbers(values) if values.dtype == float else _texts(values) for values in part.columns.values()]
    starts = offsets_of(np.array([len(column) for column in columns]))
    padding = np.full(WIDTH, NEWLINE, np.uint8)  # The search for a cell's end reads so many bytes at a time.
    # Each cell's newline gives the room for the tab before it, and each row needs a newline of its own.
    text = np.empty(len(ids.bases) + starts[-1] + len(ids), np.uint8)
    write_rows(*ids.arrays, np.concatenate([*columns, padding]), starts[:-1], text)
    return text


def _numbers(values: np.ndarray) -> np.ndarray:
    """Return the bytes of the cells, each followed by a newline. The table's numbers are all shares, or -1."""
    from q2_taxoclass.io.kernels.rows import MAX_NUMBER, write_fractions

    text = np.empty(MAX_NUMBER * len(values), np.uint8)
    size = write_fractions(values.clip(-1, 1), text)
    return text[:size]


def _texts(values: np.ndarray) -> np.ndarray:
    """Return the bytes of the cells, each followed by a newline. None is blank, and a line break becomes a space."""
    cells = [*values.tolist(), ""]
    try:
        joined = "\n".join(cells)
    except TypeError:  # Few columns hold None, and looking for it first would take as long as the joining.
        joined = "\n".join(cell or "" for cell in cells)
    text = np.frombuffer(joined.encode(), np.uint8)
    if np.count_nonzero(text == ord("\n")) > len(values) or "\r" in joined:
        return _texts(np.array([" ".join((cell or "").splitlines()) for cell in values], object))
    return text


def as_text(cell: str) -> str:
    """Put an apostrophe in front of what a spreadsheet would take for a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if as_text(cell[1:]) == cell else cell


def write_frame(table: "pd.DataFrame", file: IO[bytes], float_format: str | None = None) -> None:
    """Write a table as tab-separated text, in which no title or cell is taken for a formula by a spreadsheet."""
    table = table.rename(columns=lambda title: as_text(str(title)))
    for position, dtype in enumerate(table.dtypes):
        is_numeric = dtype.kind in "biuf"
        if not is_numeric:
            cells = table.iloc[:, position]
            table.isetitem(position, cells.map(lambda cell: as_text(cell) if isinstance(cell, str) else cell))
    file.write(table.to_csv(sep="\t", index=False, float_format=float_format).encode())
