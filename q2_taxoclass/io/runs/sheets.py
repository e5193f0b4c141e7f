"""Manifests, which list each sample's files, and sample sheets, which name each barcode."""

from typing import IO, NamedTuple

from q2_taxoclass.io.files import FilePath
from q2_taxoclass.io.tables import find_column, read_sheet

# The titles of QIIME 2, nf-core, MinKNOW, SMRT Link and Illumina, as `column_key` spells them
NAMES = ("alias", "biosamplename", "biosample", "samplename", "sampleid", "sample", "id", "name")
PATHS = ("filepath", "filename", "file", "path", "fastq", "reads", "folder")
FIRSTS = ("absolutefilepath", "forwardabsolutefilepath", "fastq1", "forwardreads", "forward", "r1", "read1", *PATHS)
SECONDS = ("reverseabsolutefilepath", "fastq2", "reversereads", "reverse", "r2", "read2")
KEYS = ("barcode", "barcodename", "barcodes", "sampleid")


class Entry(NamedTuple):
    """A row has a path, or else the name that a sample's files have."""

    name: str
    first: str = ""
    second: str = ""
    key: str = ""


def is_sheet(header: list[str]) -> bool:
    name = find_column(header, NAMES)
    return name is not None and any(find_column(header, one) not in (None, name) for one in (FIRSTS, KEYS))


def read_entries(file: IO[bytes], path: FilePath) -> list[Entry]:
    sheet = read_sheet(file, path, is_sheet)
    if not sheet.header:
        raise ValueError(
            f"{path} is no sample sheet. It needs a header with the column 'sample-id', and then 'file', or 'forward' "
            "and 'reverse', or 'barcode'."
        )
    columns = [find_column(sheet.header, one) for one in (NAMES, FIRSTS, SECONDS, KEYS, ["direction"])]
    entries, forward = list[Entry](), dict[str, int]()
    reverse: list[Entry] = []
    for line, cells in sheet.rows:
        if cells[0].startswith("["):  # the next section of an Illumina sheet
            break
        *fields, direction = ("" if one is None else "".join(cells[one : one + 1]) for one in columns)
        entry = Entry(fields[0] or fields[3], *fields[1:])
        if not entry.name or not (entry.first or (entry.key and columns[1] is None)):
            raise ValueError(f"Line {line:,} of {path} lacks a sample's name, or its file or barcode: {cells!r:.150}.")
        if direction.lower() == "reverse":
            reverse.append(entry)
        else:
            forward[entry.name] = len(entries)
            entries.append(entry)
    for entry in reverse:
        if entry.name in forward:
            entries[forward[entry.name]] = entries[forward[entry.name]]._replace(second=entry.first)
        else:
            entries.append(entry)
    return entries
