"""Class weights: how common each taxon is in a habitat, matched to a reference by label."""

import math
from typing import Any, NamedTuple

import numpy as np

from q2_taxoclass.core.sequences import has_ids
from q2_taxoclass.core.taxonomy import Taxonomy, split_ranks

MIN_MATCHED = 0.5
SMALL_WEIGHT = 0.01  # the most that a taxon without a weight gets, as a share of the mean weight


class Matched(NamedTuple):
    weights: np.ndarray  # positive, and summing to 1
    repairs: list[str]
    coverage: dict[str, float]  # the taxa that had a weight, and the share of the table's weight that matched


def match_weights(class_weight: Any, taxonomy: Taxonomy) -> Matched:
    """Give each taxon its weight.

    Labels that go deeper than the whole taxonomy count toward their ancestor: species weights serve genera.
    """
    if not has_ids(class_weight):
        raise TypeError(f"class_weight must map taxon labels to weights, as a dict does, not be {class_weight!r:.60}.")
    weights = np.zeros(len(taxonomy))
    unmatched: dict[str, float] = {}
    for label, value in class_weight.items():
        weight = _check_weight(label, value)
        taxon = taxonomy.keys.get(";".join(split_ranks(label)[: taxonomy.n_ranks]))
        if taxon is None:
            unmatched[label] = unmatched.get(label, 0) + weight
        else:
            weights[taxon] += weight

    total = weights.sum() + sum(unmatched.values())
    if total == 0:
        raise ValueError("The class weights are empty or all zero. Give at least one taxon a positive weight.")
    matched = weights.sum() / total
    repairs = []
    if unmatched:
        heaviest = max(unmatched, key=unmatched.__getitem__)
        if matched < MIN_MATCHED:
            problem = f"Only {matched:.1%} of the class weights' total" if matched else "No label of the class weights"
            raise ValueError(
                f"{problem} matches a taxon of the reference. The weights have {heaviest!r}, for example, and the "
                f"reference has {taxonomy.taxa[0]!r}. Use weights made for the same database release."
            )
        repairs.append(
            f"Ignored {len(unmatched):,} weight labels that are not in the reference, with {1 - matched:.2%} of the "
            f"total weight (heaviest: {heaviest!r})."
        )

    weights /= weights.sum()
    if (lacking := np.flatnonzero(weights == 0)).size:
        small = min(weights[weights > 0].min(), SMALL_WEIGHT / len(taxonomy))
        weights[lacking] = small
        repairs.append(
            f"Gave the small weight {small:.2g} to {len(lacking):,} of {len(taxonomy):,} taxa that have no weight, or "
            f"a weight of 0 (first: {taxonomy.taxa[lacking[0]]!r})."
        )
    return Matched(weights / weights.sum(), repairs, {"n_taxa": len(taxonomy) - len(lacking), "matched": matched})


def _check_weight(label: Any, value: Any) -> float:
    try:
        weight = float(value)
    except (TypeError, ValueError):
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise ValueError(
            f"The class weight of {label!r} is {value!s:.40}. Weights are abundances: make each a number that is "
            "finite and not negative."
        )
    return weight
