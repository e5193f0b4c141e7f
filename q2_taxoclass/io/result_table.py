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


def write_table(parts: Iterable[Table], file: IO[bytes], quoted: bool = False) -> None:
    """Write each part as it comes, as tab-separated text, with IDs and labels exactly as they were given.

    QIIME 2 takes a quote at the start of a cell for CSV quoting. With `quoted`, it reads such a cell back as given.
    """
    from q2_taxoclass.io.kernels.records import NEWLINE, WIDTH
    from q2_taxoclass.io.kernels.rows import write_rows

    for number, part in enumerate(parts):
        if number == 0:
            file.write("\t".join([ID_COLUMN, *part.columns]).encode() + b"\n")
        ids = packed(part.ids if isinstance(part.ids, PackedIds) else list(map(str, part.ids)))
        columns = [*map(_column, part.columns.values()), np.full(WIDTH, NEWLINE, np.uint8)]
        starts = offsets_of(np.array(list(map(len, columns[:-1]))))
        text = np.empty(len(ids.bases) + starts[-1] + len(ids), np.uint8)
        write_rows(*ids.arrays, np.concatenate(columns), starts[:-1], text)
        if quoted and (text == ord('"')).any():
            file.write(
                re.sub(rb'(?<![^\t\n])"[^\t\n]*', lambda cell: b'"%b"' % cell[0].replace(b'"', b'""'), text.tobytes())
            )
        else:
            file.write(text.data)


def _column(values: np.ndarray) -> np.ndarray:
    """Return the bytes of the cells, each followed by a newline. The table's numbers are all shares, or -1."""
    from q2_taxoclass.io.kernels.rows import MAX_NUMBER, write_fractions

    if values.dtype == float:
        text = np.empty(MAX_NUMBER * len(values), np.uint8)
        return text[: write_fractions(values.clip(-1, 1), text)]
    cells = [*values.tolist(), ""]
    try:
        joined = "\n".join(cells)
    except TypeError:
        joined = "\n".join(cell or "" for cell in cells)
    text = np.frombuffer(joined.encode(), np.uint8)
    if np.count_nonzero(text == ord("\n")) > len(values) or "\r" in joined:
        return _column(np.array([" ".join((cell or "").splitlines()) for cell in values], object))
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
    for position, kind in enumerate(table.dtypes):
        if kind.kind not in "biuf":
            table.isetitem(
                position, table.iloc[:, position].map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
            )
    file.write(table.to_csv(sep="\t", index=False, float_format=float_format).encode())
