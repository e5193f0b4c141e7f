"""The settings with which a classification was made, as QIIME 2 has recorded them in its artifact."""

from pathlib import Path
from typing import Any

import yaml

CLASSIFYING_ACTIONS = ("classify", "classify_partitioned", "classify_sklearn")
FIT_PREFIX = "fit_classifier_"
NOTHING = "null"


def recorded_settings(table: Path) -> dict[str, Any]:
    """Return what is recorded of a table in an artifact's folder data/. It is nothing if the table was imported."""
    provenance = table.parent.parent / "provenance"
    action = _read_action(provenance)
    if action.get("action") not in CLASSIFYING_ACTIONS:
        return {}
    given = {name: value for item in [*action["inputs"], *action["parameters"]] for name, value in item.items()}
    given = {name: value for name, value in given.items() if value != NOTHING}
    settings = {name: given.get(name) for name in ("confidence_rule", "ties", "habitat")}
    settings["confidence"] = "disable" if given["confidence"] == "disable" else float(given["confidence"])
    settings["class_weight"] = "class_weight" in given
    settings["checklist"] = "checklist" in given
    fit = _read_action(provenance / "artifacts" / given["classifier"]).get("action", "")
    if fit.startswith(FIT_PREFIX) and fit != f"{FIT_PREFIX}sklearn":
        settings["method"] = fit.removeprefix(FIT_PREFIX).replace("_", "-")
    return settings


def _read_action(folder: Path) -> dict[str, Any]:
    path = folder / "action" / "action.yaml"
    if not path.exists():
        return {}
    # This loader keeps every value as text, and does nothing for QIIME 2's own tags.
    return yaml.load(path.read_text(encoding="utf-8"), yaml.BaseLoader)["action"]
