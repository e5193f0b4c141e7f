"""Fast, accurate taxonomic classification of amplicon reads.

Names are imported on first use, because QIIME 2 imports every plugin at every start.
"""

import importlib
from typing import Any

__version__ = "0.2.0"

_HOMES = {
    "estimators": [
        "CNNClassifier",
        "ConsensusClassifier",
        "NaiveBayesClassifier",
        "NeighborsClassifier",
        "RecurrentClassifier",
        "PerfectClassifier",
        "RandomForestClassifier",
    ],
    "abundance.class_weights": ["generate_class_weights"],
    "abundance.estimate": ["estimate_abundance"],
    "api": ["classify", "extract_reads", "load_model", "save_model"],
    "evaluation.api": ["cross_validate"],
    "evaluation.comparison": ["evaluate_classification"],
    "io.candidates": ["read_candidates"],
    "io.feature_tables": ["read_samples"],
    "io.references": ["read_reference"],
    "io.sample_files": ["read_sample_files"],
    "io.sequences": ["read_sequences"],
    "io.taxonomy": ["read_expected_taxonomy", "read_taxonomy"],
    "io.weights": ["read_class_weights"],
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__all__]
