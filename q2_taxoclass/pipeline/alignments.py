"""What the classifiers that align find out about a read, apart from its posterior."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.call_text import SEPARATOR, list_cell
from q2_taxoclass.core.sequences import Sequences, rows_of
from q2_taxoclass.pipeline.chimeras import Chimeras
from q2_taxoclass.pipeline.table import Columns
from q2_taxoclass.reference.library import Library
from q2_taxoclass.search.hits import Hits

N_LISTED = 10  # of the taxa that are equally near
DECIMALS = 4


class Distances(NamedTuple):
    """Taxon taxa[i] is excess[i] edits further than the nearest from read r, for i in offsets[r]:offsets[r + 1]."""

    offsets: np.ndarray
    taxa: np.ndarray
    excess: np.ndarray


class Alignments(NamedTuple):
    library: Library
    hits: Hits
    costs: np.ndarray  # float32. Of a read's hits, the nearest has the least.
    chimeras: Chimeras
    distances: Callable[[], Distances] | None = None  # from a classifier that measures how near each taxon is

    def columns(self, reads: Sequences, best: np.ndarray, own_depths: np.ndarray, details: bool) -> Columns:
        """Return columns of the result table.

        They describe each read's nearest reference among those that share its best taxon's first `own_depths` ranks.
        Of equally near references, one of the best taxon itself is shown.
        """
        from q2_taxoclass.pipeline.kernels.nearest import Nearest, find_nearest

        library = self.library
        nearest = Nearest(hits=np.full(len(best), -1), owners=np.full(len(best), -1))
        lineages = library.taxonomy.lineages
        find_nearest(self.hits, self.costs, library.owners, lineages, best.astype(np.int64), own_depths, nearest)
        has_hit = nearest.hits >= 0
        shown = self.hits._replace(table=self.hits.table[nearest.hits[has_hit]])

        columns = {"Identity": _shares(shown.identity, has_hit)}
        if not details:
            return columns
        n_aligned = shown.table["read_end"] - shown.table["read_start"]
        columns["Coverage"] = _shares(n_aligned / reads.lengths[has_hit], has_hit)
        columns["Nearest reference"] = np.full(len(best), None, object)
        columns["Nearest reference"][has_hit] = [
            library.id_of(record) for record in library.first_records[nearest.owners[has_hit]]
        ]
        labels = library.taxonomy.labels
        if self.distances:
            columns["Nearest taxa"] = _nearest_taxa(self.distances(), labels)
        parents = labels[self.chimeras.first] + SEPARATOR + labels[self.chimeras.second]
        columns["Chimera of"] = np.where(self.chimeras.first >= 0, parents, "")
        return columns


def _shares(values: np.ndarray, is_present: np.ndarray) -> np.ndarray:
    """Return a column that has these values where `is_present`, and is blank elsewhere."""
    column = np.full(len(is_present), np.nan)
    column[is_present] = values
    return column.round(DECIMALS)


def _nearest_taxa(distances: Distances, labels: np.ndarray) -> np.ndarray:
    is_nearest = distances.excess == 0
    reads = rows_of(distances.offsets)[is_nearest]
    taxa = distances.taxa[is_nearest]
    bounds = np.searchsorted(reads, np.arange(len(distances.offsets)))
    return np.array([list_cell(labels[np.sort(taxa[start:end])], N_LISTED) for start, end in pairwise(bounds)], object)
