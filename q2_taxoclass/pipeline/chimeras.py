"""Chimeras, for the classifiers that align: reads whose two ends are of different taxa."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.pipeline.chimera_rule import ChimeraRule
from q2_taxoclass.reference.library import Library
from q2_taxoclass.search.hits import Hits

__all__ = ["ChimeraRule", "Chimeras"]


class Chimeras(NamedTuple):
    """Each array has a row for each read, which is -1 if the read is no chimera."""

    first: np.ndarray  # the taxon of its first end
    second: np.ndarray  # and of its other end
    depths: np.ndarray  # the number of ranks that the two ends share
    edits: np.ndarray  # two columns: its edits to the best single reference, and to the two parents

    @classmethod
    def find(cls, hits: Hits, library: Library, rule: ChimeraRule) -> "Chimeras":
        from q2_taxoclass.pipeline.kernels.chimeras import find_parents

        parents = find_parents(hits, library.owners, library.tree, rule)
        depths = np.where(parents.first >= 0, library.label_depths_of(parents.shared_clade), -1)
        return cls(parents.first, parents.second, depths, parents.edits)
