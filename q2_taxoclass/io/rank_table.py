"""The result table with a column for each rank, as phyloseq and spreadsheets want it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from q2_taxoclass.core.names import RANK_PREFIX
from q2_taxoclass.core.taxonomy import UNASSIGNED, Taxonomy, split_ranks
from q2_taxoclass.io.result_table import as_text
from q2_taxoclass.pipeline.table import Table

USUAL_RANKS = ["Kingdom", "Phylum", "Class", "Order", "Family", "Genus", "Species"]  # as DADA2 calls them
TITLES = {title[0].lower(): title for title in ["Domain", *USUAL_RANKS]}
KINGDOMS = {"Bacteria", "Archaea", "Eukaryota", "Fungi"}
NO_NAME = "NA"  # R's missing value


def split_by_rank(parts: Iterable[Table], taxonomy: Taxonomy) -> Iterator[Table]:
    """Replace the Taxon column of each part by the name at each rank, without its prefix."""
    titles = rank_titles(taxonomy)

    @cache
    def names_of(label: str) -> list[str]:
        names = () if label == UNASSIGNED else split_ranks(label)
        return [as_text(RANK_PREFIX.sub("", name)) or NO_NAME for name in names] + [NO_NAME] * (
            len(titles) - len(names)
        )

    for part in parts:
        ranks = dict(zip(titles, np.array(list(map(names_of, part.columns["Taxon"])), object).T, strict=True))
        yield Table(part.ids, ranks | {name: one for name, one in part.columns.items() if name != "Taxon"})


def rank_titles(taxonomy: Taxonomy) -> list[str]:
    """Name the ranks by their prefixes, or else as the usual seven if they start at a kingdom, or else by number."""
    lineages = [names for names in map(split_ranks, taxonomy.taxa) if len(names) == taxonomy.n_ranks]
    prefixes = Counter(tuple(map(_prefix, names)) for names in lineages).most_common(1)[0][0]
    titles = [TITLES.get(prefix.rstrip("_:"), "") for prefix in prefixes]
    if all(titles) and len(set(titles)) == len(titles):
        return titles
    if taxonomy.n_ranks <= len(USUAL_RANKS) and any(RANK_PREFIX.sub("", names[0]) in KINGDOMS for names in lineages):
        return USUAL_RANKS[: taxonomy.n_ranks]
    return [f"Rank{number}" for number in range(1, taxonomy.n_ranks + 1)]


def _prefix(name: str) -> str:
    return found[0] if (found := RANK_PREFIX.match(name)) else ""
