"""Scoring one or more classifications of reads whose origin is known, as in a mock community."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from q2_taxoclass.abundance.samples import Samples
from q2_taxoclass.core.sequences import has_ids
from q2_taxoclass.core.taxonomy import UNASSIGNED, Taxonomy, label_key, split_ranks
from q2_taxoclass.evaluation.metrics import cut_labels, in_columns
from q2_taxoclass.evaluation.renaming import respelled, taxonomy_of
from q2_taxoclass.evaluation.study import Study, collate, score_calls
from q2_taxoclass.reference.labels import species_labels
from q2_taxoclass.reference.resolution import common_ancestor
from q2_taxoclass.runtime.wording import counted

LEFT_OUT = "other"
EXPECTED = "expected"
OBSERVED = "observed"
ONLY_SAMPLE = "all features"


@dataclass(frozen=True)
class Comparison(Study):
    """A Study whose candidates are classifications.

    Attributes
    ----------
    composition : the mean share of each taxon in the samples, at each rank, as expected and by each classification
    """

    composition: pd.DataFrame


class StandardLabels(NamedTuple):
    """The labels of the scored features, all written alike: down to the species, with each rank in its place."""

    expected: list[list[tuple[str, ...]]]  # the lineages that are right for each feature
    observed: dict[str, np.ndarray]  # by the classification's name
    ranks: list[str]  # their titles, as far as any expected lineage goes


def evaluate_classification(expected: Any, observed: Any, samples: Any = None) -> Comparison:
    """Score observed lineages. `q2_taxoclass.evaluate_classification` describes the arguments."""
    choices = _expected_labels(expected)
    classifications = _classifications(observed)
    all_samples = Samples.of(pd.DataFrame(1, [ONLY_SAMPLE], list(choices)) if samples is None else samples)
    scored = _with_expected_labels(all_samples, choices)
    labels = _standardise(scored.features, choices, classifications)
    notes = _notes(all_samples, scored, labels)

    studies = []
    for name, calls in labels.observed.items():
        wanted = [_label(_nearest(lineages, call)) for lineages, call in zip(labels.expected, calls, strict=True)]
        study = score_calls(np.array(wanted, object), {np.nan: calls}, scored.counts, scored.ids, len(labels.ranks))
        studies.append(study.named(name, 1, notes))
    collated = replace(collate(studies), ranks=labels.ranks)
    return Comparison(**vars(collated), composition=_composition(labels, scored))


def name_classifications(names: Sequence[str], classifications: Sequence[Any]) -> dict[str, Any]:
    if len(set(names)) != len(names) or len(names) != len(classifications):
        raise ValueError(
            f"There are {len(classifications)} classifications, and the names {list(names)}. Give each its own name."
        )
    return dict(zip(names, classifications, strict=True))


def _expected_labels(expected: Any) -> dict[Any, list[Any]]:
    """Return each feature's labels, which are none if it is to be left out."""
    choices: dict[Any, list[Any]] = {}
    for feature, labels in expected.items():  # A Series may repeat an ID.
        listed = labels if isinstance(labels, list | tuple | set) else [labels]
        choices.setdefault(feature, []).extend(label for label in listed if label != LEFT_OUT)
    return choices


def _classifications(observed: Any) -> dict[str, dict[Any, Any]]:
    """Return the calls of each classification by its name, whether one was given or several."""
    items = dict(observed.items())
    are_several = bool(items) and all(map(has_ids, items.values()))
    if not are_several:
        return {OBSERVED: items}
    classifications = {str(name): dict(calls.items()) for name, calls in items.items()}
    if EXPECTED in classifications:
        raise ValueError(f"A classification is called {EXPECTED!r}, as the expected labels are. Give it another name.")
    return classifications


def _with_expected_labels(samples: Samples, choices: dict[Any, list[Any]]) -> Samples:
    """Keep the features that have an expected label, and the samples that have any of those."""
    _check_covered(samples.features, choices, EXPECTED)
    columns = np.flatnonzero([bool(choices[feature]) for feature in samples.features])
    counts = sparse.csr_array(samples.counts[:, columns])
    rows = np.flatnonzero(counts.sum(axis=1))
    if not len(rows):
        raise ValueError(f"Every feature is expected to be {LEFT_OUT!r}, so there is nothing to score.")
    return Samples([samples.ids[row] for row in rows], [samples.features[column] for column in columns], counts[rows])


