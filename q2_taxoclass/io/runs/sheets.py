"""Reading sample sheets. One kind lists each sample's files, and the other names the samples that the files show."""

import io
import re
from collections import defaultdict
from typing import IO, NamedTuple

from q2_taxoclass.io.files import FilePath
from q2_taxoclass.io.tables import Row, Sheet, cell_at, column_key, find_column, read_sheet

# The titles of QIIME 2, nf-core, MinKNOW, lima, SMRT Link, Illumina, AVITI and the ENA, as `column_key` spells them
MAKERS_NAME_TITLES = ("alias", "biosamplename", "rgsm", "samplealias")  # These outrank any other column of names.
NAME_TITLES = ("samplename", "biosample", "sampleid", "sample", "id", "name")
FILE_TITLES = ("absolutefilepath", "filepath", "filename", "file", "path", "fastq", "reads", "folder")
FORWARD_TITLES = ("forwardabsolutefilepath", "fastq1", "forwardreads", "forward", "r1", "read1", "read1file")
REVERSE_TITLES = ("reverseabsolutefilepath", "fastq2", "reversereads", "reverse", "r2", "read2", "read2file")
BARCODE_TITLES = ("barcode", "barcodename", "barcodes", "barcodeid", "runaccession")
MINKNOW_TITLES = ("flowcellid", "positionid", "experimentid")

YES_OR_NO_TITLES = ("negativecontrol", "isnegativecontrol", "blank", "isblank")
YES = ("yes", "y", "true", "1", "x")
NO = ("no", "n", "false", "0", "")
TYPE_TITLES = ("type", "sampletype", "control", "controltype", "sampleorcontrol")
# 'negative' alone may be a patient's diagnosis, and counts only in a column of controls.
NEGATIVE_CONTROL = re.compile(r"neg(ative)?(control|ctrl)|notemplatecontrol|ntc|\w*blank")
NEGATIVE = ("negative", "neg")

# The sheets of Illumina and AVITI have sections, each under a line such as '[Reads]'. One holds the samples.
SECTION = re.compile(rb'(?:\xef\xbb\xbf)?\s*"?\[([\w ]+)\]"?[\s,;"]*')
SAMPLE_SECTIONS = (b"bclconvert_data", b"data", b"samples")
FASTQ_OR_BAM = re.compile(r"\.(fastq|fq|bam)(\.gz)?$", re.I)
ADDRESS = re.compile(r"\w+://|(ftp|fasp)\.")  # An archive's table says where the files were downloaded from.


class SheetRow(NamedTuple):
    line: int
    name: str
    first: str = ""  # the path of a file or folder, or of a pair's first file
    second: str = ""
    key: str = ""  # what else the files' names may call the sample: its barcode, or Illumina's Sample_ID
    flow_cell: str = ""
    is_negative_control: bool = False


class SampleSheet(NamedTuple):
    path: FilePath
    rows: list[SheetRow]
    lists_files: bool


class Columns(NamedTuple):
    """The position of each column that a sheet may have."""

    name: int | None
    first: int | None
    second: int | None
    key: int | None
    direction: int | None
    flow_cell: int | None


def is_manifest(file: IO[bytes], path: FilePath) -> bool:
    """Tell whether a table lists the files of samples."""
    header = read_sheet(file, path, _is_header).header
    return find_column(header, (*FORWARD_TITLES, *FILE_TITLES)) is not None


def read_sample_sheet(file: IO[bytes], path: FilePath) -> SampleSheet:
    """Return every row of a sheet, or raise an error that names the one that is not clear."""
    table = read_sheet(_sample_section(file), path, _is_header, rows_may_be_samples=True)
    rows = list(table.rows) if table.header else []
    if not rows:
        raise ValueError(
            f"{path} is no sample sheet, or has no samples. It needs a header with the column 'sample-id', and then "
            "'file', or 'forward' and 'reverse', or 'barcode'."
        )
    columns = _find_columns(table, rows, path)
    _check_nothing_is_unread(table, rows, columns, path)
    sheet_rows = [_parse_row(row, table, columns, path) for row in rows]
    _check_controls(sheet_rows, path)
    if columns.first is not None and columns.direction is not None:
        sheet_rows = _pair_directions(sheet_rows, [cell_at(row.cells, columns.direction) for row in rows], path)
    return SampleSheet(path, sheet_rows, lists_files=columns.first is not None)


def _is_header(header: list[str]) -> bool:
    return find_column(header, (*MAKERS_NAME_TITLES, *NAME_TITLES, *BARCODE_TITLES)) is not None


def _sample_section(file: IO[bytes]) -> IO[bytes]:
    """Return the text of a sheet with the lines of its other sections emptied, so that each line keeps its number."""
    lines = file.read().splitlines()
    headings = {i: found[1].lower() for i, line in enumerate(lines) if (found := SECTION.fullmatch(line))}
    start = next((i for wanted in SAMPLE_SECTIONS for i, title in headings.items() if title == wanted), None)
    if start is not None:
        end = min((i for i in headings if i > start), default=len(lines))
        lines = [b""] * (start + 1) + lines[start + 1 : end]
    return io.BytesIO(b"\n".join(lines))


def _find_columns(table: Sheet, rows: list[Row], path: FilePath) -> Columns:
    header = table.header
    first = find_column(header, (*FORWARD_TITLES, *FILE_TITLES))
    second = find_column(header, REVERSE_TITLES)
    key = find_column(header, BARCODE_TITLES)
    if not any(cell_at(row.cells, key) for row in rows):
        key = None
    if first is None and key is None and "samplename" in header:  # as in Illumina's sheets
        key = find_column(header, ["sampleid", "run"])
    name = _name_column(table, rows, key, path)
    return Columns(name, first, second, key, find_column(header, ["direction"]), find_column(header, ["flowcellid"]))


