"""How one read's probability is divided among its clades, which the stages of `posterior` change in turn.

Record i belongs to the clade in place i of the read's CLADE records. Place 0 is the root.
"""

import numpy as np

from q2_taxoclass.core.names import Kind
from q2_taxoclass.reference.clades import SPECIES, Tree
from q2_taxoclass.runtime.jit import inner_kernel

SHARE = np.dtype(
    [
        ("share", np.float64),  # the probability of this clade, given that the read is of a known child of its parent
        ("new", np.float64),  # the probability of a child that the reference lacks, given that it is of this clade
        ("mass", np.float64),  # the probability of this clade, as `pass_down` last worked it out from those two
        ("has_children", np.bool_),  # A clade without any is a taxon, and its `new` means nothing.
        # Whether it is the nearest named species, however far that is, or one that the read cannot tell from it
        ("is_nearest_species", np.bool_),
    ],
    align=True,
)
# No share falls below the one and no `new` rises above the other, so that every read has a best taxon.
LEAST_SHARE = 1e-200
MOST_NEW = 1 - 1e-9


@inner_kernel
def pass_down(clades: np.ndarray, shares: np.ndarray) -> None:
    """Work out each clade's `mass`, from the root down."""
    shares[0].mass = 1
    for place in range(1, len(clades)):
        parent = shares[clades[place].parent]
        shares[place].mass = parent.mass * (1 - parent.new) * shares[place].share


@inner_kernel
def is_named_species(tree: Tree, clade: int) -> bool:
    return tree.levels[clade] == SPECIES and tree.kinds[clade] <= Kind.STRAIN
