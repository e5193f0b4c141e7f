"""How the calls of a study differ from other calls for the same features."""

import numpy as np
import pandas as pd

from q2_taxoclass.evaluation.calls import StudyCalls
from q2_taxoclass.evaluation.renaming import CalledClades, Renaming

SAME = "the same"
RENAMED = "renamed"
DEEPER = "deeper"
SHALLOWER = "shallower"
CONFLICT = "in conflict"
CHANGES = SAME, RENAMED, DEEPER, SHALLOWER, CONFLICT


def find_changes(calls: StudyCalls, other_calls: StudyCalls) -> pd.DataFrame:
    """Return each shared feature's Reads, its Taxon, the Other call, and the Change that ours is from the other."""
    features = calls.table.index.intersection(other_calls.table.index, sort=False)
    if features.empty:
        raise ValueError("The two classifications have no feature in common. Give calls for the same features.")
    own = CalledClades(calls.labels)
    other = CalledClades(other_calls.labels)
    renaming = Renaming(own, other)

    codes, pairs = pd.MultiIndex.from_arrays([calls.labels[features], other_calls.labels[features]]).factorize()
    changes = [
        _change(renaming, own.taxonomy.numbers.get(own_label, -1), other.taxonomy.numbers.get(other_label, -1))
        for own_label, other_label in pairs
    ]
    table = calls.table.loc[features, ["Reads", "Taxon"]]
    return table.assign(Other=other_calls.table["Taxon"], Change=np.array(changes, object)[codes])


def _change(renaming: Renaming, own_call: int, other_call: int) -> str:
    """Judge two calls by the last rank that both name. Above it, a difference is one between the two references."""
    own = renaming.own.by_rank(own_call)
    other = renaming.other.by_rank(other_call)
    shared = max(own.keys() & other.keys(), default=None)
    if shared is not None and not renaming.is_same(own[shared], other[shared]):
        return CONFLICT
    own_rank = max(own, default=0)
    other_rank = max(other, default=0)
    if own_rank != other_rank:
        return DEEPER if own_rank > other_rank else SHALLOWER
    if shared is not None and renaming.own.names[own[shared]] != renaming.other.names[other[shared]]:
        return RENAMED
    return SAME
