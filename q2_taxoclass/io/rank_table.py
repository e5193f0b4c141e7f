"""The result table with a column for each rank, as phyloseq and spreadsheets want it."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from q2_taxoclass.core.call_text import CallText
from q2_taxoclass.core.calls import Group
from q2_taxoclass.core.names import parse_name
from q2_taxoclass.io.result_table import as_text
from q2_taxoclass.pipeline.table import Table

NO_NAME = "NA"  # R's missing value


def rank_cells(names: list[str], n_columns: int) -> list[str]:
    """Return the cells for a call's names by rank: without prefixes, safe for a spreadsheet, and filled up."""
    cells = [as_text(parse_name(name).bare) or NO_NAME for name in names]
    return cells + [NO_NAME] * (n_columns - len(cells))


def split_by_rank(parts: Iterable[Table], text: CallText, details: bool) -> Iterator[Table]:
    """Replace the Taxon column of each part by the name at each rank, without its prefix.

    If some names have no rank, as among SILVA's eukaryotes, the whole lineage follows the ranks. Users take
    all columns but Confidence and Strand for ranks, so the others are left out unless `details` were asked for.
    """
    titles, column_of_node = text.taxonomy.columns
    has_unranked_names = (column_of_node < 0).any()

    @cache
    def cells_of(clade: int, group: Group | None, reason: int) -> list[str]:
        return rank_cells(text.by_rank(clade, group, reason), len(titles))

    for part in parts:
        assert part.calls is not None
        rows = list(map(cells_of, part.calls.clades.tolist(), part.calls.groups, part.calls.reasons.tolist()))
        columns = dict(zip(titles, np.array(rows, object).T, strict=True))
        if has_unranked_names:
            columns["Lineage"] = np.array(list(map(as_text, part.columns["Taxon"])), object)
        for title, values in part.columns.items():
            if title in ("Confidence", "Strand") or (details and title != "Taxon"):
                columns[title] = values
        yield Table(part.ids, columns)
