"""Reading a checklist of names."""

import re

from q2_taxoclass.io.files import FilePath, open_input
from q2_taxoclass.io.tables import LABEL_COLUMNS, column_key, find_column, read_sheet

NAME_COLUMNS = ("scientificname", "latinname", "speciesname", "taxonname", "species", *LABEL_COLUMNS, "taxa", "name")


def read_checklist(path: FilePath) -> list[str]:
    """Return the names in a file that has one on each line, or in a table's column such as 'Scientific name'."""
    with open_input(path) as file:
        sheet = read_sheet(file, path, lambda keys: find_column(keys, (*NAME_COLUMNS, "genus")) is not None)
        rows = [cells for _, cells in sheet.rows]
    if sheet.separator in (None, ";") and len(sheet.titles) < 2:  # Each line is one name, or one lineage.
        rows = [[(sheet.separator or " ").join(cells)] for cells in rows]
    return names_in(sheet.titles, rows)


def names_in(titles: list[str], rows: list[list[str]]) -> list[str]:
    """Take each row's name from the column of names, or else from its first cell that has a word."""
    header, names = list(map(column_key, titles)), []
    column, genus_column = find_column(header, NAME_COLUMNS), find_column(header, ["genus"])
    for cells in rows:
        name, genus = ("" if one is None else "".join(cells[one : one + 1]) for one in (column, genus_column))
        if column is None and genus_column is None:
            name = next((cell for cell in cells if re.search(r"[^\W\d_]{3}", cell)), "")
        names.append(name if name.lower().startswith(genus.lower()) else f"{genus} {name}".strip())
    return list(filter(None, names))
