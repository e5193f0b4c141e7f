"""Reading feature tables: BIOM, or text with the features as rows or, as DADA2 has them, as columns."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from q2_taxoclass.core.sequences import MIN_BASES
from q2_taxoclass.io.files import FilePath, open_input
from q2_taxoclass.io.tables import (
    HEAD_LINES,
    ID_COLUMNS,
    LABEL_COLUMNS,
    REMARKS,
    TOTALS,
    Row,
    column_key,
    find_column,
    read_sheet,
)

if TYPE_CHECKING:
    import biom

FEATURE_TABLES = ("FeatureTable[Frequency]", "FeatureTable[RelativeFrequency]", "FeatureTable[PresenceAbsence]")
SEQUENCE = re.compile(r"[ACGTURYKMSWBDHVN ]+", re.IGNORECASE)
NOT_COUNTS = (*LABEL_COLUMNS, *REMARKS, *TOTALS, "sequence", "sequences", "seq")
COUNT = re.compile(r"(?![1-9]\d{0,2}\.\d{3}$)\d+(\.\d*)?([eE][+-]?\d+)?")  # 1.234 may be over a thousand.
R_DATA = (b"X\n\0\0\0", b"RDX2\n", b"RDX3\n")  # how the files of saveRDS() and save() start, once decompressed


class TextTable(NamedTuple):
    """The first title and the first cell of each row are of the rows' names. The rows are read as they are used."""

    titles: list[str]
    rows: Iterator[Row]


def read_samples(path: FilePath) -> "biom.Table":
    """Return the feature table in a BIOM file, a FeatureTable .qza or a text table.

    A text table has a row for each feature and a column for each sample. If its columns are named by sequences, as in
    DADA2's sequence table, its rows are the samples.
    """
    with open_input(path, *FEATURE_TABLES[:2]) as file:
        if (table := parse_biom(file, path)) is not None:
            return table
        text_table = _text_table(file, path)
        table = _sparse_table(text_table, path)
    return table.transpose() if mostly_sequences(text_table.titles[1:]) else table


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
            return names if _is_sequence(names[0]) else names[1:]  # The first may be a title.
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


def _text_table(file: io.BufferedReader, path: FilePath) -> TextTable:
    """Return a table without its totals and its columns of remarks."""
    if file.peek(5).startswith(R_DATA):
        raise ValueError(f'{path} is in R\'s own format. Save the table as text: write.csv(seqtab, "seqtab.csv").')
    sheet = read_sheet(file, path, lambda header: len(header) > 1, rows_may_be_samples=True)
    titles = sheet.titles
    if not titles:
        first_row = next(sheet.rows, None)
        return TextTable(first_row.cells if first_row else [], sheet.rows)

    head = list(islice(sheet.rows, HEAD_LINES))
    if head and all(len(row.cells) == len(titles) + 1 for row in head):
        titles = ["", *titles]  # R's write.table() leaves the column of row names out of the header.
    keys = [column_key(title) for title in titles]
    id_column = find_column(keys, ID_COLUMNS) or 0
    count_columns = [column for column, key in enumerate(keys) if column != id_column and key not in NOT_COUNTS]
    columns = [id_column, *count_columns]
    rows = _cells_of_columns(chain(head, sheet.rows), columns, len(titles), path)
    return TextTable([titles[column] for column in columns], rows)


def _cells_of_columns(rows: Iterable[Row], columns: list[int], n_titles: int, path: FilePath) -> Iterator[Row]:
    keeps_all = columns == list(range(n_titles))
    for line, cells in rows:
        if len(cells) > n_titles:
            raise ValueError(
                f"Line {line:,} of {path} has {len(cells):,} cells, and the header has {n_titles:,}. Check that this "
                "is the right file, and that one header row names every column."
            )
        cells.extend([""] * (n_titles - len(cells)))
        if column_key(cells[columns[0]]) not in TOTALS:
            yield Row(line, cells if keeps_all else [cells[column] for column in columns])


def _sparse_table(text_table: TextTable, path: FilePath) -> "biom.Table":
    """Keep only the counts that are not zero, one row at a time: they are a few in a hundred."""
    import biom
    from scipy.sparse import csr_matrix

    column_names = text_table.titles[1:]
    row_names = []
    counts = []
    columns = []
    for row in text_table.rows:
        row_counts = _counts(row, column_names, path)
        filled = np.flatnonzero(row_counts).astype(np.int32)
        row_names.append(row.cells[0])
        counts.append(row_counts[filled])
        columns.append(filled)
    if not row_names or not column_names:
        raise ValueError(f"{path} has no counts. Give BIOM, or a table with a header and a row for each feature.")
    for names in row_names, column_names:
        name, n_uses = Counter(names).most_common(1)[0]
        if n_uses > 1:
            raise ValueError(f"{path} has two rows or columns called {name!r:.60}. Give each its own name.")

    row_starts = np.cumsum([0, *map(len, counts)])
    shape = len(row_names), len(column_names)
    matrix = csr_matrix((np.concatenate(counts), np.concatenate(columns), row_starts), shape)
    return biom.Table(matrix, row_names, column_names)


def _counts(row: Row, column_names: list[str], path: FilePath) -> np.ndarray:
    counts = np.fromiter(map(_count, row.cells[1:]), float)
    if np.isnan(counts).any():
        column = int(np.isnan(counts).argmax())
        raise ValueError(
            f"Line {row.line:,} of {path} has {row.cells[column + 1]!r:.40} in the column "
            f"{column_names[column]!r:.40}. Give every cell a plain count, such as 0 or 1234, and remove any column "
            "that holds no counts."
        )
    return counts


@lru_cache(1 << 14)  # Nearly all the cells of a table are a few thousand small numbers.
def _count(text: str) -> float:
    return float(text) if COUNT.fullmatch(text) else np.nan


def _is_sequence(name: str) -> bool:
    return len(name) >= MIN_BASES and bool(SEQUENCE.fullmatch(name))


def mostly_sequences(names: list[str]) -> bool:
    return bool(names) and sum(map(_is_sequence, names)) >= len(names) / 2
