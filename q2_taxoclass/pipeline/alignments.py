"""What the classifiers that align find out about a read, apart from its posterior."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from q2_taxoclass.pipeline.chimeras import Chimeras
from q2_taxoclass.reference.library import Library
from q2_taxoclass.search.hits import Hits

N_LISTED = 10  # of the taxa that are equally near


class Distances(NamedTuple):
    """Taxon taxa[i] is excess[i] edits further from read reads[i] than the nearest is."""

    reads: np.ndarray
    taxa: np.ndarray
    excess: np.ndarray
    divergences: np.ndarray  # for each read, its edits per base to the nearest
    gap_rates: np.ndarray  # and its gaps per base


class Alignments(NamedTuple):
    library: Library
    hits: Hits
    nearest: np.ndarray  # each read's nearest hit, or -1
    chimeras: Chimeras
    distances: Callable[[], Distances] | None = None  # from a classifier that measures how near each taxon is

    def details(self) -> dict[str, list]:
        """Return columns of the result table."""
        identities, references, labels = self.hits.identity, self.hits.table["reference"], self.library.taxonomy.labels
        columns: dict[str, list] = {
            "Identity": [round(float(identities[hit]), 4) if hit >= 0 else None for hit in self.nearest],
            "Nearest reference": [self.library.index.id_of(references[i]) if i >= 0 else None for i in self.nearest],
        }
        if self.distances:
            (reads, taxa, excess, *_), columns["Nearest taxa"] = self.distances(), []
            reads, taxa = reads[excess == 0], taxa[excess == 0]
            for start, end in pairwise(np.searchsorted(reads, np.arange(len(self.nearest) + 1))):
                more = [f"and {end - start - N_LISTED:,} more"] if end - start > N_LISTED else []
                columns["Nearest taxa"].append(" | ".join([*labels[np.sort(taxa[start:end])[:N_LISTED]], *more]))
        first, second, _ = self.chimeras
        return columns | {"Chimera of": np.where(first >= 0, labels[first] + " | " + labels[second], "").tolist()}
