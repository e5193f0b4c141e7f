"""What is known of a clade that has hits, as the network sees it. `kernels.features` computes it."""

from typing import NamedTuple

import numpy as np


class Features(NamedTuple):
    """Distances are edits to the clade's nearest reference. Counts and distances are given as log(1 + x)."""

    # How near the clade is
    divergence: float  # distance per 100 bases
    linear_divergence: float  # distance per 10 bases, not as a logarithm
    exactness: float  # 1 / (1 + distance)
    substitutions: float  # per 100 bases
    unseen: float  # bases of the read that its nearest reference does not reach, per 100
    votes: float  # seeds that it shares with the read, as a share of the most that any reference does
    # How it compares with the other clades of its parent
    excess: float  # distance beyond the nearest one's
    relative_excess: float
    excess_substitutions: float
    margin: float  # distance by which the next nearest is further
    relative_margin: float
    is_alone: float  # whether no other has a hit
    outer_margin: float  # distance by which the nearest reference outside the parent is further
    close_share: float  # its share of the parent's hits that are within about an edit of the nearest
    near_share: float  # the same, within a few edits
    wide_share: float
    species_share: float  # like `near_share`, with each species counted once
    mosaic_excess: float  # like `excess`, if each block of the read may match another of the clade's references
    # How much is known of it
    mosaic_gain: float  # edits that such a mosaic saves
    support: float  # its references that are about as near as its nearest
    n_species: float  # its species that are about as near
    n_hits: float
    size: float  # its references in all
    n_children: float
    parent_size: float
    n_siblings: float
    is_unnamed: float
    # The read
    length: float  # log(bases / 250)
    gaps: float  # per 100 bases. Long reads' errors are often gaps, and the differences between relatives are not.
    unexplained: float  # edits per 100 bases that remain in a mosaic of all hits


N_FEATURES = len(Features._fields)

CLADE = np.dtype(
    [
        ("clade", np.int32),  # in the Tree
        ("parent", np.int32),  # its parent's place among the read's clades; the first is the root, with -1 for both
        ("distance", np.float32),
        ("named_distance", np.float32),  # to the nearest reference that has a real name at this rank or below
        ("genus_distance", np.float32),  # and to the nearest that has one at genus or below
        ("spread", np.float32),  # the distance of its furthest reference that one genome with the nearest could span
        ("support", np.float32),  # its references that are about as near as its nearest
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
        least, has_clades = np.full(len(self.lengths), np.nan), np.diff(self.offsets) > 0
        least[has_clades] = self.clades["distance"][self.offsets[:-1][has_clades]]
        return least

    def nearest_leaves(self, reads: np.ndarray) -> np.ndarray:
        """Return the clade of a nearest taxon for some reads that have any."""
        distances = self.clades["distance"]
        places = np.flatnonzero(distances == self.least_distances.repeat(np.diff(self.offsets)))
        return self.clades["clade"][places[np.searchsorted(places, self.offsets[reads + 1]) - 1]]

    def divergences(self, gaps: np.ndarray) -> np.ndarray:
        """Return each read's edits per base to its nearest reference, less one for each gap, which may be an error."""
        return (self.least_distances - gaps) / self.lengths
