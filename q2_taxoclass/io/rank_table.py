"""The result table with a column for each rank, as phyloseq and spreadsheets want it."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from q2_taxoclass.core.names import parse_name
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.io.result_table import as_text
from q2_taxoclass.pipeline.table import Table

NO_NAME = "NA"  # R's missing value


def split_by_rank(parts: Iterable[Table], taxonomy: Taxonomy) -> Iterator[Table]:
    """Replace the Taxon column of each part by the name at each rank, without its prefix.

    If some names have no rank, as among SILVA's eukaryotes, the whole lineage follows the ranks.
    """
    titles, columns = taxonomy.columns

    @cache
    def names_of(label: str) -> list[str]:
        names = [
            as_text(parse_name(name).bare) or NO_NAME for name in taxonomy.by_rank(taxonomy.numbers.get(label, -1))
        ]
        return names + [NO_NAME] * (len(titles) - len(names))

    for part in parts:
        others = dict(part.columns)
        labels = others.pop("Taxon")
        ranks = dict(zip(titles, np.array(list(map(names_of, labels)), object).T, strict=True))
        if (columns < 0).any():
            ranks["Lineage"] = np.array(list(map(as_text, labels)), object)
        yield Table(part.ids, ranks | others)
