"""Chimeras, for the classifiers that align: reads whose two ends are of different taxa."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.reference.library import Library
from q2_taxoclass.search.hits import Hits


class ChimeraRule(NamedTuple):
    """A read is a chimera if two references, one for each end, have clearly fewer edits than the best single one.

    A model stores these numbers. They were chosen with benchmarks/long_reads.py, on the tuning eighth.
    """

    gain: float = 5  # Two must save so many edits ...
    noise: float = 0.75  # ... plus so many times the root of the edits that remain.
    # A novel organism gains by a mosaic too, but stays far from it. So two must also save `ratio` times those of the
    # remaining edits that are not sequencing errors. About half of long reads' errors are gaps.
    ratio: float = 1.5
    errors_per_gap: float = 2
    # Much remains in a chimera of three parents too, so a gain this large is enough by itself.
    sure_gain: float = 10
    sure_noise: float = 3
    within_genus: float = 3  # times as much must be saved, because species of one genus are often natural mosaics


class Chimeras(NamedTuple):
    """For each read, the taxa of its two ends and the number of ranks that they share, or -1 if it is no chimera."""

    first: np.ndarray
    second: np.ndarray
    depths: np.ndarray
    edits: np.ndarray  # [read]: to the best single reference, and to the two parents

    @classmethod
    def find(cls, hits: Hits, library: Library, rule: ChimeraRule) -> "Chimeras":
        from q2_taxoclass.pipeline.kernels.chimeras import find_chimeras

        found = find_chimeras(hits, library.owners, library.tree, rule)
        first, second, shared = found.T[:3]
        depths = np.where(
            first >= 0, np.append(library.taxonomy.depths, 0)[np.append(library.tree.nodes, -1)[shared]], -1
        )
        return cls(first, second, depths, found[:, 3:])
