"""Reading taxonomy tables."""

import re
import sys
from collections.abc import Iterable
from itertools import chain, dropwhile, islice
from typing import IO, NamedTuple

from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.taxonomy import Lineages, label_key
from q2_taxoclass.data.catalogue import CATALOGUE
from q2_taxoclass.io.files import FilePath, open_input
from q2_taxoclass.io.lineages import NOT_A_RANK, check_tree, rank_of_column, standard_lineages
from q2_taxoclass.io.sintax import with_sintax_header
from q2_taxoclass.io.tables import (
    HEAD_LINES,
    ID_COLUMNS,
    LABEL_COLUMNS,
    Row,
    Sheet,
    cell_at,
    column_key,
    find_column,
    read_sheet,
)

MISSING = ("", "NA")
ALTERNATIVES = " | "
REFERENCE_COLUMN = "Reference"  # in which get-reference writes the name of the reference
NUMBER_OR_NOTHING = re.compile(r"[\d\s.,%eE+-]*")
RANK_SEPARATOR = re.compile(r"[;|]|,[a-z]:")


class LabelledRow(NamedTuple):
    line: int
    id: str
    label: str


class LabelledTable(NamedTuple):
    rows: list[LabelledRow]
    ranks: list[Rank] | None  # if the titles of the columns name them
    reference_name: str | None  # if every row says that it is from the same reference of the catalogue


class TaxonomyColumns(NamedTuple):
    """Which columns of a table hold what."""

    id: int
    label: list[int]  # the one that has whole lineages, or those of the ranks from the top down


def read_taxonomy(path: FilePath) -> Lineages:
    """Return the lineage of each ID in a table or a FeatureData[Taxonomy] .qza.

    The table has IDs and then lineages, or one named column per rank. A header is otherwise optional.
    """
    with open_input(path, "FeatureData[Taxonomy]") as file:
        return lineages_in(read_taxonomy_sheet(file, path), path)


def read_taxonomy_sheet(file: IO[bytes], path: FilePath) -> Sheet:
    return with_sintax_header(_without_title(read_sheet(file, path, _is_header)), path)


def _without_title(sheet: Sheet) -> Sheet:
    """Leave out a title above a table that has no header.

    A row without a lineage is that of an unassigned read, unless it has several words where the other IDs have one.
    """
    if sheet.header:
        return sheet
    head = list(islice(sheet.rows, HEAD_LINES))
    if not any(" " in row.cells[0] for row in head if len(row.cells) > 1):
        head = list(dropwhile(lambda row: len(row.cells) == 1 and " " in row.cells[0], head))
    return sheet._replace(rows=chain(head, sheet.rows))


def lineages_in(sheet: Sheet, path: FilePath) -> Lineages:
    table = _labelled_table(sheet, path)
    standard = standard_lineages(dict.fromkeys(row.label for row in table.rows))
    lineages = Lineages(ranks=table.ranks)
    lineages.path = path
    lineages.reference_name = table.reference_name
    for row in table.rows:
        label = standard[row.label]
        earlier = lineages.setdefault(row.id, label)
        if earlier == label or label_key(earlier) == label_key(label):
            continue
        # Without a header, a row that has no lineage may be a title or a remark.
        if sheet.header or (earlier and label):
            raise ValueError(
                f"Duplicate ID: line {row.line:,} of {path} gives {row.id!r} the taxonomy {label!r}, and an "
                f"earlier line gave it {earlier!r}. Keep one row for each sequence."
            )
    check_tree(dict.fromkeys(standard.values()), path)
    return lineages


def read_expected_taxonomy(path: FilePath) -> dict[str, list[str]]:
    """Like `read_taxonomy`, but an ID may have several lineages: in several rows, or in one cell with ' | ' between."""
    with open_input(path, "FeatureData[Taxonomy]") as file:
        rows = _labelled_table(read_taxonomy_sheet(file, path), path).rows
    pairs = [(row.id, label) for row in rows for label in _alternatives(row.label)]
    standard = standard_lineages(dict.fromkeys(label for _, label in pairs))
    expected: dict[str, list[str]] = {}
    for name, label in pairs:
        expected.setdefault(name, []).append(standard[label])
    return expected


def _alternatives(cell: str) -> list[str]:
    """Split a cell into its lineages. In one that has no semicolon, the bars separate ranks."""
    return cell.split(ALTERNATIVES) if ";" in cell else [cell]


def _is_header(names: list[str]) -> bool:
    n_ranks = len({rank_of_column(name) for name in names} - {None})
    has_label_column = not set(names).isdisjoint(LABEL_COLUMNS)
    return n_ranks > 1 or (has_label_column and len(names) > 1)


