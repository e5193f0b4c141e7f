"""The one place that reaches into q2-feature-classifier, which keeps its semantic type in a private module."""

from q2_feature_classifier._taxonomic_classifier import (
    TaxonomicClassiferTemporaryPickleDirFmt as ClassifierDirectory,
)
from q2_feature_classifier._taxonomic_classifier import TaxonomicClassifier

__all__ = ["ClassifierDirectory", "TaxonomicClassifier"]
