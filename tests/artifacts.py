"""Real QIIME 2 artifacts and actions, for the tests of the plugin."""

import biom
import numpy as np
import pandas as pd
import qiime2
import skbio

PLUGINS = qiime2.sdk.PluginManager()
ours = PLUGINS.get_plugin(id="taxoclass").actions
stock = PLUGINS.get_plugin(id="feature_classifier").actions


def sequences(fasta):
    return qiime2.Artifact.import_data("FeatureData[Sequence]", pd.Series({k: skbio.DNA(v) for k, v in fasta.items()}))


def taxonomy(labels):
    return qiime2.Artifact.import_data(
        "FeatureData[Taxonomy]", pd.Series(labels, name="Taxon").rename_axis("Feature ID")
    )


def weights(mapping):
    table = biom.Table(np.array([[*mapping.values()]]).T, list(mapping), ["Weight"])
    return qiime2.Artifact.import_data("FeatureTable[RelativeFrequency]", table)


def samples(frame):
    return qiime2.Artifact.import_data("FeatureTable[Frequency]", frame)


def table(classification):
    return classification.view(pd.DataFrame).astype({"Confidence": float})
