"""Reading a table of candidates."""

import pandas as pd

from q2_taxoclass.io.files import FilePath, open_input
from q2_taxoclass.io.tables import find_column, read_sheet


def read_candidates(path: FilePath) -> pd.DataFrame:
    """Return a table for `cross_validate`. Its 'id' column, or else its first, names each candidate."""
    with open_input(path, "ImmutableMetadata") as file:
        sheet = read_sheet(file, path, lambda names: len(names) > 1 and "method" in names)
        rows = list(sheet.rows)
    if not sheet.header:
        raise ValueError(f"{path} has no header. Name the first column 'id', and another 'method'.")
    for line, cells in rows:
        if len(cells) > len(sheet.header):
            raise ValueError(f"Line {line} of {path} has more cells than the header: {cells}. Name every column.")
    return pd.DataFrame(
        [dict(zip(sheet.titles, row.cells, strict=False)) for row in rows], columns=sheet.titles
    ).set_index(sheet.titles[find_column(sheet.header, ["id"]) or 0])
