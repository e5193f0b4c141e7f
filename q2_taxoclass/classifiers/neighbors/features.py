"""What is known of a clade that has hits, as the network sees it. `kernels.features` computes it.

The features and their scales are part of the model format: a stored network has a weight for each, in this order.
"""

from typing import NamedTuple


class Scale(NamedTuple):
    """The network sees a value x as factor * log(added + x), or as x itself if the factor is 0."""

    added: float
    factor: float


AS_IT_IS = Scale(1, 0)
# The factors bring the usual values of each kind to about the same size.
EDITS = Scale(1, 1)
SHARE = Scale(1e-4, 1 / 3)
COUNT = Scale(0, 1 / 2)
SIZE = Scale(0, 1 / 3)
RATIO = Scale(0, 1)

# A clade's distance is the number of edits between the read and the clade's nearest reference.
SCALES = {
    # How near the clade is
    "divergence": EDITS,  # distance per 100 bases
    "linear_divergence": AS_IT_IS,  # distance per 10 bases
    "exactness": AS_IT_IS,  # 1 / (1 + distance)
    "substitutions": EDITS,  # per 100 bases
    "unseen": EDITS,  # bases of the read that its nearest reference does not reach, per 100
    "votes": AS_IT_IS,  # seeds that it shares with the read, as a share of the most that any reference does
    # How it compares with the other clades of its parent
    "excess": EDITS,  # distance beyond the nearest one's
    "relative_excess": EDITS,
    "excess_substitutions": EDITS,
    "margin": EDITS,  # distance by which the next nearest is further
    "relative_margin": EDITS,
    "is_alone": AS_IT_IS,  # whether no other has a hit
    "outer_margin": EDITS,  # distance by which the nearest reference outside the parent is further
    "close_share": SHARE,  # its share of the parent's hits that are within about an edit of the nearest
    "near_share": SHARE,  # the same, within a few edits
    "wide_share": SHARE,  # and within several
    "species_share": SHARE,  # like `near_share`, with each species counted once
    "mosaic_excess": EDITS,  # like `excess`, if each block of the read may match another of the clade's references
    # How much is known of it
    "mosaic_gain": EDITS,  # that such a mosaic saves
    "n_near": COUNT,  # its references that are about as near as its nearest
    "n_species": COUNT,  # its species that are about as near
    "n_hits": COUNT,
    "size": SIZE,  # its references in all
    "n_children": COUNT,  # plus one
    "parent_size": SIZE,
    "n_siblings": COUNT,  # with itself
    "is_unnamed": AS_IT_IS,
    # The read
    "length": RATIO,  # to 250 bases
    "gaps": EDITS,  # per 100 bases. Long reads' errors are often gaps, and the differences between relatives are not.
    "unexplained": EDITS,  # per 100 bases, that remain in a mosaic of all hits
}
N_FEATURES = len(SCALES)
