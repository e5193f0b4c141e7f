"""The clades in which each read has hits, with their distances and scores."""

from typing import NamedTuple

import numpy as np

# A clade's place is its position among the clades of one read. The root has place 0.
CLADE = np.dtype(
    [
        ("clade", np.int32),  # in the Tree
        ("parent", np.int32),  # its parent's place. The root has -1 for both.
        ("distance", np.float32),  # the edits between the read and the clade's nearest reference
        ("named_distance", np.float32),  # to the nearest reference that has a real name at this rank or below
        ("genus_distance", np.float32),  # and to the nearest that has one at genus or below
        # The distance of its furthest reference that is within one genome's variation of the read's nearest hit
        ("furthest_copy", np.float32),
        ("n_near", np.float32),  # the number of its references that are about as near as its nearest
        ("score", np.float32),  # log odds of the read being of this clade, against a new one in the same parent
    ]
)


class CladeScores(NamedTuple):
    """The clades that have hits for read i are clades[offsets[i]:offsets[i + 1]], each after its parent."""

    offsets: np.ndarray  # int64
    clades: np.ndarray  # CLADE
    lengths: np.ndarray  # for each read, the bases that were compared
    distances: np.ndarray  # float32: of each hit, as they were compared

    @property
    def least_distances(self) -> np.ndarray:
        """The distance of each read's first clade, which is the root, or NaN if it has none."""
        has_clades = np.diff(self.offsets) > 0
        roots = self.offsets[:-1][has_clades]
        least = np.full(len(self.lengths), np.nan)
        least[has_clades] = self.clades["distance"][roots]
        return least

    def nearest_leaves(self, reads: np.ndarray) -> np.ndarray:
        """Return the clade of a nearest taxon for some reads that have any."""
        is_nearest = self.clades["distance"] == self.least_distances.repeat(np.diff(self.offsets))
        nearest = np.flatnonzero(is_nearest)
        # Children come after their parents, so the last of a read's nearest clades is a taxon.
        last_of_read = np.searchsorted(nearest, self.offsets[reads + 1]) - 1
        return self.clades["clade"][nearest[last_of_read]]

    def divergences(self, gaps: np.ndarray) -> np.ndarray:
        """Return each read's edits per base to its nearest reference, less one for each gap, which may be an error."""
        return (self.least_distances - gaps) / self.lengths
