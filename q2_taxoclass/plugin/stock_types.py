"""The one place that deals with what differs between distributions of QIIME 2."""

import importlib.util

from q2_types import feature_data
from qiime2.plugin import SemanticType

__all__ = ["HAS_STOCK_PLUGIN", "READS", "ClassifierDirectory", "LinkedFormat", "LinkedSequence", "TaxonomicClassifier"]

# q2-feature-classifier keeps its semantic type in a private module. The tiny, moshpit and pathogenome distributions
# lack that plugin. There, the two names only serve to recognise the actions and transformers that must be left out.
HAS_STOCK_PLUGIN = importlib.util.find_spec("q2_feature_classifier") is not None
if HAS_STOCK_PLUGIN:
    from q2_feature_classifier._taxonomic_classifier import (
        TaxonomicClassiferTemporaryPickleDirFmt as ClassifierDirectory,
    )
    from q2_feature_classifier._taxonomic_classifier import TaxonomicClassifier
else:
    ClassifierDirectory, TaxonomicClassifier = None, SemanticType("TaxonomicClassifier")

# Unmerged read pairs have a type of their own since 2026. It holds ordinary sequences too.
LinkedSequence = getattr(feature_data, "LinkedSequence", feature_data.Sequence)
LinkedFormat = getattr(feature_data, "LinkedDNAFASTAFormat", feature_data.DNAFASTAFormat)
READS = feature_data.FeatureData[feature_data.Sequence | LinkedSequence]
