"""Reading a checklist of names."""

import re

from q2_taxoclass.io.files import FilePath, open_input
from q2_taxoclass.io.tables import NAME_COLUMNS, cell_at, column_key, find_column, read_sheet

EPITHET_COLUMNS = ("species", "speciesname", "specificepithet", "epithet")
# A row's name is in the first of these columns that it fills. 'Species' may hold common names beside a better column.
COLUMNS_BY_PREFERENCE = (*NAME_COLUMNS, "specificepithet", "epithet", "genus")
# GBIF and OBIS give the accepted name under 'species', and the name of the record, which may be a synonym, before it.
OCCURRENCE_COLUMNS = ("taxonkey", "gbifid", "aphiaid")
BINOMIAL = re.compile(r"[A-Z][a-z]+[\s_][a-z]{3}")
THREE_LETTERS = re.compile(r"[^\W\d_]{3}")


def read_checklist(path: FilePath) -> list[str]:
    """Return the names in a file that has one on each line, or in a table's column such as 'Scientific name'."""
    with open_input(path) as file:
        sheet = read_sheet(file, path, lambda header: find_column(header, COLUMNS_BY_PREFERENCE) is not None)
        rows = [row.cells for row in sheet.rows]
    if not sheet.header and sheet.separator in (None, ";", "|"):  # Each line is one name, or one lineage.
        rows = [[(sheet.separator or " ").join(cells)] for cells in rows]
    return names_in(sheet.titles, rows)


def names_in(titles: list[str], rows: list[list[str]]) -> list[str]:
    """Take each row's name from a column with a known title, or one of species, or else its first cell with a word."""
    header = [column_key(title) for title in titles]
    preferred: tuple[str, ...] = COLUMNS_BY_PREFERENCE
    if find_column(header, OCCURRENCE_COLUMNS) is not None:
        preferred = ("species", *preferred)
    columns = {key: header.index(key) for key in preferred if key in header}
    if "name" in columns and len(columns) > 1:  # Beside a column of scientific names, it has the common ones.
        del columns["name"]

    if columns:
        names = (_name_in_columns(cells, columns) for cells in rows)
    elif (column := _first_column_of_binomials(rows)) is not None:
        names = (cell_at(cells, column) for cells in rows)
    else:
        names = (next(filter(THREE_LETTERS.search, cells), "") for cells in rows)
    return [name for name in names if name]


def _first_column_of_binomials(rows: list[list[str]]) -> int | None:
    """Find the species among columns without known titles, for an earlier one may have their families."""
    for column in range(max(map(len, rows), default=0)):
        n_binomials = sum(bool(BINOMIAL.match(cell_at(cells, column))) for cells in rows)
        if n_binomials > len(rows) / 2:
            return column
    return None


def _name_in_columns(cells: list[str], columns: dict[str, int]) -> str:
    genus = cell_at(cells, columns.get("genus"))
    for key, column in columns.items():
        name = cell_at(cells, column).strip()
        if name in ("", "NA"):
            continue
        if key in EPITHET_COLUMNS and _lacks_genus(name, genus):
            return f"{genus} {name.removeprefix(f'{genus[0]}.').strip()}"
        return name
    return ""


def _lacks_genus(name: str, genus: str) -> bool:
    """Tell 'morhua' and 'G. morhua' from a binomial, which has another genus than its row if it is a synonym."""
    first_word, *other_words = name.replace("_", " ").split() or [""]
    if not genus or (first_word.lower() == genus.lower() and other_words):
        return False
    return not other_words or first_word.islower() or first_word == f"{genus[0]}."
