"""The one reader of delimited text, as people and spreadsheets save it."""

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
SCIENTIFIC_NAME_COLUMNS = ("acceptedscientificname", "scientificname", "latinname", "speciesname", "taxonname")
NAME_COLUMNS = (*SCIENTIFIC_NAME_COLUMNS, "species", *LABEL_COLUMNS, "taxa", "organism", "name")

# Each separator, with what the first cell of a line without a header may be. Lineages have semicolons, and names have
# spaces and commas, so the order matters.
FIRST_CELLS = {
    "\t": r"[^\t]*",
    ",": r'(?!\d+,\d+;)(?![^",]*;\d+,\d+(?:[eE][+-]?\d+)?%?(?:;|\s*$))[^",]*',  # not up to a decimal comma
    "|": r'[^"|]*',
    ";": r'[^"\s;]*|[^";]*(?=(?:;[\d.,eE%+-]*)+\s*$)',  # A name with spaces ends at a semicolon only if numbers follow.
}
QUOTED_CELL = r'"(?:[^"]|"")*"'
CONTENT = re.compile(r'[^\s,;|"`\u200b\ufeff]')  # An empty row has only spaces of any kind, separators and quotes.
COMMENT = re.compile(r'"?#(?!N/A|[A-Z/0]+[!?])')  # A spreadsheet's errors, such as #N/A and #REF!, are cells.
NUMBERED_SAMPLE = re.compile(r"# ?\d+[\w.-]*")  # such as '#1', which starts no comment
NO_BREAK_SPACE = "\u00a0"  # Text that was copied from a web page has it in place of spaces.
# Our own tables have IDs as they were given. A spreadsheet would not quote such a cell, and R would quote the others.
ID_IN_QUOTES = re.compile(r'"[^\s",;]*"\t[^"]*')

IsHeader = Callable[[list[str]], bool]


class Line(NamedTuple):
    number: int
    text: str


class Row(NamedTuple):
    line: int
    cells: list[str]


class Sheet(NamedTuple):
    """`titles` are the names of the columns, if there are any, and `header` has them as `column_key` spells them."""

    titles: list[str]
    header: list[str]
    rows: Iterator[Row]
    separator: str | None  # None for the first white space of each line


class Layout(NamedTuple):
    separator: str | None
    header_position: int | None = None  # among the lines that are not empty


def column_key(name: str) -> str:
    """Spell 'Feature ID', '#feature-id' and 'feature_id' alike."""
    return re.sub(r"[\W_]", "", name.lower())


def find_column(header: list[str], names: Iterable[str]) -> int | None:
    """Return the position of the first of these names that the header has."""
    return next((header.index(name) for name in names if name in header), None)


def cell_at(cells: list[str], column: int | None) -> str:
    """Return a cell, or nothing if the table has no such column or the row ends before it."""
    return cells[column] if column is not None and column < len(cells) else ""


def read_sheet(file: IO[bytes], path: FilePath, is_header: IsHeader, rows_may_be_samples: bool = False) -> Sheet:
    """Split a table into trimmed cells, without empty rows or anything above the header.

    `is_header` tells from the `column_key` of its cells whether a line is the header. A row that starts with '#' is a
    comment, and is left out. With `rows_may_be_samples`, one such as '#1' is kept, and a doubtful one is refused.
    """
    numbered = enumerate(io.TextIOWrapper(file, "utf-8-sig"), 1)
    lines = (Line(number, text.replace(NO_BREAK_SPACE, " ")) for number, text in numbered if CONTENT.search(text))
    head = list(islice(lines, HEAD_LINES))
    texts = [line.text for line in head]
    if texts and texts[0].startswith((">", "@")) and "\t" not in texts[0]:
        raise ValueError(f"{path} holds sequences, where a table is needed. Check the order of the files.")

    separator, header_position = _find_layout(texts, is_header)
    titles = []
    has_plain_header = False
    if header_position is not None:
        titles = _split(texts[header_position], separator)
        has_plain_header = '"' not in texts[header_position]
        head = head[header_position + 1 :]
    body = chain(head, lines)
    if rows_may_be_samples:
        all_rows = _rows(body, separator, has_plain_header, path)
        rows: Iterator[Row] = (row for row in all_rows if not _is_comment(row, path))
    else:
        uncommented = (line for line in body if not COMMENT.match(line.text))
        rows = _rows(uncommented, separator, has_plain_header, path)
    return Sheet(titles, [column_key(title) for title in titles], rows, separator)


