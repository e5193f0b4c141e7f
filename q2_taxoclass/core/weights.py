"""Class weights: how common each taxon is in a habitat, matched to a reference by label."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from q2_taxoclass.core.names import is_real_name
from q2_taxoclass.core.sequences import has_ids
from q2_taxoclass.core.taxonomy import Taxonomy, split_ranks

MIN_MATCHED = 0.5
MAX_DOUBTFUL = 0.01  # the share of the weight that may be on renamed taxa; no more of a habitat's reads are affected
SMALL_WEIGHT = 0.01  # the most that a taxon without a weight gets, as a share of the mean weight


class Matched(NamedTuple):
    weights: np.ndarray  # positive, and summing to 1
    repairs: list[str]
    coverage: dict[str, float]  # the taxa that had a weight, and the share of the table's weight that matched


def match_weights(class_weight: Any, taxonomy: Taxonomy) -> Matched:
    """Give each taxon its weight, or refuse if some taxon's weight may be in the table under another name.

    Labels that go deeper than the whole taxonomy count toward their ancestor: species weights serve genera.
    """
    if not has_ids(class_weight):
        raise TypeError(f"class_weight must map taxon labels to weights, as a dict does, not be {class_weight!r:.60}.")
    weights, listed = np.zeros(len(taxonomy)), np.zeros(len(taxonomy), bool)
    unmatched: dict[str, float] = {}
    for label, value in class_weight.items():
        weight = _check_weight(label, value)
        names = split_ranks(label)[: taxonomy.n_ranks]
        if (taxon := taxonomy.keys.get(";".join(names))) is None:
            label = taxonomy.separator.join(names)
            unmatched[label] = unmatched.get(label, 0) + weight
        else:
            weights[taxon] += weight
            listed[taxon] = True

    total = weights.sum() + sum(unmatched.values())
    if total == 0:
        raise ValueError("The class weights are empty or all zero. Give at least one taxon a positive weight.")
    repairs = []
    if moved := _moved_taxa(unmatched, np.flatnonzero(~listed), taxonomy):
        for label, taxon in moved.items():
            weights[taxon], listed[taxon] = unmatched.pop(label), True
        repairs.append(
            f"Matched {len(moved):,} weight labels by their last two names, because their higher ranks differ from the "
            f"reference's (first: {next(iter(moved))!r})."
        )
    matched = weights.sum() / total
    if unmatched:
        shares = {label: weight / total for label, weight in unmatched.items()}
        repairs.append(_check_absent(shares, matched, [taxonomy.taxa[i] for i in np.flatnonzero(~listed)], taxonomy))

    weights /= weights.sum()
    if (lacking := np.flatnonzero(weights == 0)).size:
        small = min(weights[weights > 0].min(), SMALL_WEIGHT / len(taxonomy))
        weights[lacking] = small
        repairs.append(
            f"Gave the small weight {small:.2g} to {len(lacking):,} of {len(taxonomy):,} taxa that have no weight, or "
            f"a weight of 0 (first: {taxonomy.taxa[lacking[0]]!r})."
        )
    return Matched(weights / weights.sum(), repairs, {"n_taxa": len(taxonomy) - len(lacking), "matched": matched})


def _moved_taxa(labels: Iterable[str], unlisted: np.ndarray, taxonomy: Taxonomy) -> dict[str, int]:
    """Pair labels with taxa that alone end in the same two names, as a species does after its phylum is renamed."""

    def by_ending(lineages: Iterable[str]) -> dict[tuple[str, ...], str]:
        endings = {lineage: split_ranks(lineage)[-2:] for lineage in lineages}
        counts = Counter(endings.values())
        return {
            ending: lineage
            for lineage, ending in endings.items()
            if counts[ending] == 1 and len(ending) == 2 and is_real_name(ending[0])
        }

    if not labels or not len(unlisted):
        return {}
    taxa, number = by_ending(taxonomy.taxa), {taxonomy.taxa[i]: i for i in unlisted}
    return {label: number[taxa[ending]] for ending, label in by_ending(labels).items() if taxa.get(ending) in number}


def _check_absent(shares: dict[str, float], matched: float, unlisted: list[str], taxonomy: Taxonomy) -> str:
    """Return a sentence on the labels that the reference lacks, having checked that they can be left out.

    Only the ratios of the reference's taxa decide a call, so the weight of a taxon that it really lacks changes
    nothing. But each taxon that the table does not list may be one of these labels under another name.
    """
    heaviest = sorted(shares, key=shares.__getitem__, reverse=True)
    if matched < MIN_MATCHED:
        problem = f"Only {matched:.1%} of the class weights' total" if matched else "No label of the class weights"
        raise ValueError(
            f"{problem} matches a taxon of the reference. The weights have {heaviest[0]!r}, for example, and the "
            f"reference has {taxonomy.taxa[0]!r}. Use weights made for the same database release."
        )
    if sum(shares[label] for label in heaviest[: len(unlisted)]) > MAX_DOUBTFUL:
        raise ValueError(
            f"{1 - matched:.1%} of the class weights' total is on labels that the reference lacks, such as "
            f"{heaviest[0]!r}, while {len(unlisted):,} of its taxa have no weight, such as {unlisted[0]!r}. They may "
            "be the same organisms under other names. Use weights made for the same database release, or make them "
            "with generate-class-weights. If the reference really lacks those taxa, remove their rows."
        )
    return (
        f"Ignored {len(shares):,} weight labels that are not in the reference, with {1 - matched:.2%} of the "
        f"total weight (heaviest: {heaviest[0]!r})."
    )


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
