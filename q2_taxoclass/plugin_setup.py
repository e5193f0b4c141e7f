"""The QIIME 2 entry point. Everything here is registration; the work is in `q2_taxoclass.plugin`."""

import inspect

from q2_types.feature_data import FeatureData, Sequence, Taxonomy
from q2_types.feature_table import FeatureTable, Frequency, RelativeFrequency
from q2_types.per_sample_sequences import (
    JoinedSequencesWithQuality,
    PairedEndSequencesWithQuality,
    SequencesWithQuality,
)
from q2_types.sample_data import SampleData
from qiime2.plugin import (
    Choices,
    Citations,
    Collection,
    Float,
    Int,
    List,
    Metadata,
    Plugin,
    Range,
    Str,
    Threads,
    Visualization,
)

import q2_taxoclass
from q2_taxoclass.abundance.settings import CONTROLS_HELP, SAMPLE_READS_HELP, AbundanceSettings, WeightSettings
from q2_taxoclass.classifiers import CLASSIFIERS, Classifier
from q2_taxoclass.classifiers.base import CLASS_WEIGHT_HELP, SWAPPED_WEIGHT_HELP
from q2_taxoclass.core.checklist import CHECKLIST_HELP
from q2_taxoclass.curation.settings import CLEANED_HELP, COVERAGE_HELP
from q2_taxoclass.data.catalogue import CATALOGUE
from q2_taxoclass.evaluation.settings import (
    ABUNDANCES_HELP,
    STUDY_HELP,
    SUMMARY_HELP,
    StudySettings,
)
from q2_taxoclass.io.sequences import SequenceFile
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.plugin import abundance, actions, curation, evaluation, examples, formats, partitions, references
from q2_taxoclass.plugin.signatures import describe, register
from q2_taxoclass.plugin.stock_types import HAS_STOCK_PLUGIN, READS, LinkedSequence, TaxonomicClassifier
from q2_taxoclass.reference.settings import ReferenceSettings
from q2_taxoclass.search.extraction import ExtractSettings

citations = Citations.load("citations.bib", package="q2_taxoclass.plugin")

DESCRIPTION = (
    "Fits taxonomic classifiers, classifies amplicon reads with them on a laptop, and measures which one suits a "
    "habitat. Its classifiers also work in q2-feature-classifier's classify-sklearn."
)
WITHOUT_STOCK_PLUGIN = (
    "The actions that fit or use a classifier are missing, because they need the type TaxonomicClassifier from "
    "q2-feature-classifier, which is not installed here. Install that plugin, or use the taxoclass command, which "
    "does the same work and reads .qza files."
)

plugin = Plugin(
    name="taxoclass",
    version=q2_taxoclass.__version__,
    website="https://qiime2.org",
    package="q2_taxoclass",
    short_description="Fast, accurate taxonomic classification of amplicon reads.",
    description=DESCRIPTION if HAS_STOCK_PLUGIN else WITHOUT_STOCK_PLUGIN,
    citations=[citations["ziemski2021beating"]],
)

plugin.register_formats(
    formats.TaxoclassModelFormat,
    formats.TaxoclassWeightsFormat,
    formats.TaxoclassScoresFormat,
    formats.TaxoclassScoresDirectoryFormat,
    formats.TaxoclassProblemsFormat,
    formats.TaxoclassProblemsDirectoryFormat,
    formats.TaxoclassStepFormat,
    formats.TaxoclassStepDirectoryFormat,
)
plugin.register_semantic_types(formats.TaxoclassScores, formats.TaxoclassProblems, formats.TaxoclassStep)
plugin.register_artifact_class(
    formats.TaxoclassProblems, formats.TaxoclassProblemsDirectoryFormat, "The suspect records of a reference."
)
plugin.register_artifact_class(
    formats.TaxoclassScores, formats.TaxoclassScoresDirectoryFormat, "Scores of classifiers."
)
plugin.register_artifact_class(formats.TaxoclassStep, formats.TaxoclassStepDirectoryFormat, "A step of a pipeline.")
plugin.register_views(Classifier, SequenceFile, formats.Demultiplexed, formats.TableOrReads)
for transformer in formats.TRANSFORMERS:
    plugin.register_transformer(transformer)

