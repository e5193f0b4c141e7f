"""Leaving part of a reference out for each read, so that its own records can be tried as reads.

The records are numbered in the order of the tree. What a read leaves out, one record or a clade, is then a range.
"""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.reference.library import Library
from q2_taxoclass.search.hits import Hidden

RECORD = -1  # in place of a clade


class LeftOut(NamedTuple):
    hidden: Hidden
    places: np.ndarray  # the number of each owner's first record
    leaves: np.ndarray  # for each read, the clade of its taxon
    clades: np.ndarray  # for each read, the highest clade that has no record left, or -1

    @classmethod
    def nothing(cls) -> "LeftOut":
        none = np.empty(0, np.int64)
        return cls(Hidden.nothing(), places=none, leaves=none, clades=none)


def leave_out(library: Library, owners: np.ndarray, clades: np.ndarray) -> LeftOut:
    """Leave out clades[i] for read i, which is of the owner owners[i], or one of that owner's records for RECORD."""
    tree = library.tree
    order = library.tree_order
    is_record = clades == RECORD
    starts = np.where(is_record, order.owners[owners], order.clades[clades])
    ends = starts + np.where(is_record, 1, tree.sizes[clades])

    # One record takes with it the clades that have no other.
    leaves = library.leaves_of(owners).astype(np.int64)
    lineages = tree.lineages[leaves]
    is_emptied = np.where(is_record[:, None], tree.sizes[lineages] == 1, lineages == clades[:, None])
    is_emptied &= lineages >= 0
    highest = lineages[np.arange(len(leaves)), is_emptied.argmax(axis=1)]
    emptied = np.where(is_emptied.any(axis=1), highest, -1).astype(np.int64)
    return LeftOut(Hidden(order.spans, starts, ends, False), places=order.owners, leaves=leaves, clades=emptied)