def _check_nothing_is_unread(table: Sheet, rows: list[Row], columns: Columns, path: FilePath) -> None:
    header = table.header
    used = columns.name, columns.first, columns.second
    for row in rows:
        if len(row.cells) > len(header):
            raise ValueError(
                f"Line {row.line:,} of {path} has {len(row.cells)} cells, and the header has {len(header)}. Give every "
                "column a title, and put quotes around a name that holds the separator."
            )
        for column, cell in enumerate(row.cells):
            if column not in used and FASTQ_OR_BAM.search(cell) and not ADDRESS.match(cell):
                raise ValueError(
                    f"The column {table.titles[column]!r} of {path} has files of reads, such as {cell!r:.80}, which "
                    "would not be read. Call the columns 'file', or 'forward' and 'reverse', and remove any others."
                )


def _name_column(table: Sheet, rows: list[Row], key: int | None, path: FilePath) -> int | None:
    """Return the column of the samples' names, or None if the barcodes are their only names."""
    header = table.header
    if (makers := find_column(header, MAKERS_NAME_TITLES)) is not None:
        return makers

    def grouping(column: int) -> list[int]:
        """Return for each row the first that has the same cell."""
        first_rows: dict[str, int] = {}
        return [first_rows.setdefault(cell_at(row.cells, column), i) for i, row in enumerate(rows)]

    columns = [header.index(title) for title in NAME_TITLES if title in header and header.index(title) != key]
    if key is not None and find_column(header, MINKNOW_TITLES) is not None:
        flow_cell = find_column(header, ["flowcellid"])
        columns = [column for column in columns if not _names_pools(rows, column, flow_cell)]
    columns = [column for column in columns if any(cell_at(row.cells, column) for row in rows)]
    for other in columns[1:]:
        if grouping(other) != grouping(columns[0]):
            raise ValueError(
                f"The columns {table.titles[columns[0]]!r} and {table.titles[other]!r} of {path} may both name the "
                "samples, and disagree on which rows are one sample. Rename the one that does not."
            )
    return columns[0] if columns else None


def _names_pools(rows: list[Row], column: int, flow_cell: int | None) -> bool:
    """Tell whether a column has one name for all the barcodes of each flow cell, as MinKNOW's sample_id does."""
    names = defaultdict[str, list[str]](list)
    for row in rows:
        names[cell_at(row.cells, flow_cell)].append(cell_at(row.cells, column))
    return len(names) < len(rows) and all(len(set(own)) == 1 for own in names.values())


def _parse_row(row: Row, table: Sheet, columns: Columns, path: FilePath) -> SheetRow:
    key = cell_at(row.cells, columns.key)
    name = cell_at(row.cells, columns.name) or key
    first = cell_at(row.cells, columns.first)
    lacks_file = columns.first is not None and not first
    lacks_key = columns.first is None and columns.key is not None and not column_key(key)
    if not name or lacks_file or lacks_key:
        raise ValueError(
            f"Line {row.line:,} of {path} lacks a sample's name, or its file or barcode: {row.cells!r:.150}."
        )
    return SheetRow(
        row.line,
        name,
        first,
        cell_at(row.cells, columns.second),
        key,
        cell_at(row.cells, columns.flow_cell),
        _is_negative_control(row, table, path),
    )


def _is_negative_control(row: Row, table: Sheet, path: FilePath) -> bool:
    for title, cell in zip(table.header, row.cells, strict=False):
        word = column_key(cell) or cell.strip(" -\N{EN DASH}")  # A tick is not an empty cell, but a dash is.
        if title in YES_OR_NO_TITLES and word not in NO:
            if word not in YES:
                raise ValueError(
                    f"Line {row.line:,} of {path} has {cell!r:.40} in the column of negative controls. Write yes or no."
                )
            return True
        if title in TYPE_TITLES and (NEGATIVE_CONTROL.fullmatch(word) or ("control" in title and word in NEGATIVE)):
            return True
    return False


def _check_controls(rows: list[SheetRow], path: FilePath) -> None:
    first_rows: dict[str, SheetRow] = {}
    for row in rows:
        first = first_rows.setdefault(row.name, row)
        if first.is_negative_control != row.is_negative_control:
            raise ValueError(
                f"Lines {first.line:,} and {row.line:,} of {path} are both of the sample {row.name!r}, and only one "
                "calls it a negative control. Make them agree, or give each its own name."
            )


def _pair_directions(rows: list[SheetRow], directions: list[str], path: FilePath) -> list[SheetRow]:
    """Pair the forward and reverse rows of each sample, in their order. A sample has a pair for each lane."""
    samples = defaultdict[str, dict[str, list[SheetRow]]](lambda: {"forward": [], "reverse": []})
    for row, direction in zip(rows, directions, strict=True):
        by_direction = samples[row.name]
        if direction.lower() not in by_direction or row.second:
            raise ValueError(f"Line {row.line:,} of {path} needs one file, with the direction 'forward' or 'reverse'.")
        by_direction[direction.lower()].append(row)

    paired = []
    for name, by_direction in samples.items():
        forward, reverse = by_direction.values()
        if not forward or not reverse:
            paired += forward + reverse
        elif len(forward) == len(reverse):
            paired += [one._replace(second=other.first) for one, other in zip(forward, reverse, strict=True)]
        else:
            raise ValueError(
                f"{path} gives the sample {name!r} {len(forward)} forward and {len(reverse)} reverse files. Give each "
                "file its mate."
            )
    return paired
