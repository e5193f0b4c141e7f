"""The table of classifiers that a study compares."""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import pandas as pd

from q2_taxoclass.classifiers import CLASSIFIERS
from q2_taxoclass.io.tables import REMARKS
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.reference.settings import ReferenceSettings
from q2_taxoclass.runtime.parameters import Parameter, parameters_of

WEIGHTED = Parameter("weighted", False, "", bool)
CONFIDENCE_RULE = parameters_of(ClassifySettings)["confidence_rule"]
STUDY_WIDE = parameters_of(ReferenceSettings)  # They prepare the reference, which all candidates share.
DEFAULTS: dict[str, dict[str, Any]] = {
    "naive-bayes": {"method": "naive-bayes"},
    "neighbors": {"method": "neighbors"},
    "perfect": {"method": "perfect"},
    "perfect-copies": {"method": "perfect", "count_copies": True},
}


@dataclass(frozen=True)
class Candidate:
    name: str
    method: str
    weighted: bool  # whether it gets the study's class weights
    confidence_rule: str
    settings: dict[str, Any]  # of the classifier, where they are not its defaults

    @property
    def in_sample(self) -> bool:
        """Whether it is fitted to the whole reference, test sequences included, to show the upper limit."""
        return CLASSIFIERS[self.method].in_sample

    @property
    def habitat(self) -> str | None:
        return self.settings.get("habitat")

    @property
    def learns_its_prior(self) -> bool:
        """Whether it takes its weights or its habitat in training. Any other gets them after it has been fitted."""
        return self.settings.get("weighting") == "training"

    def as_fitted(self) -> "Candidate":
        """Return it without its name and all that is applied after fitting, so that equal ones can share a fit."""
        nameless = replace(self, name="", confidence_rule="")
        if self.learns_its_prior:
            return nameless
        settings = {name: value for name, value in self.settings.items() if name != "habitat"}
        return replace(nameless, weighted=False, settings=settings)


def parse_candidates(table: pd.DataFrame | None, has_weights: bool) -> list[Candidate]:
    """Check a table with one row per candidate, indexed by name. A blank cell means the default."""
    rows = _default_rows(has_weights) if table is None else _rows_of(table)
    if not rows:
        raise ValueError("The candidates table has no rows. Give each classifier a row with its ID and method.")
    candidates = []
    for name, row in rows.items():
        cells = {column: value for column, value in row.items() if not pd.isna(value) and str(value).strip()}
        try:
            candidates.append(_candidate(name, cells, has_weights))
        except ValueError as error:
            raise ValueError(f"Row {name!r} of the candidates: {error}") from None
    return candidates


def _default_rows(has_weights: bool) -> dict[str, dict[str, Any]]:
    rows = {}
    for name, row in DEFAULTS.items():
        rows[f"{name}-uniform"] = row
        if has_weights:
            rows[f"{name}-weighted"] = row | {"weighted": True}
    return rows


def _rows_of(table: pd.DataFrame) -> dict[str, dict[str, Any]]:
    table = table.rename(columns=lambda title: _joined_words(title, "_"))
    table = table.drop(columns=list(REMARKS), errors="ignore")
    names = table.index.astype(str)
    _refuse_duplicates(names, "rows")
    _refuse_duplicates(table.columns, "columns")
    return dict(zip(names, table.to_dict("records"), strict=True))


def _refuse_duplicates(names: pd.Index, what: str) -> None:
    if names.has_duplicates:
        raise ValueError(f"Two {what} of the candidates are called {names[names.duplicated()][0]!r}. Keep one.")


def _candidate(name: str, cells: dict[str, Any], has_weights: bool) -> Candidate:
    method = _joined_words(cells.pop("method", ""), "-").removeprefix("fit-classifier-")
    if method not in CLASSIFIERS:
        raise ValueError(f"unknown method {method!r}. The 'method' column takes {', '.join(CLASSIFIERS)}.")
    weighted = WEIGHTED.parse(cells.pop("weighted", False))
    if weighted and not has_weights:
        raise ValueError("it is weighted, but there is nothing to weight it by. Give samples or class_weight.")
    default_rule = "bottom-up" if CLASSIFIERS[method].in_sample else CONFIDENCE_RULE.default
    rule = CONFIDENCE_RULE.parse(cells.pop(CONFIDENCE_RULE.name, default_rule))
    candidate = Candidate(name, method, weighted, rule, _settings(method, cells))
    if candidate.weighted and candidate.habitat:
        raise ValueError("it is weighted and has a habitat, and each takes the other's place. Give each its own row.")
    return candidate


def _settings(method: str, cells: dict[str, Any]) -> dict[str, Any]:
    parameters = {name: one for name, one in parameters_of(CLASSIFIERS[method]).items() if name not in STUDY_WIDE}
    for column in cells:
        if column not in parameters:
            advice = "Set it for the whole study" if column in STUDY_WIDE else f"{method} takes {', '.join(parameters)}"
            raise ValueError(f"unknown parameter {column!r}. {advice}; leave other cells blank.")
    settings = {column: parameters[column].parse(value) for column, value in cells.items()}
    CLASSIFIERS[method](**settings).checked()
    return settings


def _joined_words(text: Any, joiner: str) -> str:
    """Spell 'Naive Bayes', 'naive_bayes' and 'naive-bayes' alike."""
    words = str(text).lower().replace("-", " ").replace("_", " ").split()
    return joiner.join(words)


def sharing_a_fit(candidates: list[Candidate]) -> list[list[Candidate]]:
    """Group the consecutive candidates that differ only in their weights, habitat or confidence rule."""
    return [list(group) for _, group in groupby(candidates, Candidate.as_fitted)]
