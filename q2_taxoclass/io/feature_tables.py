"""Reading feature tables: BIOM, or text with the features as rows or, as DADA2 has them, as columns."""

import io
import json
import re
from typing import TYPE_CHECKING

from q2_taxoclass.core.sequences import MIN_BASES
from q2_taxoclass.io.files import FilePath, open_input
from q2_taxoclass.io.tables import ID_COLUMNS, LABEL_COLUMNS, REMARKS, TOTALS, Row, column_key, find_column, read_sheet

if TYPE_CHECKING:
    import biom

FEATURE_TABLES = ("FeatureTable[Frequency]", "FeatureTable[RelativeFrequency]", "FeatureTable[PresenceAbsence]")
SEQUENCE = re.compile(r"[ACGTURYKMSWBDHVN ]+", re.IGNORECASE)
NOT_COUNTS = (*LABEL_COLUMNS, *REMARKS, *TOTALS, "sequence", "sequences", "seq")
COUNT = re.compile(r"(?![1-9]\d{0,2}\.\d{3}$)\d+(\.\d*)?([eE][+-]?\d+)?")  # 1.234 may be over a thousand.
R_DATA = (b"X\n\0\0\0", b"RDX2\n", b"RDX3\n")  # how the files of saveRDS() and save() start, once decompressed


def read_samples(path: FilePath) -> "biom.Table":
    """Return the feature table in a BIOM file, a FeatureTable .qza or a text table.

    A text table has a row for each feature and a column for each sample. If its columns are named by sequences, as in
    DADA2's sequence table, its rows are the samples.
    """
    import biom
    import numpy as np

    with open_input(path, *FEATURE_TABLES[:2]) as file:
        if (table := parse_biom(file, path)) is not None:
            return table
        titles, rows = _text_table(file, path)
    if not rows or len(titles) < 2:
        raise ValueError(f"{path} has no counts. Give BIOM, or a table with a header and a row for each feature.")
    counts = np.array([_counts(row, titles, path) for row in rows])
    ids = [row.cells[0] for row in rows], titles[1:]
    for names in ids:
        if len(set(names)) < len(names):
            twice = next(name for i, name in enumerate(names) if name in names[:i])
            raise ValueError(f"{path} has two rows or columns called {twice!r:.60}. Give each its own name.")
    table = biom.Table(counts, *ids)
    return table.transpose() if mostly_sequences(ids[1]) else table


def sequences_of_table(file: io.BufferedReader, path: FilePath) -> list[str]:
    """Return the sequences that name the columns or the rows of a table, or nothing if it is no such table."""
    if (table := parse_biom(file, path)) is not None:
        features = table.ids("observation").tolist()
        if features and not mostly_sequences(features):
            raise ValueError(
                f"The feature IDs of the table, such as {features[0]!r:.60}, are not sequences. Give the "
                "representative sequences that were made with it."
            )
        return features
    titles, rows = _text_table(file, path)
    first_cells = [*titles[:1], *(row.cells[0] for row in rows)]
    if any(cell.startswith((">", "@")) for cell in first_cells):  # FASTA or FASTQ, below some other text
        return []
    for names in titles, first_cells:
        if mostly_sequences(names):
            return [name for i, name in enumerate(names) if i or _is_sequence(name)]  # The first may be a title.
    return []


def parse_biom(file: io.BufferedReader, path: FilePath) -> "biom.Table | None":
    """Return the table in a BIOM file of version 1 or 2, or None, having read nothing, if the file is not BIOM."""
    start = file.peek(4)
    if not start.startswith((b"\x89HDF", b"{")):
        return None
    import biom
    import h5py

    content = file.read()
    try:
        if start.startswith(b"{"):
            return biom.Table.from_json(json.loads(content))
        with h5py.File(io.BytesIO(content)) as hdf5:
            return biom.Table.from_hdf5(hdf5)
    except (OSError, KeyError, TypeError, ValueError, biom.exception.TableException) as error:
        raise ValueError(f"{path} is not a valid BIOM table ({error}). Copy or export it again.") from None


def _text_table(file: io.BufferedReader, path: FilePath) -> tuple[list[str], list[Row]]:
    """Return the titles and the rows, with the rows' names first, and without totals or columns of remarks."""
    if file.peek(5).startswith(R_DATA):
        raise ValueError(f'{path} is in R\'s own format. Save the table as text: write.csv(seqtab, "seqtab.csv").')
    sheet = read_sheet(file, path, lambda names: len(names) > 1)
    titles, rows = sheet.titles, list(sheet.rows)
    if not titles:
        return rows[0].cells if rows else [], rows[1:]
    if rows and all(len(row.cells) == len(titles) + 1 for row in rows):
        titles = ["", *titles]  # R's write.table() leaves the column of row names out of the header.
    if long := next((row for row in rows if len(row.cells) > len(titles)), None):
        raise ValueError(
            f"Line {long.line:,} of {path} has {len(long.cells):,} cells, and the header has {len(titles):,}. Check "
            "that this is the right file, and that one header row names every column."
        )
    keys = [column_key(title) for title in titles]
    first = find_column(keys, ID_COLUMNS) or 0
    columns = [first, *(i for i, key in enumerate(keys) if i != first and key not in NOT_COUNTS)]
    rows = [Row(line, [cells[i] if i < len(cells) else "" for i in columns]) for line, cells in rows]
    return [titles[i] for i in columns], [row for row in rows if column_key(row.cells[0]) not in TOTALS]


def _counts(row: Row, titles: list[str], path: FilePath) -> list[float]:
    for title, text in zip(titles[1:], row.cells[1:], strict=True):
        if text != "0" and not COUNT.fullmatch(text):
            raise ValueError(
                f"Line {row.line:,} of {path} has {text!r:.40} in the column {title!r:.40}. Give every cell a plain "
                "count, such as 0 or 1234, and remove any column that holds no counts."
            )
    return list(map(float, row.cells[1:]))


def _is_sequence(name: str) -> bool:
    return len(name) >= MIN_BASES and bool(SEQUENCE.fullmatch(name))


def mostly_sequences(names: list[str]) -> bool:
    return 2 * sum(map(_is_sequence, names)) >= max(len(names), 1)