REFERENCE = {
    "reference_reads": (FeatureData[Sequence], "Reference sequences, on either strand."),
    "reference_taxonomy": (FeatureData[Taxonomy], "The lineage of each reference sequence."),
}
CLASSIFY_INPUTS = {
    "reads": (
        READS | FeatureTable[Frequency],
        "The sequences to classify, or a table whose feature IDs are sequences.",
    ),
    "classifier": (TaxonomicClassifier, "One of ours, or a naive Bayes classifier of q2-feature-classifier."),
    "class_weight": (FeatureTable[RelativeFrequency], SWAPPED_WEIGHT_HELP),
}
CHECKLIST = {"checklist": (Metadata, f"{CHECKLIST_HELP} They are the IDs, or a column such as 'species'.")}
CLASSIFIER = {"classifier": (TaxonomicClassifier, "The classifier, for classify or for classify-sklearn.")}
CLASSIFICATION = {"classification": (FeatureData[Taxonomy], "Each read's taxon and confidence, and why a call stops.")}

register(
    plugin.methods,
    **describe(
        references.get_reference,
        inputs={},
        parameters={"name": (Str % Choices(list(CATALOGUE)), "The database and its release.")},
        outputs={
            "reference_reads": (FeatureData[Sequence], "The reference's sequences."),
            "reference_taxonomy": (FeatureData[Taxonomy], "The lineage of each."),
        },
    ),
    name="Get a reference by its name",
    description=(
        "Give a reference database, ready for a fit action. refseq-16s is in the plugin and needs no network. The "
        "others are downloaded once, and kept in your cache folder. Each has its own licence and citation, which "
        "`taxoclass get-reference` lists."
    ),
    examples={"get_reference": examples.get_reference},
)

register(
    plugin.methods,
    **describe(
        actions.extract_reads,
        inputs={"sequences": REFERENCE["reference_reads"]},
        settings=ExtractSettings,
        outputs={"reads": (FeatureData[Sequence], "The amplicons, without their primers.")},
    ),
    name="Extract reads from reference sequences",
    description=(
        "Cut reference sequences to the amplicon of a pair of primers, as q2-feature-classifier's action of this name "
        "does. Sequences that do not match both primers are left out. The fit actions can do this step themselves."
    ),
    citations=[citations["bokulich2018optimizing"]],
    examples={"extract_reads": examples.extract_reads},
)

COVERAGE = {"checklist": (Metadata, f"{COVERAGE_HELP} They are the IDs, or a column such as 'species'.")}
CHECKED = {
    "problems": (formats.TaxoclassProblems, "A row for each suspect record. It can be viewed as Metadata."),
    "cleaned_taxonomy": (FeatureData[Taxonomy], CLEANED_HELP),
}
register(
    plugin.pipelines,
    **describe(
        curation.check_reference,
        REFERENCE,
        ReferenceSettings,
        CHECKED | {"report": (Visualization, "The suspects, and which taxa the marker can tell apart.")},
        COVERAGE,
    ),
    name="Check a reference for wrong labels",
    description=(
        "Find the records that are mislabelled, chimeric or off target, by comparing each with the others, and show "
        "whether the reference suits your study."
    ),
    examples={"check_reference": examples.check_reference},
)

