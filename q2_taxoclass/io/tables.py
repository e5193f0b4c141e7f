"""Reading delimited text, as people and spreadsheets save it."""

import contextlib
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import IO, NamedTuple

from q2_taxoclass.io.files import FilePath

HEAD_LINES = 50  # The separator and the header are looked for in so many lines.

# Titles, as `column_key` spells them
ID_COLUMNS = ("featureid", "id", "otuid", "asvid", "seqid", "sequenceid", "accession", "otu", "asv", "taxid")
REMARKS = ("description", "note", "notes", "comment", "comments", "remark", "remarks")
TOTALS = ("total", "sum", "grandtotal")
LABEL_COLUMNS = ("taxon", "taxonomy", "lineage", "consensuslineage", "label", "classification")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Sheet(NamedTuple):
    """`titles` are the names of the columns, if there are any, and `header` has them as `column_key` spells them."""

    titles: list[str]
    header: list[str]
    rows: Iterator[Row]
    separator: str | None


def column_key(name: str) -> str:
    """Spell 'Feature ID', '#feature-id' and 'feature_id' alike."""
    return re.sub(r"[\W_]", "", name.lower())


def read_sheet(file: IO[bytes], path: FilePath, is_header: Callable[[list[str]], bool]) -> Sheet:
    """Split a table into trimmed cells, without empty rows, comments, or anything above the header."""
    lines = ((n, line) for n, line in enumerate(io.TextIOWrapper(file, "utf-8-sig"), 1) if line.strip(' \t\n,;"'))
    head = list(islice(lines, HEAD_LINES))
    if head and head[0][1].startswith((">", "@")) and "\t" not in head[0][1]:
        raise ValueError(f"{path} holds sequences, where a table is needed. Check the order of the files.")
    separator = _separator([line for _, line in head if not line.startswith("#")])
    titles: list[str] = []
    for position, (_, line) in enumerate(head):
        if is_header([column_key(cell) for cell in _split(line, separator)]):
            titles, head = _split(line, separator), head[position + 1 :]
            break
    return Sheet(titles, [column_key(title) for title in titles], _rows(chain(head, lines), separator, path), separator)


def _rows(lines: Iterable[tuple[int, str]], separator: str | None, path: FilePath) -> Iterator[Row]:
    for number, line in lines:
        if not line.startswith(("#", '"#')):
            if line.count('"') % 2 and re.search(rf'(^|{re.escape(separator or " ")}) *"([^"]|"")*$', line):
                raise ValueError(
                    f"Line {number:,} of {path} opens a quote and does not close it: {line.strip()!r:.150}. Remove the "
                    "line break from that cell, or the quote."
                )
            yield Row(number, _split(line, separator))


def _separator(lines: list[str]) -> str | None:
    """Return the first separator that ends the first cell of most lines, or None for plain white space.

    Lineages have semicolons, and names have spaces and commas, so the order matters. A name with spaces ends at
    a semicolon only if numbers follow.
    """
    for separator, first_cell in (
        ("\t", r"[^\t]*"),
        (",", r'(?!\d+,\d+;)[^",]*'),  # not a decimal comma
        ("|", r'[^"|]*'),
        (";", r'[^"\s;]*|[^";]*(?=(?:;[\d.]*)+\s*$)'),
    ):
        pattern = re.compile(rf'(\s*"(?:[^"]|"")*" *|{first_cell}){re.escape(separator)}')
        if 2 * sum(bool(pattern.match(line)) for line in lines) > len(lines):
            return separator
    # R's write.table() puts spaces between quoted cells.
    return " " if lines and all(re.match(r'"[^"]*" \S', line) for line in lines) else None


def _split(line: str, separator: str | None) -> list[str]:
    cells = line.split(separator, 1 if separator is None else -1)
    if '"' in line and separator:
        with contextlib.suppress(csv.Error):  # The quotes are then part of a name, as in the RDP's "Bacteroidetes".
            cells = next(csv.reader([line.strip(" \n")], delimiter=separator, strict=True, skipinitialspace=True))
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def find_column(header: list[str], names: Iterable[str]) -> int | None:
    """Return the position of the first of these names that the header has."""
    return next((header.index(name) for name in names if name in header), None)
