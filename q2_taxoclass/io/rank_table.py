"""The result table with a column for each rank, as phyloseq and spreadsheets want it."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from q2_taxoclass.core.names import parse_name
from q2_taxoclass.io.result_table import as_text
from q2_taxoclass.pipeline.stops import Explainer
from q2_taxoclass.pipeline.table import Table

NO_NAME = "NA"  # R's missing value


def split_by_rank(parts: Iterable[Table], explainer: Explainer, details: bool) -> Iterator[Table]:
    """Replace the Taxon column of each part by the name at each rank, without its prefix.

    If some names have no rank, as among SILVA's eukaryotes, the whole lineage follows the ranks. Users take
    all columns but Confidence and Strand for ranks, so the others are left out unless `details` were asked for.
    """
    titles, columns = explainer.taxonomy.columns

    @cache
    def names_of(label: str) -> list[str]:
        names = [as_text(parse_name(name).bare) or NO_NAME for name in explainer.by_rank(label)]
        return names + [NO_NAME] * (len(titles) - len(names))

    for part in parts:
        others = {
            name: one for name, one in part.columns.items() if details or name in ("Taxon", "Confidence", "Strand")
        }
        labels = others.pop("Taxon")
        ranks = dict(zip(titles, np.array(list(map(names_of, labels)), object).T, strict=True))
        if (columns < 0).any():
            ranks["Lineage"] = np.array(list(map(as_text, labels)), object)
        yield Table(part.ids, ranks | others)
