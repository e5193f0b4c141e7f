"""The QIIME 2 entry point. Everything here is registration; the work is in `q2_taxoclass.plugin`."""

import inspect

from q2_types.feature_data import FeatureData, Sequence, Taxonomy
from q2_types.feature_table import FeatureTable, RelativeFrequency
from qiime2.plugin import Citations, Plugin

import q2_taxoclass
from q2_taxoclass.classifiers import CLASSIFIERS, Classifier
from q2_taxoclass.classifiers.base import CLASS_WEIGHT_HELP, SWAPPED_WEIGHT_HELP
from q2_taxoclass.core.table import ClassifySettings
from q2_taxoclass.plugin import actions, examples, formats
from q2_taxoclass.plugin.signatures import describe
from q2_taxoclass.plugin.stock_types import TaxonomicClassifier

citations = Citations.load("citations.bib", package="q2_taxoclass.plugin")

plugin = Plugin(
    name="taxoclass",
    version=q2_taxoclass.__version__,
    website="https://qiime2.org",
    package="q2_taxoclass",
    short_description="Fast, accurate taxonomic classification of amplicon reads.",
    description=(
        "Fits taxonomic classifiers, classifies amplicon reads with them on a laptop, and measures which one suits a "
        "habitat. Its classifiers also work in q2-feature-classifier's classify-sklearn."
    ),
    citations=[citations["ziemski2021beating"]],
)

plugin.register_formats(formats.TaxoclassModelFormat)
plugin.register_views(Classifier)
for transformer in formats.TRANSFORMERS:
    plugin.register_transformer(transformer)

REFERENCE = {
    "reference_reads": (FeatureData[Sequence], "Reference sequences, on either strand."),
    "reference_taxonomy": (FeatureData[Taxonomy], "The lineage of each reference sequence."),
}
CLASSIFY_INPUTS = {
    "reads": (FeatureData[Sequence], "The sequences to classify."),
    "classifier": (TaxonomicClassifier, "A fitted classifier."),
    "class_weight": (FeatureTable[RelativeFrequency], SWAPPED_WEIGHT_HELP),
}
CLASSIFIER = {"classifier": (TaxonomicClassifier, "The classifier, for classify or for classify-sklearn.")}
CLASSIFICATION = {"classification": (FeatureData[Taxonomy], "The taxon, confidence and strand of each read.")}

for classifier in CLASSIFIERS.values():
    title, description = inspect.cleandoc(classifier.__doc__ or "").split("\n\n", 1)
    plugin.methods.register_function(
        **describe(
            actions.fit_action(classifier),
            inputs=REFERENCE | {"class_weight": (FeatureTable[RelativeFrequency], CLASS_WEIGHT_HELP)},
            settings=classifier,
            outputs=CLASSIFIER,
        ),
        name=f"Fit: {title.rstrip('.')}",
        description=" ".join(description.split()),
        citations=[citations[key] for key in (*classifier.citations, "kaehler2019species")],
        examples={"fit": examples.fit_example(classifier)},
    )

plugin.methods.register_function(
    **describe(actions.classify, inputs=CLASSIFY_INPUTS, settings=ClassifySettings, outputs=CLASSIFICATION),
    name="Classify reads by taxon",
    description=(
        "Name the organism behind each read. The strand is chosen read by read, and reads that are not the "
        "reference's marker and region are Unassigned."
    ),
    citations=[citations["bokulich2018optimizing"]],
    examples={"classify": examples.classify, "classify_with_habitat_weights": examples.classify_with_weights},
)
