"""Scoring one or more classifications of reads whose origin is known, as in a mock community."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from q2_taxoclass.abundance.samples import Samples
from q2_taxoclass.core.sequences import has_ids
from q2_taxoclass.core.taxonomy import UNASSIGNED, Taxonomy, label_key, split_ranks
from q2_taxoclass.evaluation.metrics import cut_labels, in_columns
from q2_taxoclass.evaluation.spelling import respelled, taxonomy_of
from q2_taxoclass.evaluation.study import Study, collate, score_calls
from q2_taxoclass.reference.labels import species_labels
from q2_taxoclass.reference.resolution import common_ancestor
from q2_taxoclass.runtime.wording import counted

LEFT_OUT = "other"
EXPECTED, OBSERVED = "expected", "observed"


@dataclass(frozen=True)
class Comparison(Study):
    """A Study whose candidates are classifications.

    Attributes
    ----------
    composition : the mean share of each taxon in the samples, at each rank, as expected and by each classification
    """

    composition: pd.DataFrame


def evaluate_classification(expected: Any, observed: Any, samples: Any = None) -> Comparison:
    """Score observed lineages. `q2_taxoclass.evaluate_classification` describes the arguments."""
    choices: dict[Any, list[Any]] = {}
    for feature, labels in expected.items():  # A Series may repeat an ID.
        listed = labels if isinstance(labels, list | tuple | set) else [labels]
        choices.setdefault(feature, []).extend(label for label in listed if label != LEFT_OUT)
    named = dict(observed.items())
    named = named if named and all(map(has_ids, named.values())) else {OBSERVED: named}
    named = {str(name): dict(calls.items()) for name, calls in named.items()}
    if EXPECTED in named:
        raise ValueError(f"A classification is called {EXPECTED!r}, as the expected labels are. Give it another name.")

    table = Samples.of(pd.DataFrame(1, ["all features"], list(choices)) if samples is None else samples)
    _check_covered(table.features, choices, EXPECTED)
    kept = np.flatnonzero([bool(choices[feature]) for feature in table.features])
    features, counts = [table.features[i] for i in kept], sparse.csr_array(table.counts[:, kept])
    rows = np.flatnonzero(counts.sum(axis=1))
    if not len(rows):
        raise ValueError(f"Every feature is expected to be {LEFT_OUT!r}, so there is nothing to score.")
    for name, calls in named.items():
        _check_covered(features, calls, name)
    given = [label for feature in features for label in choices[feature]]
    for name, calls in named.items():
        spelled = respelled((calls[feature] for feature in features), given)
        named[name] = {feature: spelled.get(label_key(calls[feature]), calls[feature]) for feature in features}
    standard, ranks = _standard_labels(given, [calls[feature] for calls in named.values() for feature in features])
    lineages = [
        list(dict.fromkeys(split_ranks(standard[label_key(one)]) for one in choices[feature])) for feature in features
    ]
    n_ranks = max(len(names) for some in lineages for names in some) or 1
    ranks = ranks[:n_ranks]
    notes = [f"Scored {counted(len(kept), 'feature')} in {counted(len(rows), 'sample')}."]
    if n_left_out := len(table.features) - len(kept):
        share = 1 - counts.sum() / table.counts.sum()
        notes.append(f"Left out {counted(n_left_out, 'feature')} labelled {LEFT_OUT!r}, with {share:.1%} of the reads.")
    if n_ambiguous := sum(len(some) > 1 for some in lineages):
        notes.append(
            f"Several labels are expected for {counted(n_ambiguous, 'feature')}. Any of them, or their common "
            "ancestor, is right."
        )

    parts, labelled = [], {EXPECTED: np.array([_label(common_ancestor(some)) for some in lineages], object)}
    for name, calls in named.items():
        labelled[name] = np.array([standard[label_key(calls[feature])] for feature in features], object)
        wanted = np.array([_label(_nearest(*pair)) for pair in zip(lineages, labelled[name], strict=True)], object)
        study = score_calls(wanted, {np.nan: labelled[name]}, counts[rows], [table.ids[i] for i in rows], n_ranks)
        parts.append(study.named(name, 1, notes))
    shares = counts[rows].T @ (1 / counts[rows].sum(axis=1)) / len(rows)
    return Comparison(**vars(replace(collate(parts), ranks=ranks)), composition=_composition(labelled, shares, n_ranks))


def _standard_labels(expected: list[Any], observed: list[Any]) -> tuple[dict[str, str], list[str]]:
    """Map each `label_key` to its species' label with each rank in its place, and return the titles of the ranks."""
    keys = {label_key(label) for label in [*expected, *observed]}
    standard = {key: key or UNASSIGNED for key in keys}
    written = taxonomy_of(keys)
    labels = species_labels(written)
    taxonomy = Taxonomy(sorted(set(labels)), ";")
    return standard | dict(zip(written.taxa, in_columns(labels, taxonomy), strict=True)), taxonomy.columns.titles


def name_classifications(names: Sequence[str], classifications: Sequence[Any]) -> dict[str, Any]:
    if len(set(names)) != len(names) or len(names) != len(classifications):
        raise ValueError(
            f"There are {len(classifications)} classifications, and the names {list(names)}. Give each its own name."
        )
    return dict(zip(names, classifications, strict=True))


def _check_covered(features: list[Any], labels: Mapping[Any, Any], name: str) -> None:
    if missing := [feature for feature in features if feature not in labels]:
        raise ValueError(
            f"{len(missing):,} of {len(features):,} features have no {name} taxonomy (first: {missing[0]!r}). "
            f"Check that the inputs are of the same reads; expect {LEFT_OUT!r} to leave one out."
        )


def _nearest(lineages: list[tuple[str, ...]], call: Any) -> Sequence[str]:
    """Return what to score a call against: itself if it is the common ancestor of some lineages, else the nearest."""
    names = split_ranks(call)
    below = [lineage for lineage in lineages if lineage[: len(names)] == names]
    if names and (names in below or (len(below) > 1 and common_ancestor(below) == names)):
        return names
    return max(lineages, key=lambda lineage: len(common_ancestor([lineage, names])))


def _label(names: Sequence[str]) -> str:
    return ";".join(names) or UNASSIGNED


def _composition(labelled: dict[str, np.ndarray], shares: np.ndarray, n_ranks: int) -> pd.DataFrame:
    frames = [
        pd.DataFrame({"rank": rank, "classification": name, "taxon": cut_labels(labels, rank), "share": shares})
        for rank in range(1, n_ranks + 1)
        for name, labels in labelled.items()
    ]
    return pd.concat(frames).groupby(["rank", "classification", "taxon"], as_index=False, sort=False).sum()
