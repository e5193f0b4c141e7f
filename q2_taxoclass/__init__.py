"""Fast, accurate taxonomic classification of amplicon reads.

Names are imported on first use, because QIIME 2 imports every plugin at every start.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # Editors and mypy read these lines. A test keeps them in step with _HOMES.
    from q2_taxoclass.abundance.class_weights import generate_class_weights as generate_class_weights
    from q2_taxoclass.api import check_reference as check_reference
    from q2_taxoclass.api import classify as classify
    from q2_taxoclass.api import cross_validate as cross_validate
    from q2_taxoclass.api import estimate_abundance as estimate_abundance
    from q2_taxoclass.api import evaluate_classification as evaluate_classification
    from q2_taxoclass.api import extract_reads as extract_reads
    from q2_taxoclass.api import load_model as load_model
    from q2_taxoclass.api import save_model as save_model
    from q2_taxoclass.api import summarize_classification as summarize_classification
    from q2_taxoclass.estimators import CNNClassifier as CNNClassifier
    from q2_taxoclass.estimators import ConsensusClassifier as ConsensusClassifier
    from q2_taxoclass.estimators import NaiveBayesClassifier as NaiveBayesClassifier
    from q2_taxoclass.estimators import NeighborsClassifier as NeighborsClassifier
    from q2_taxoclass.estimators import PerfectClassifier as PerfectClassifier
    from q2_taxoclass.estimators import RandomForestClassifier as RandomForestClassifier
    from q2_taxoclass.estimators import RecurrentClassifier as RecurrentClassifier
    from q2_taxoclass.io.candidates import read_candidates as read_candidates
    from q2_taxoclass.io.checklist import read_checklist as read_checklist
    from q2_taxoclass.io.classification import read_classification as read_classification
    from q2_taxoclass.io.feature_tables import read_samples as read_samples
    from q2_taxoclass.io.references import get_reference as get_reference
    from q2_taxoclass.io.references import read_reference as read_reference
    from q2_taxoclass.io.runs.samples import read_sample_files as read_sample_files
    from q2_taxoclass.io.sequences import read_sequences as read_sequences
    from q2_taxoclass.io.taxonomy import read_expected_taxonomy as read_expected_taxonomy
    from q2_taxoclass.io.taxonomy import read_taxonomy as read_taxonomy
    from q2_taxoclass.io.weights import read_class_weights as read_class_weights

__version__ = "0.4.0"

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
    "api": [
        "check_reference",
        "classify",
        "cross_validate",
        "estimate_abundance",
        "evaluate_classification",
        "extract_reads",
        "load_model",
        "save_model",
        "summarize_classification",
    ],
    "io.candidates": ["read_candidates"],
    "io.checklist": ["read_checklist"],
    "io.classification": ["read_classification"],
    "io.feature_tables": ["read_samples"],
    "io.references": ["get_reference", "read_reference"],
    "io.runs.samples": ["read_sample_files"],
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
