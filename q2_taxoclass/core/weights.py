"""Making a prior from a table of class weights, a habitat or a checklist."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from q2_taxoclass.core.checklist import find_listed
from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.organisms import Match, Way, describe_matches, match_organisms
from q2_taxoclass.core.prior import Prior, PriorRule, sum_within
from q2_taxoclass.core.sequences import has_ids
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.data.habitats import HABITATS, habitat_weights
from q2_taxoclass.runtime.parameters import parameter

MIN_MATCHED = 0.5  # of a table's weight. If less is found even at genus, the table is of other organisms.


def habitat_parameter() -> Any:
    help = (
        "Where the samples are from. Among the taxa that a read cannot tell apart, those that live there are then "
        "preferred, and such a name is marked in Reason. It takes the place of class weights."
    )
    return parameter(None, help, str, words=HABITATS)


class MatchedPrior(NamedTuple):
    prior: Prior
    remarks: list[str]  # what was matched in which way
    matched_share: float = 1  # of the table's weight, on organisms that the reference has


def match_weights(class_weight: Any, taxonomy: Taxonomy, rule: PriorRule) -> MatchedPrior:
    """Find the organisms of a table in the reference, whichever database named them."""
    if not has_ids(class_weight):
        raise TypeError(f"class_weight must map taxon labels to weights, as a dict does, not be {class_weight!r:.60}.")
    weights: dict[str, float] = {}
    for label, value in class_weight.items():
        weights[str(label)] = weights.get(str(label), 0) + _check_weight(label, value)
    if not any(weights.values()):
        raise ValueError("The class weights are empty or all zero. Give at least one taxon a positive weight.")

    matched = _match_table("weights", "the class weights", weights, taxonomy, rule)
    if len(unlisted := np.flatnonzero(matched.prior.listed == 0)):
        matched.remarks.append(
            f"Gave a small weight to {len(unlisted):,} of {len(taxonomy):,} taxa that have no weight, or a weight of 0 "
            f"(first: {taxonomy.taxa[unlisted[0]]!r})."
        )
    return matched


def match_habitat(habitat: str, taxonomy: Taxonomy, rule: PriorRule) -> MatchedPrior:
    return _match_table("habitat", f"the habitat {habitat}", habitat_weights(habitat), taxonomy, rule)


def match_checklist(names: Iterable[object], taxonomy: Taxonomy, rule: PriorRule) -> MatchedPrior:
    """A checklist is a habitat without numbers: every taxon that it lists is as common as every other."""
    listed = find_listed(names, taxonomy)
    n_taxa = sum_within(np.ones(len(taxonomy)), taxonomy)
    weighted: dict[object, tuple[Match, float]] = {}
    for name, match in listed.matches.items():
        # An organism that is listed under two of its names counts once.
        for node in match.nodes:
            weighted[node] = Match(Way.NAME, (node,)), n_taxa[node]
        if match.clades:
            weighted[name] = match, 1
    prior = Prior.of_matches("checklist", taxonomy, rule, weighted.values())
    if not prior.listed.any():
        raise ValueError(f"The checklist lists no taxon that the reference has. {' '.join(listed.remarks)}")
    return MatchedPrior(prior, listed.remarks)


def _match_table(
    source: str, title: str, weights: dict[str, float], taxonomy: Taxonomy, rule: PriorRule
) -> MatchedPrior:
    """`title` is what a message calls the table."""
    weights = {label: weight for label, weight in weights.items() if weight > 0}
    matches = match_organisms(weights, taxonomy)
    _check_enough_matches(title, weights, matches, taxonomy)
    prior = Prior.of_matches(source, taxonomy, rule, ((matches[label], weights[label]) for label in weights))
    matched_weight = sum(weights[label] for label, match in matches.items() if match.nodes)
    remarks = describe_matches(matches, taxonomy, title, weights)
    return MatchedPrior(prior, remarks, matched_weight / sum(weights.values()))


def _check_enough_matches(title: str, weights: dict[str, float], matches: dict[str, Match], taxonomy: Taxonomy) -> None:
    """Refuse a table whose organisms are mostly of genera that the reference lacks.

    A row that names no genus, such as 'f__Lachnospiraceae; g__; s__', counts neither for the table nor against it.
    """
    matched_weight = 0.0
    unmatched = {}
    for label, match in matches.items():
        if match.nodes or any(taxonomy.ranks[clade] >= Rank.GENUS for clade in match.clades):
            matched_weight += weights[label]
        elif match.way != Way.UNNAMED:
            unmatched[label] = weights[label]

    if not any(match.nodes for match in matches.values()):
        problem = f"No label of {title}"
    elif (share := matched_weight / (matched_weight + sum(unmatched.values()))) < MIN_MATCHED:
        problem = f"Only {share:.1%} of the total weight of {title}"
    else:
        return
    example = max(unmatched or weights, key=weights.__getitem__)
    raise ValueError(
        f"{problem} matches a taxon of the reference. It has {example!r}, for example, and the reference has "
        f"{taxonomy.taxa[0]!r}. Check that both are of the same kind of organisms, under scientific names."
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
