"""The settings with which a classification was made, as QIIME 2 has recorded them in its artifact."""

from pathlib import Path
from typing import Any

import yaml

from q2_taxoclass.classifiers import CLASSIFIERS

CLASSIFYING_ACTIONS = ("classify", "classify_partitioned", "classify_sklearn")
NOTHING = "null"


def recorded_settings(table: Path) -> dict[str, Any]:
    """Return what is recorded of a table in an artifact's folder data/. It is nothing if the table was imported."""
    provenance = table.parent.parent / "provenance"
    action = _read_action(provenance)
    if action.get("action") not in CLASSIFYING_ACTIONS:
        return {}
    given = _given(action)
    settings: dict[str, Any] = {name: given.get(name) for name in ("confidence_rule", "ties", "habitat")}
    settings["confidence"] = "disable" if given["confidence"] == "disable" else float(given["confidence"])
    settings["class_weight"] = "class_weight" in given
    settings["checklist"] = "checklist" in given
    return settings | _recorded_fit(_read_action(provenance / "artifacts" / given["classifier"]))


def _recorded_fit(action: dict[str, Any]) -> dict[str, Any]:
    """Return what is recorded of a classifier. It is nothing if the classifier was imported or converted."""
    from q2_taxoclass.evaluation.origin import FitChoices

    method = action.get("action", "").removeprefix("fit_classifier_").replace("_", "-")
    if method not in CLASSIFIERS:
        return {}
    if not action["plugin"].endswith(":taxoclass"):  # It is the stock action, which has other parameters.
        return {"method": method}
    given = _given(action)
    has_prior = "habitat" in given or "class_weight" in given
    return {"method": method, "fit": FitChoices(bool(given.get("f_primer")), given.get("habitat"), has_prior)}


def _given(action: dict[str, Any]) -> dict[str, str]:
    """Return the inputs and parameters that have a value."""
    items = [*action["inputs"], *action["parameters"]]
    return {name: value for item in items for name, value in item.items() if value != NOTHING}


def _read_action(folder: Path) -> dict[str, Any]:
    path = folder / "action" / "action.yaml"
    if not path.exists():
        return {}
    # This loader keeps every value as text, and does nothing for QIIME 2's own tags.
    return yaml.load(path.read_text(encoding="utf-8"), yaml.BaseLoader)["action"]
