"""Reading a table of calls."""

import pandas as pd

from q2_taxoclass.io.files import FilePath, open_input
from q2_taxoclass.io.tables import ID_COLUMNS, LABEL_COLUMNS, TOTALS, column_key, find_column, read_sheet
from q2_taxoclass.io.taxonomy import read_taxonomy
from q2_taxoclass.pipeline.table import ID_COLUMN

EXTRAS = {
    "Confidence": ("confidence", "consensus"),
    "Identity": ("identity",),
    "Reason": ("reason",),
    "Candidates": ("candidates",),
}


def read_classification(path: FilePath) -> pd.DataFrame:
    """Return `Taxon` by feature, with any `Confidence`, `Identity`, `Reason` and `Candidates` of the table."""
    calls = pd.Series(read_taxonomy(path), name="Taxon").rename_axis(ID_COLUMN).to_frame()
    with open_input(path, "FeatureData[Taxonomy]") as file:
        sheet = read_sheet(
            file, path, lambda keys: find_column(keys, (*LABEL_COLUMNS, column_key(ID_COLUMN))) is not None
        )
        cells = (
            pd.DataFrame([row.cells for row in sheet.rows]).reindex(columns=range(len(sheet.header) or 1)).fillna("")
        )
    calls = calls[(calls["Taxon"] != "") | ~calls.index.str.lower().isin(TOTALS)].copy()
    ids = find_column(sheet.header, ID_COLUMNS) or 0
    cells = cells.drop_duplicates(ids).set_index(ids, drop=False).reindex(calls.index, fill_value="")
    for title, keys in EXTRAS.items():
        if (column := find_column(sheet.header, keys)) is not None:
            is_number = title in ("Confidence", "Identity")
            calls[title] = pd.to_numeric(cells[column].str.replace(",", "."), "coerce") if is_number else cells[column]
    return calls