for classifier in CLASSIFIERS.values():
    title, description = inspect.cleandoc(classifier.__doc__ or "").split("\n\n", 1)
    register(
        plugin.methods,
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

register(
    plugin.methods,
    **describe(actions.classify, CLASSIFY_INPUTS, ClassifySettings, CLASSIFICATION, CHECKLIST),
    name="Classify reads by taxon",
    description=(
        "Name the organism behind each read. The strand is chosen read by read, and reads that are not the "
        "reference's marker and region are Unassigned."
    ),
    citations=[citations["bokulich2018optimizing"]],
    examples={"classify": examples.classify, "classify_with_habitat_weights": examples.classify_with_weights},
)

PARTITIONS = {"num_partitions": (Int % Range(1, None), "Number of parts. Each loads the classifier for itself.")}
register(
    plugin.pipelines,
    **describe(
        partitions.classify_partitioned, CLASSIFY_INPUTS, ClassifySettings, CLASSIFICATION, PARTITIONS | CHECKLIST
    ),
    name="Classify reads on several machines",
    description=(
        "Split the reads into parts, which --parallel sends to Parsl's workers. The result is exactly that of "
        "classify, which is quicker on one machine."
    ),
    examples={"classify_partitioned": examples.classify_partitioned},
)

RAW_READS = SampleData[SequencesWithQuality | JoinedSequencesWithQuality | PairedEndSequencesWithQuality]
CONTROLS = {"negative_controls": (List[Str], CONTROLS_HELP)}
SAMPLE_INPUTS = {
    "sequences": (
        RAW_READS,
        "Each sample's raw reads, long, short or paired. Strands may be mixed, and adapters may be on.",
    ),
    "classifier": (TaxonomicClassifier, "Use neighbors, which allows for sequencing errors and finds chimeras."),
    "class_weight": CLASSIFY_INPUTS["class_weight"],
}
ABUNDANCES = {
    "table": (FeatureTable[Frequency], "The reads of each lineage in each sample. Junk and chimeras are Unassigned."),
    "taxonomy": (FeatureData[Taxonomy], "The lineage of each feature of the table, with its reason and candidates."),
}
register(
    plugin.pipelines,
    **describe(
        abundance.estimate_abundance,
        SAMPLE_INPUTS,
        AbundanceSettings,
        ABUNDANCES | {"report": (Visualization, "Each sample's composition, junk, chimeras and error rate.")},
        PARTITIONS | CHECKLIST | CONTROLS,
    ),
    name="Estimate abundances from raw reads",
    description=(
        "Count the reads of each taxon in each sample, for Nanopore, PacBio or Illumina reads. The reads that have "
        "a clear match help to assign the ambiguous reads of the same sample, and species that cannot be told apart "
        "share one row. "
        "--parallel sends the samples to Parsl's workers."
    ),
    examples={"estimate_abundance": examples.estimate_abundance},
)

FITTED = {"classifier": CLASSIFY_INPUTS["classifier"]}
register(
    plugin.methods,
    **describe(actions.convert_classifier, FITTED, outputs={"converted_classifier": CLASSIFIER["classifier"]}),
    name="Convert a classifier for this installation",
    description=(
        "Save a classifier, whichever scikit-learn version made it, as a small artifact that loads quickly and that "
        "classify-sklearn accepts here."
    ),
    examples={"convert_classifier": examples.convert_classifier},
)

register(
    plugin.visualizers,
    **describe(actions.summarize_classifier, FITTED),
    name="Summarize a classifier",
    description="Show a classifier's settings, the repairs to its reference, its weights, and any training curves.",
    examples={"summarize_classifier": examples.summarize_classifier},
)

SUMMARY_INPUTS = {
    "classification": (FeatureData[Taxonomy], "The calls, of this plugin or another."),
    "samples": (FeatureTable[Frequency], SUMMARY_HELP["samples"]),
    "classifier": (TaxonomicClassifier, SUMMARY_HELP["classifier"]),
    "other_classification": (FeatureData[Taxonomy], SUMMARY_HELP["other_classification"]),
}
register(
    plugin.visualizers,
    **describe(actions.summarize_classification, SUMMARY_INPUTS),
    name="Summarize the calls of a study",
    description="Show how far a study's reads were named, about how many names are wrong, and what needs a look.",
    examples={"summarize_classification": examples.summarize_classification},
)

SAMPLE_READS = {"sample_reads": (READS, SAMPLE_READS_HELP)}
register(
    plugin.methods,
    **describe(
        evaluation.generate_class_weights,
        inputs={
            "samples": (
                FeatureTable[Frequency] | RAW_READS,
                "Samples from your habitat, as a feature table or as raw reads. More give better weights.",
            ),
            "classifier": (TaxonomicClassifier, "The classifier that names each feature."),
            **SAMPLE_READS,
        },
        settings=WeightSettings,
        outputs={"class_weight": (FeatureTable[RelativeFrequency], "A weight for each taxon of the classifier.")},
    ),
    name="Generate class weights from samples",
    description=(
        "Estimate how common each taxon is in a habitat, from the reads of your own samples. Taxa that the reads "
        "cannot tell apart get equal weights."
    ),
    citations=[citations["kaehler2019species"]],
    examples={"generate_class_weights": examples.generate_class_weights},
)

register(
    plugin.visualizers,
    **describe(
        evaluation.evaluate_classification,
        inputs={
            "expected_taxonomy": (
                FeatureData[Taxonomy],
                "The true lineages. A feature may have several, with ' | ' between them: any of them, or their common "
                "ancestor, is then right. Features labelled 'other' are left out.",
            ),
            "observed_taxonomy": (FeatureData[Taxonomy], "The classifier's calls."),
            "samples": (FeatureTable[Frequency | RelativeFrequency], ABUNDANCES_HELP),
            "other_taxonomies": (List[FeatureData[Taxonomy]], "More calls for the same reads, to compare with those."),
        },
        parameters={"names": (List[Str], "A name for observed_taxonomy, and then for each of other_taxonomies.")},
    ),
    name="Evaluate a classification against expected labels",
    description=(
        "Score the calls for reads of known origin, such as a mock community's, at every rank, and "
        "compare the expected and the observed composition."
    ),
    examples={"evaluate_classification": examples.evaluate_classification},
)

STUDY_INPUTS = {
    **REFERENCE,
    "samples": (FeatureTable[Frequency], STUDY_HELP["samples"]),
    **SAMPLE_READS,
    "class_weight": (FeatureTable[RelativeFrequency], STUDY_HELP["class_weight"]),
}
CANDIDATES = {"candidates": (Metadata, STUDY_HELP["candidates"])}
CONFIDENCES = {"confidences": (List[Float % Range(0, 1, inclusive_end=True)], STUDY_HELP["confidences"])}
SCORES = {"scores": (formats.TaxoclassScores, "Every metric for each candidate, confidence, sample and rank.")}
register(
    plugin.pipelines,
    **describe(
        evaluation.cross_validate,
        inputs=STUDY_INPUTS,
        parameters=CANDIDATES | CONFIDENCES,
        settings=StudySettings,
        outputs=SCORES | {"report": (Visualization, "Which candidate won, and the evidence.")},
    ),
    name="Cross-validate classifiers for a habitat",
    description=(
        "Find the classifier that suits your reference and habitat, by the protocol of Ziemski et al. "
        "Held-out reference sequences are mixed into samples like yours, classified and scored."
    ),
    citations=[citations["kaehler2019species"]],
    examples={"cross_validate": examples.cross_validate},
)

PLAN = {"plan": (formats.TaxoclassStep, "The folds and the candidates.")}
RESULTS = {"results": (List[formats.TaxoclassStep], "The result of every job.")}
JOB = {
    "fold": (Int % Range(0, None), "The fold, counted from 0."),
    "candidate": (Str, "The ID of the first of the candidates."),
    "n_jobs": (Threads, "Number of threads."),
}
JOB_RESULT = {"part": (formats.TaxoclassStep, "The scores of some candidates in one fold.")}
PARTS = {"partitions": (Collection[FeatureData[LinkedSequence]], "The reads, in consecutive parts.")}
PART = {"part": (Int % Range(0, None), "The part, counted from 0.")}
SAMPLES_RESULT = {"result": (formats.TaxoclassStep, "The abundances of some samples.")}
CLASSIFIED_PARTS = {"classifications": (List[FeatureData[Taxonomy]], "The classification of each part.")}
PAGE = {"page": (formats.TaxoclassStep, "A finished web page.")}
for kind, step in [
    (plugin.methods, describe(curation._check_records, REFERENCE, ReferenceSettings, CHECKED | PAGE, COVERAGE)),
    (plugin.visualizers, describe(curation._show_page, PAGE)),
    (
        plugin.methods,
        describe(partitions._partition_reads, {"reads": CLASSIFY_INPUTS["reads"]}, None, PARTS, PARTITIONS),
    ),
    (plugin.methods, describe(partitions._classify_part, CLASSIFY_INPUTS, ClassifySettings, CLASSIFICATION, CHECKLIST)),
    (plugin.methods, describe(partitions._collate_classifications, CLASSIFIED_PARTS | FITTED, outputs=CLASSIFICATION)),
    (
        plugin.methods,
        describe(
            abundance._estimate_part,
            SAMPLE_INPUTS,
            AbundanceSettings,
            SAMPLES_RESULT,
            PART | PARTITIONS | CHECKLIST | CONTROLS,
        ),
    ),
    (plugin.methods, describe(abundance._collate_abundances, RESULTS, outputs=ABUNDANCES)),
    (plugin.visualizers, describe(abundance._report_abundances, RESULTS)),
    (plugin.methods, describe(evaluation._plan_study, STUDY_INPUTS, StudySettings, PLAN, CANDIDATES)),
    (plugin.methods, describe(evaluation._run_study_job, PLAN, outputs=JOB_RESULT, parameters=JOB | CONFIDENCES)),
    (plugin.methods, describe(evaluation._collate_scores, RESULTS, outputs=SCORES)),
    (plugin.visualizers, describe(evaluation._report_study, RESULTS)),
]:
    register(kind, **step, name=step["function"].__doc__, description="A step of a pipeline.")
