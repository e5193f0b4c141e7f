"""Reading a table of calls."""

import pandas as pd

from q2_taxoclass.io.files import FilePath, open_input
from q2_taxoclass.io.tables import ID_COLUMNS, TOTALS, Row, cell_at, find_column
from q2_taxoclass.io.taxonomy import lineages_in, read_taxonomy_sheet
from q2_taxoclass.pipeline.table import ID_COLUMN

# The columns that are kept beside the taxon, with their titles as `column_key` spells them
NUMBER_COLUMNS = {"Confidence": ("confidence", "consensus"), "Identity": ("identity",)}
NO_NUMBER = ("", "na", "n/a", "nan", "none", "-")
TEXT_COLUMNS = {"Reason": ("reason",), "Candidates": ("candidates",)}


def read_classification(path: FilePath) -> pd.DataFrame:
    """Return `Taxon` by feature, with any `Confidence`, `Identity`, `Reason` and `Candidates` of the table."""
    with open_input(path, "FeatureData[Taxonomy]") as file:  # A pipe can be read only once.
        sheet = read_taxonomy_sheet(file, path)
        rows = list(sheet.rows)
    lineages = lineages_in(sheet._replace(rows=iter(rows)), path)
    taxa = {feature: taxon for feature, taxon in lineages.items() if taxon or feature.lower() not in TOTALS}
    calls = pd.Series(taxa, name="Taxon").rename_axis(ID_COLUMN).to_frame()

    cells_of = _cells_by_feature(rows, find_column(sheet.header, ID_COLUMNS) or 0)
    for title, keys in (NUMBER_COLUMNS | TEXT_COLUMNS).items():
        if (column := find_column(sheet.header, keys)) is None:
            continue
        calls[title] = [cell_at(cells_of.get(feature, []), column) for feature in taxa]
        if title in NUMBER_COLUMNS:
            calls[title] = _numbers(calls[title], path)
    return calls


def _numbers(cells: pd.Series, path: FilePath) -> pd.Series:
    numbers = pd.to_numeric(cells.str.replace(",", "."), "coerce")
    unread = cells[numbers.isna() & ~cells.str.lower().isin(NO_NUMBER)]
    if len(unread):
        raise ValueError(
            f"{path} gives {unread.index[0]!r:.60} the {cells.name} {unread.iloc[0]!r:.40}. Write a number such as "
            "0.95, or leave the cell blank."
        )
    return numbers


def _cells_by_feature(rows: list[Row], id_column: int) -> dict[str, list[str]]:
    """Return the first row of each feature. As in a FASTA header, an ID ends at the first space."""
    cells_of: dict[str, list[str]] = {}
    for _, cells in rows:
        for feature in cell_at(cells, id_column).removeprefix(">").split()[:1]:
            cells_of.setdefault(feature, cells)
    return cells_of