def _is_comment(row: Row, path: FilePath) -> bool:
    """Tell whether a row is a comment, in a table whose rows may be samples and so must never be lost."""
    first_cell, *others = row.cells
    if not first_cell.startswith("#") or NUMBERED_SAMPLE.fullmatch(first_cell):
        return False
    if not others or first_cell.startswith(("# ", "#q2:")):
        return True
    raise ValueError(
        f"Line {row.line:,} of {path} starts with {first_cell!r:.60}, which may be a sample or a comment. Remove the "
        "'#' from a sample, or put a space after it in a comment. If the line is the header, remove the lines above it."
    )


def _find_layout(lines: list[str], is_header: IsHeader) -> Layout:
    """Let the header show the separator, since titles are plainer than names. Without one, the rows must show it."""
    usual = _usual_separator([line for line in lines if not COMMENT.match(line)])
    separators = ["\t"] if usual == "\t" else list(FIRST_CELLS)
    for position, line in enumerate(lines):
        below = [one for one in lines[position + 1 :] if not COMMENT.match(one)]
        for separator in separators:
            # A title above the table may have a comma too, but the rows then have none.
            is_shared = separator == "\t" or _separates_rows(separator, below)
            if separator in line and is_shared and is_header(_keys(line, separator)):
                return Layout(separator, position)

    for position, line in enumerate(lines):
        if is_header(_keys(line, "\t")):  # The table has one column, whose spaces and commas are parts of names.
            return Layout("\t", position)
    for position, line in enumerate(lines):
        if is_header(_keys(line, usual)):
            return Layout(usual, position)
    return Layout(usual)


def _separates_rows(separator: str, lines: list[str]) -> bool:
    n_with_separator = sum(separator in line for line in lines)
    return not lines or (separator in lines[0] and n_with_separator > len(lines) / 2)


def _usual_separator(lines: list[str]) -> str | None:
    """Return the first separator that ends the first cell of most lines, or None for plain white space."""
    for separator, first_cell in FIRST_CELLS.items():
        pattern = re.compile(rf"(\s*{QUOTED_CELL} *|{first_cell}){re.escape(separator)}")
        if sum(bool(pattern.match(line)) for line in lines) > len(lines) / 2:
            return separator
    # R's write.table() puts spaces between quoted cells.
    return " " if lines and all(re.match(r'"[^"]*" \S', line) for line in lines) else None


def _keys(line: str, separator: str | None) -> list[str]:
    return [column_key(cell) for cell in _split(line, separator)]


def _rows(lines: Iterable[Line], separator: str | None, has_plain_header: bool, path: FilePath) -> Iterator[Row]:
    for number, text in lines:
        has_quotes = '"' in text
        if has_quotes and _breaks_off_in_a_cell(text, separator):
            raise ValueError(
                f"Line {number:,} of {path} opens a quote and does not close it: {text.strip()!r:.150}. Remove the "
                "line break from that cell, or the quote."
            )
        if has_quotes and has_plain_header and ID_IN_QUOTES.fullmatch(text):
            yield Row(number, _trimmed(text.split("\t")))
        else:
            yield Row(number, _split(text, separator))


def _breaks_off_in_a_cell(line: str, separator: str | None) -> bool:
    """Tell whether a line ends inside a quoted cell. No cell holds a tab, so a quote before a tab is part of an ID."""
    last_cell_is_open = rf'(^|{re.escape(separator or " ")}) *"([^"\t]|"")*$'
    return line.count('"') % 2 == 1 and bool(re.search(last_cell_is_open, line))


def _split(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return _trimmed(line.split(None, 1))
    if '"' in line:
        with contextlib.suppress(csv.Error):  # The quotes are then part of a name, as in the RDP's "Bacteroidetes".
            reader = csv.reader([line.strip(" \n")], delimiter=separator, strict=True, skipinitialspace=True)
            return _trimmed(next(reader))
    return _trimmed(line.split(separator))


def _trimmed(cells: list[str]) -> list[str]:
    """Return the cells without the spaces around them, and without the empty cells at the end."""
    cells = list(map(str.strip, cells))
    while cells and not cells[-1]:
        cells.pop()
    return cells
