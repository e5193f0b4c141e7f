"""The table of classifiers that a study compares."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

import pandas as pd

from q2_taxoclass.classifiers import CLASSIFIERS
from q2_taxoclass.io.tables import REMARKS
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.reference.settings import ReferenceSettings
from q2_taxoclass.runtime.parameters import Parameter, parameters_of

WEIGHTED = Parameter("weighted", False, "", bool)
RULE = parameters_of(ClassifySettings)["confidence_rule"]
STUDY_WIDE = parameters_of(ReferenceSettings)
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
    weighted: bool
    confidence_rule: str
    settings: dict[str, Any]

    @property
    def in_sample(self) -> bool:
        return CLASSIFIERS[self.method].in_sample


def parse_candidates(table: pd.DataFrame | None, has_weights: bool) -> list[Candidate]:
    """Check a table with one row per candidate, indexed by name. A blank cell means the default."""
    if table is None:
        kinds = {"uniform": False, "weighted": True} if has_weights else {"uniform": False}
        rows = [(f"{name}-{kind}", row | {"weighted": kinds[kind]}) for name, row in DEFAULTS.items() for kind in kinds]
    else:
        table = table.rename(columns=lambda name: _spelled(name, "_")).drop(columns=list(REMARKS), errors="ignore")
        for what, names in ("row", table.index.astype(str)), ("column", table.columns):
            if names.has_duplicates:
                raise ValueError(
                    f"Two {what}s of the candidates are called {names[names.duplicated()][0]!r}. Keep one."
                )
        rows = [(str(name), row) for name, row in zip(table.index, table.to_dict("records"), strict=True)]
    if not rows:
        raise ValueError("The candidates table has no rows. Give each classifier a row with its ID and method.")
    candidates = []
    for name, row in rows:
        try:
            cells = {column: value for column, value in row.items() if not pd.isna(value) and str(value).strip()}
            candidates.append(_candidate(name, cells, has_weights))
        except ValueError as error:
            raise ValueError(f"Row {name!r} of the candidates: {error}") from None
    return candidates


def _candidate(name: str, cells: dict[str, Any], has_weights: bool) -> Candidate:
    method = _spelled(cells.pop("method", ""), "-").removeprefix("fit-classifier-")
    if method not in CLASSIFIERS:
        raise ValueError(f"unknown method {method!r}. The 'method' column takes {', '.join(CLASSIFIERS)}.")
    weighted = WEIGHTED.parse(cells.pop("weighted", False))
    if weighted and not has_weights:
        raise ValueError("it is weighted, but there is nothing to weight it by. Give samples or class_weight.")
    rule = RULE.parse(cells.pop(RULE.name, "bottom-up" if CLASSIFIERS[method].in_sample else RULE.default))
    known = {key: one for key, one in parameters_of(CLASSIFIERS[method]).items() if key not in STUDY_WIDE}
    for column in cells.keys() - known.keys():
        advice = "Set it for the whole study" if column in STUDY_WIDE else f"{method} takes {', '.join(known)}"
        raise ValueError(f"unknown parameter {column!r}. {advice}; leave other cells blank.")
    settings = {column: known[column].parse(value) for column, value in cells.items()}
    CLASSIFIERS[method](**settings).checked()
    return Candidate(name, method, weighted, rule, settings)


def _spelled(name: Any, joiner: str) -> str:
    return joiner.join(str(name).lower().replace("-", " ").replace("_", " ").split())


def sharing_a_fit(candidates: list[Candidate]) -> list[list[Candidate]]:
    """Group the consecutive candidates that differ only in what is applied after fitting: weights, and the rule."""

    def fit_of(one: Candidate) -> tuple[Any, ...]:
        return one.method, one.settings, one.weighted and one.settings.get("weighting") == "training"

    return [list(group) for _, group in groupby(candidates, fit_of)]
