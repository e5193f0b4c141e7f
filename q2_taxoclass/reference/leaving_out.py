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
        return cls(Hidden.nothing(), *np.empty((3, 0), np.int64))


def leave_out(library: Library, owners: np.ndarray, clades: np.ndarray) -> LeftOut:
    """Leave out clades[i] for read i, which is of the owner owners[i], or one of that owner's records for RECORD."""
    tree, order, is_record = library.tree, library.tree_order, clades == RECORD
    leaves = tree.leaves[library.owners.taxa[owners]].astype(np.int64)
    starts = np.where(is_record, order.owners[owners], order.clades[clades])
    ends = starts + np.where(is_record, 1, tree.sizes[clades])
    lineages = tree.lineages[leaves]
    is_gone = (lineages >= 0) & np.where(is_record[:, None], tree.sizes[lineages] == 1, lineages == clades[:, None])
    gone = np.where(is_gone.any(axis=1), lineages[np.arange(len(leaves)), is_gone.argmax(axis=1)], -1)
    return LeftOut(Hidden(order.spans, starts, ends, False), order.owners, leaves, gone.astype(np.int64))