def _labelled_table(sheet: Sheet, path: FilePath) -> LabelledTable:
    rows: Iterable[Row] = sheet.rows
    if not sheet.header:
        columns = TaxonomyColumns(id=0, label=[1])
    elif (label_column := find_column(sheet.header, LABEL_COLUMNS)) is not None:
        columns = TaxonomyColumns(_id_column(sheet.header, [label_column]), [label_column])
    else:
        if rank_of_column(sheet.header[0]) is not None and find_column(sheet.header, ID_COLUMNS) is None:
            # R leaves the column of row names out of the header.
            sheet = sheet._replace(header=["", *sheet.header], titles=["", *sheet.titles])
        rows = list(rows)
        columns = _rank_columns(sheet, rows, path)

    labelled = []
    reference_column = find_column(sheet.header, [column_key(REFERENCE_COLUMN)])
    references = set()
    for row in rows:
        cells = _checked_cells(row, sheet, columns, path)
        if len(columns.label) == 1:
            label = _name(cells, columns.label[0])
        else:
            label = ";".join(_name(cells, column) for column in columns.label).rstrip(";")
        id_words = cell_at(cells, columns.id).removeprefix(">").split()
        if id_words:
            labelled.append(LabelledRow(row.line, id_words[0], sys.intern(label)))
            references.add(cell_at(cells, reference_column))
    if not any(row.label for row in labelled):
        raise ValueError(f"{path} has no taxonomy rows. Each row needs a sequence ID, a tab and a lineage.")
    reference_name = references.pop() if len(references) == 1 and references <= CATALOGUE.keys() else None
    return LabelledTable(labelled, _titled_ranks(sheet.header, columns), reference_name)


def _checked_cells(row: Row, sheet: Sheet, columns: TaxonomyColumns, path: FilePath) -> list[str]:
    """Return a row's cells, having made sure that no part of the lineage lies in a surplus one."""
    cells = row.cells
    n_columns = len(sheet.header) or 2
    if len(cells) <= n_columns:
        return cells
    last = n_columns - 1
    if sheet.separator in (";", "|") and columns.label == [last]:  # The lineage was not put in quotes.
        return [*cells[:last], ";".join(cells[last:])]
    if sheet.separator == "\t" and not sheet.header and RANK_SEPARATOR.search(cells[1]):
        return cells  # The lineage is whole, and something such as a confidence follows it.
    raise ValueError(
        f"Line {row.line:,} of {path} has {len(cells)} columns, and it is not clear which hold the lineage: "
        f"{cells!r:.150}. Add a header that names a 'Taxon' column or the ranks, and put quotes around "
        "any lineage that contains the separator."
    )


def _titled_ranks(header: list[str], columns: TaxonomyColumns) -> list[Rank] | None:
    """Return the rank of each column of names, unless one is titled by number or not at all."""
    numbers = [rank_of_column(cell_at(header, column)) for column in columns.label]
    ranks = [Rank(number) for number in numbers if number is not None and number < len(Rank)]
    return ranks if len(ranks) == len(numbers) else None


def _id_column(header: list[str], label_columns: list[int]) -> int:
    titled = find_column(header, ID_COLUMNS)
    if titled is not None:
        return titled
    return 1 if 0 in label_columns else 0


def _rank_columns(sheet: Sheet, rows: list[Row], path: FilePath) -> TaxonomyColumns:
    """Return the columns of a table that has one for each rank. Those that are empty throughout are left out."""
    rank_of = {column: rank for column, key in enumerate(sheet.header) if (rank := rank_of_column(key)) is not None}
    id_column = _id_column(sheet.header, list(rank_of))
    ranks = list(rank_of.values())
    repeated = [sheet.titles[column] for column, rank in rank_of.items() if ranks.count(rank) > 1]
    if repeated:
        raise ValueError(f"{path} has more than one column for a rank: {repeated}. Keep one.")

    # A column of names among the ranks, or next to them, may be a rank whose title we do not know.
    first = max(min(rank_of) - 1, 0)
    last = min(max(rank_of) + 1, len(sheet.header) - 1)
    for column in range(first, last + 1):
        if column in rank_of or column == id_column or NOT_A_RANK.fullmatch(sheet.header[column]):
            continue
        cells = (_name(row.cells, column) for row in rows)
        name = next((cell for cell in cells if not NUMBER_OR_NOTHING.fullmatch(cell)), None)
        if name:
            raise ValueError(
                f"It is not clear whether the column {sheet.titles[column]!r} of {path}, which holds {name!r:.60}, "
                "is a rank. If it is, give it the rank's name as its title, or call all the ranks Rank1, Rank2 "
                "and so on. Otherwise remove it, or call it Notes."
            )
    in_use = [column for column in rank_of if any(_name(row.cells, column) for row in rows)]
    return TaxonomyColumns(id_column, sorted(in_use, key=rank_of.__getitem__))


def _name(cells: list[str], column: int) -> str:
    cell = cell_at(cells, column)
    return "" if cell in MISSING else cell
