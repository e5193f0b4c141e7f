"""Reading a table of candidates."""

import pandas as pd

from q2_taxoclass.io.files import FilePath, open_input
from q2_taxoclass.io.tables import find_column, read_sheet


def read_candidates(path: FilePath) -> pd.DataFrame:
    """Return a table for `cross_validate`. Its 'id' column, or else its first, names each candidate."""
    with open_input(path, "ImmutableMetadata") as file:
        sheet = read_sheet(file, path, lambda header: len(header) > 1 and "method" in header)
        rows = list(sheet.rows)
    if not sheet.header:
        raise ValueError(f"{path} has no header. Name the first column 'id', and another 'method'.")
    records = []
    for line, cells in rows:
        if len(cells) > len(sheet.header):
            raise ValueError(f"Line {line} of {path} has more cells than the header: {cells}. Name every column.")
        records.append(dict(zip(sheet.titles, cells, strict=False)))
    id_column = find_column(sheet.header, ["id"]) or 0
    return pd.DataFrame(records, columns=sheet.titles).set_index(sheet.titles[id_column])
