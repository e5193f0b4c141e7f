"""Reading taxonomy tables."""

import re
import sys
from typing import IO

from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.taxonomy import Lineages, label_key
from q2_taxoclass.io.files import FilePath, open_input
from q2_taxoclass.io.lineages import NOT_A_RANK, check_tree, rank_of_column, standard_lineages
from q2_taxoclass.io.sintax import with_sintax_header
from q2_taxoclass.io.tables import ID_COLUMNS, LABEL_COLUMNS, Row, Sheet, find_column, read_sheet

MISSING = ("", "NA")
ALTERNATIVES = " | "


def read_taxonomy(path: FilePath) -> Lineages:
    """Return the lineage of each ID in a table or a FeatureData[Taxonomy] .qza.

    The table has IDs and then lineages, or one named column per rank. A header is otherwise optional.
    """
    with open_input(path, "FeatureData[Taxonomy]") as file:
        return lineages_in(read_taxonomy_sheet(file, path), path)


def read_taxonomy_sheet(file: IO[bytes], path: FilePath) -> Sheet:
    return with_sintax_header(read_sheet(file, path, _is_header), path)


def lineages_in(sheet: Sheet, path: FilePath) -> Lineages:
    rows, has_header, ranks = _labelled_rows(sheet, path)
    labels = Lineages(ranks=ranks)
    labels.path = path
    lineages = standard_lineages(dict.fromkeys(label for _, _, label in rows))
    for line, name, label in rows:
        label = lineages[label]
        earlier = labels.setdefault(name, label)
        if earlier != label and label_key(earlier) != label_key(label) and (has_header or (earlier and label)):
            raise ValueError(
                f"Duplicate ID: line {line:,} of {path} gives {name!r} the taxonomy {label!r}, and an "
                f"earlier line gave it {earlier!r}. Keep one row for each sequence."
            )
    check_tree(dict.fromkeys(lineages.values()), path)
    return labels


def read_expected_taxonomy(path: FilePath) -> dict[str, list[str]]:
    """Like `read_taxonomy`, but an ID may have several lineages: in several rows, or in one cell with ' | ' between."""
    with open_input(path, "FeatureData[Taxonomy]") as file:
        rows, _, _ = _labelled_rows(read_taxonomy_sheet(file, path), path)
    pairs = []
    for _, name, cell in rows:
        pairs += [(name, label) for label in (cell.split(ALTERNATIVES) if ";" in cell else [cell])]
    lineages = standard_lineages(dict.fromkeys(label for _, label in pairs))
    expected: dict[str, list[str]] = {}
    for name, label in pairs:
        expected.setdefault(name, []).append(lineages[label])
    return expected


def _labelled_rows(sheet: Sheet, path: FilePath) -> tuple[list[tuple[int, str, str]], bool, list[Rank] | None]:
    """Return (line, ID, label) for each row, whether the table has a header, and the ranks if that names them."""
    titles, header, rows, separator = sheet
    if not header:
        id_column, label_columns = 0, [1]
    elif (label_column := find_column(header, LABEL_COLUMNS)) is not None:
        id_column, label_columns = _id_column(header, [label_column]), [label_column]
    else:
        if rank_of_column(header[0]) is not None and find_column(header, ID_COLUMNS) is None:
            header.insert(0, "")  # R leaves the column of row names out of the header.
            titles.insert(0, "")
        rows = iter(listed := list(rows))
        id_column, label_columns = _rank_columns(sheet, listed, path)

    labelled = []
    for line, cells in rows:
        if separator in (";", "|") and len(cells) > 2 and label_columns == [max(len(header) - 1, 1)]:
            cells[label_columns[0] :] = [";".join(cells[label_columns[0] :])]  # The lineage was not quoted.
        if len(cells) > (len(header) or 2) and not _has_known_extras(header, cells, separator):
            raise ValueError(
                f"Line {line:,} of {path} has {len(cells)} columns, and it is not clear which hold the lineage: "
                f"{cells!r:.150}. Add a header that names a 'Taxon' column or the ranks, and put quotes around "
                "any lineage that contains the separator."
            )
        if len(label_columns) == 1:
            label = _name(cells, label_columns[0])
        else:
            label = ";".join(_name(cells, column) for column in label_columns).rstrip(";")
        if words := "".join(cells[id_column : id_column + 1]).removeprefix(">").split():
            labelled.append((line, words[0], sys.intern(label)))
    if not any(label for _, _, label in labelled):
        raise ValueError(f"{path} has no taxonomy rows. Each row needs a sequence ID, a tab and a lineage.")
    numbers = [rank_of_column(header[column]) or len(Rank) for column in label_columns] if header else [len(Rank)]
    return labelled, bool(header), list(map(Rank, numbers)) if max(numbers) < len(Rank) else None


def _is_header(names: list[str]) -> bool:
    has_ranks = len({rank_of_column(name) for name in names} - {None}) > 1
    return has_ranks or (len(names) > 1 and not set(names).isdisjoint(LABEL_COLUMNS))


def _id_column(header: list[str], label_columns: list[int]) -> int:
    named = find_column(header, ID_COLUMNS)
    return int(0 in label_columns) if named is None else named


def _rank_columns(sheet: Sheet, rows: list[Row], path: FilePath) -> tuple[int, list[int]]:
    """Return the column of the IDs, and the columns of the ranks that are in use, from the top down."""
    ranks = {i: rank for i, name in enumerate(sheet.header) if (rank := rank_of_column(name)) is not None}
    id_column = _id_column(sheet.header, list(ranks))
    if len(set(ranks.values())) < len(ranks):
        titles = [sheet.titles[i] for i in ranks if list(ranks.values()).count(ranks[i]) > 1]
        raise ValueError(f"{path} has more than one column for a rank: {titles}. Keep one.")
    # A column of names among the ranks, or next to them, may be a rank whose title we do not know.
    for column in range(max(min(ranks) - 1, 0), min(max(ranks) + 2, len(sheet.header))):
        if column not in (*ranks, id_column) and not NOT_A_RANK.fullmatch(sheet.header[column]):
            names = (_name(cells, column) for _, cells in rows)
            if name := next((name for name in names if not re.fullmatch(r"[\d\s.,%eE+-]*", name)), None):
                raise ValueError(
                    f"It is not clear whether the column {sheet.titles[column]!r} of {path}, which holds {name!r:.60}, "
                    "is a rank. If it is, give it the rank's name as its title, or call all the ranks Rank1, Rank2 "
                    "and so on. Otherwise remove it, or call it Notes."
                )
    in_use = [column for column in ranks if any(_name(cells, column) for _, cells in rows)]
    return id_column, sorted(in_use, key=ranks.__getitem__)


def _name(cells: list[str], column: int) -> str:
    return "" if column >= len(cells) or cells[column] in MISSING else cells[column]


def _has_known_extras(header: list[str], cells: list[str], separator: str | None) -> bool:
    """Tell whether surplus cells surely are not part of the lineage, as a confidence after a tab is not."""
    return separator == "\t" and not header and bool(re.search(r"[;|]|,[a-z]:", cells[1]))