def _check_covered(features: list[Any], labels: Mapping[Any, Any], name: str) -> None:
    if missing := [feature for feature in features if feature not in labels]:
        raise ValueError(
            f"{len(missing):,} of {len(features):,} features have no {name} taxonomy (first: {missing[0]!r}). "
            f"Check that the inputs are of the same reads; expect {LEFT_OUT!r} to leave one out."
        )


def _standardise(
    features: list[Any], choices: dict[Any, list[Any]], classifications: dict[str, dict[Any, Any]]
) -> StandardLabels:
    all_expected = [label_key(label) for feature in features for label in choices[feature]]
    observed = {}
    for name, calls in classifications.items():
        _check_covered(features, calls, name)
        labels = [label_key(calls[feature]) for feature in features]
        as_expected = respelled(labels, like=all_expected)
        observed[name] = [label_key(as_expected.get(label, label)) for label in labels]
    standard, ranks = _standard_spellings({*all_expected, *chain(*observed.values())})

    expected = []
    for feature in features:
        lineages = (split_ranks(standard[label_key(label)]) for label in choices[feature])
        expected.append(list(dict.fromkeys(lineages)))
    n_ranks = max(map(len, chain(*expected))) or 1
    columns = {name: np.array([standard[label] for label in labels], object) for name, labels in observed.items()}
    return StandardLabels(expected, columns, ranks[:n_ranks])


def _standard_spellings(keys: set[str]) -> tuple[dict[str, str], list[str]]:
    """Map each `label_key` to its species' label with each rank in its place, and return the titles of the ranks."""
    written = taxonomy_of(keys)
    labels = species_labels(written)
    taxonomy = Taxonomy(sorted(set(labels)), ";")
    standard = {key: key or UNASSIGNED for key in keys}
    standard.update(zip(written.taxa, in_columns(labels, taxonomy), strict=True))
    return standard, taxonomy.columns.titles


def _notes(all_samples: Samples, scored: Samples, labels: StandardLabels) -> list[str]:
    notes = [f"Scored {counted(len(scored.features), 'feature')} in {counted(len(scored.ids), 'sample')}."]
    if n_left_out := len(all_samples.features) - len(scored.features):
        share = 1 - scored.counts.sum() / all_samples.counts.sum()
        notes.append(f"Left out {counted(n_left_out, 'feature')} labelled {LEFT_OUT!r}, with {share:.1%} of the reads.")
    if n_ambiguous := sum(len(lineages) > 1 for lineages in labels.expected):
        notes.append(
            f"Several labels are expected for {counted(n_ambiguous, 'feature')}. Any of them, or their common "
            "ancestor, is right."
        )
    return notes


def _nearest(lineages: list[tuple[str, ...]], call: Any) -> Sequence[str]:
    """Return what to score a call against: itself if it is the common ancestor of some lineages, else the nearest."""
    names = split_ranks(call)
    below = [lineage for lineage in lineages if lineage[: len(names)] == names]
    is_their_ancestor = len(below) > 1 and common_ancestor(below) == names
    if names and (names in below or is_their_ancestor):
        return names
    return max(lineages, key=lambda lineage: len(common_ancestor([lineage, names])))


def _label(names: Sequence[str]) -> str:
    return ";".join(names) or UNASSIGNED


def _composition(labels: StandardLabels, samples: Samples) -> pd.DataFrame:
    """Return the mean share of each taxon, in which every sample counts equally."""
    mean_shares = samples.counts.T @ (1 / samples.counts.sum(axis=1)) / len(samples.ids)
    expected = np.array([_label(common_ancestor(lineages)) for lineages in labels.expected], object)
    frames = [
        pd.DataFrame({"rank": rank, "classification": name, "taxon": cut_labels(column, rank), "share": mean_shares})
        for rank in range(1, len(labels.ranks) + 1)
        for name, column in {EXPECTED: expected, **labels.observed}.items()
    ]
    return pd.concat(frames).groupby(["rank", "classification", "taxon"], as_index=False, sort=False).sum()
