"""What the classifiers that align find out about a read, apart from its posterior."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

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
    divergences: np.ndarray  # for each read, its edits per base to the nearest
    gap_rates: np.ndarray  # and its gaps per base


class Alignments(NamedTuple):
    library: Library
    hits: Hits
    costs: np.ndarray  # float32. Of a read's hits, the nearest has the least.
    chimeras: Chimeras
    distances: Callable[[], Distances] | None = None  # from a classifier that measures how near each taxon is

    def columns(self, reads: Sequences, best: np.ndarray, details: bool) -> Columns:
        """Return columns of the result table. Of equally near references, one of the read's best taxon is shown."""
        from q2_taxoclass.pipeline.kernels.nearest import nearest_owners

        library, hits, labels = self.library, self.hits, self.library.taxonomy.labels
        nearest, owners = np.full((2, len(best)), -1)
        nearest_owners(
            hits, self.costs, library.owners, library.taxonomy.lineages, best.astype(np.int64), nearest, owners
        )
        has_hit, identity, coverage = nearest >= 0, *np.full((2, len(best)), np.nan)
        shown = hits._replace(table=hits.table[nearest[has_hit]])
        identity[has_hit] = shown.identity
        if not details:
            return {"Identity": identity.round(DECIMALS)}
        coverage[has_hit] = (shown.table["read_end"] - shown.table["read_start"]) / reads.lengths[has_hit]
        columns = {"Identity": identity.round(DECIMALS), "Coverage": coverage.round(DECIMALS)}
        ids = [library.id_of(library.first_records[owner]) if owner >= 0 else None for owner in owners]
        columns["Nearest reference"] = np.array(ids, object)
        if self.distances:
            columns["Nearest taxa"] = np.array(_nearest_taxa(self.distances(), labels), object)
        first, second, *_ = self.chimeras
        return columns | {"Chimera of": np.where(first >= 0, labels[first] + " | " + labels[second], "")}


def _nearest_taxa(distances: Distances, labels: np.ndarray) -> list[str]:
    reads, taxa, cells = rows_of(distances.offsets)[distances.excess == 0], distances.taxa[distances.excess == 0], []
    for start, end in pairwise(np.searchsorted(reads, np.arange(len(distances.divergences) + 1))):
        more = [f"and {end - start - N_LISTED:,} more"] if end - start > N_LISTED else []
        cells.append(" | ".join([*labels[np.sort(taxa[start:end])[:N_LISTED]], *more]))
    return cells
