"""Usage examples. They appear in each action's help, and the tests run them."""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any

import biom
import numpy as np
import pandas as pd
import qiime2
import skbio
from q2_types.per_sample_sequences import CasavaOneEightSingleLanePerSampleDirFmt

from q2_taxoclass import example_data
from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.io.sequences import read_sequences
from q2_taxoclass.io.taxonomy import read_taxonomy
from q2_taxoclass.io.weights import read_class_weights
from q2_taxoclass.plugin.actions import action_id

Usage = Any


def _sequences(use: Usage, name: str, path: Path) -> Any:
    def load() -> qiime2.Artifact:
        sequences = pd.Series({key: skbio.DNA(bases) for key, bases in read_sequences(path).items()})
        return qiime2.Artifact.import_data("FeatureData[Sequence]", sequences)

    return use.init_artifact(name, load)


def _taxonomy(use: Usage, name: str, path: Path, n_ranks: int | None = None) -> Any:
    def load() -> qiime2.Artifact:
        labels = pd.Series(read_taxonomy(path), name="Taxon").rename_axis("Feature ID")
        labels = labels.str.split(";").str[:n_ranks].str.join(";")
        return qiime2.Artifact.import_data("FeatureData[Taxonomy]", labels)

    return use.init_artifact(name, load)


def _weights(use: Usage) -> Any:
    def load() -> qiime2.Artifact:
        weights = read_class_weights(example_data.WEIGHTS)
        table = biom.Table(np.array([[*weights.values()]]).T, list(weights), ["Weight"])
        return qiime2.Artifact.import_data("FeatureTable[RelativeFrequency]", table)

    return use.init_artifact("weights", load)


def _reference(use: Usage) -> dict[str, Any]:
    return {
        "reference_reads": _sequences(use, "reference", example_data.REFERENCE),
        "reference_taxonomy": _taxonomy(use, "taxonomy", example_data.TAXONOMY),
    }


def _run(use: Usage, action: str, outputs: dict[str, str], **inputs: Any) -> Any:
    """Run an action, and check that its outputs, named as in `outputs`, have the types given there."""
    names = use.UsageOutputNames(**{name.removeprefix("abundance_"): name for name in outputs})
    results = use.action(use.UsageAction("taxoclass", action), use.UsageInputs(**inputs), names)
    for result, semantic_type in zip(results, outputs.values(), strict=True):
        result.assert_output_type(semantic_type)
    return results[0]


def _fit(use: Usage, action: str = "fit_classifier_naive_bayes", **settings: Any) -> Any:
    return _run(use, action, {"classifier": "TaxonomicClassifier"}, **_reference(use), **settings)


def fit_example(classifier: type[Classifier]) -> Callable[[Usage], None]:
    def fit(use: Usage) -> None:
        _fit(use, action_id(classifier), class_weight=_weights(use), **classifier.example_settings)

    return fit


def get_reference(use: Usage) -> None:
    outputs = {"reference_reads": "FeatureData[Sequence]", "reference_taxonomy": "FeatureData[Taxonomy]"}
    _run(use, "get_reference", outputs, name="refseq-16s")


def extract_reads(use: Usage) -> None:
    # The example reference is V4 already, so these primers lie inside that region.
    inputs = {"f_primer": "TGGGYDTAAAGNG", "r_primer": "CCNTTYGCTMCCC"}
    sequences = _sequences(use, "reference", example_data.REFERENCE)
    _run(use, "extract_reads", {"reads": "FeatureData[Sequence]"}, sequences=sequences, **inputs)


def check_reference(use: Usage) -> None:
    outputs = {"problems": "TaxoclassProblems", "cleaned_taxonomy": "FeatureData[Taxonomy]", "report": "Visualization"}
    _run(use, "check_reference", outputs, **_reference(use))


def _classify(use: Usage, action: str, **inputs: Any) -> Any:
    inputs |= {"classifier": _fit(use), "reads": _sequences(use, "reads", example_data.READS)}
    classification = _run(use, action, {"classification": "FeatureData[Taxonomy]"}, **inputs)
    classification.assert_has_line_matching("taxonomy.tsv", r".*\tk__Bacteria; .*g__Bacteroides.*")
    return classification


def classify(use: Usage) -> None:
    _classify(use, "classify")


def classify_with_weights(use: Usage) -> None:
    _classify(use, "classify", class_weight=_weights(use), confidence=0.8, details=True)


def classify_partitioned(use: Usage) -> None:
    _classify(use, "classify_partitioned", num_partitions=2)


def estimate_abundance(use: Usage) -> None:
    def load() -> qiime2.Artifact:
        reads, folder = list(read_sequences(example_data.READS).items()), CasavaOneEightSingleLanePerSampleDirFmt()
        for sample in range(3):
            with gzip.open(folder.path / f"sample{sample}_0_L001_R1_001.fastq.gz", "wt") as file:
                file.writelines(f"@{name}\n{bases}\n+\n{'I' * len(bases)}\n" for name, bases in reads[sample::3])
        return qiime2.Artifact.import_data("SampleData[SequencesWithQuality]", folder)

    outputs = {"table": "FeatureTable[Frequency]", "taxonomy": "FeatureData[Taxonomy]", "report": "Visualization"}
    outputs = {f"abundance_{name}": kind for name, kind in outputs.items()}
    inputs = {"sequences": use.init_artifact("demux", load), "classifier": _fit(use, "fit_classifier_neighbors")}
    _run(use, "estimate_abundance", outputs, **inputs)


def convert_classifier(use: Usage) -> None:
    _run(use, "convert_classifier", {"converted_classifier": "TaxonomicClassifier"}, classifier=_fit(use))


def summarize_classifier(use: Usage) -> None:
    _run(
        use,
        "summarize_classifier",
        {"visualization": "Visualization"},
        classifier=_fit(use, class_weight=_weights(use)),
    )


def summarize_classification(use: Usage) -> None:
    inputs = {"classification": _classify(use, "classify"), "samples": _samples(use)}
    _run(use, "summarize_classification", {"visualization": "Visualization"}, **inputs)


def _samples(use: Usage) -> Any:
    def load() -> qiime2.Artifact:
        counts = pd.read_csv(example_data.TABLE, sep="\t", index_col=0).rename(index=str)
        return qiime2.Artifact.import_data("FeatureTable[Frequency]", counts.T)

    return use.init_artifact("table", load)


def generate_class_weights(use: Usage) -> None:
    inputs = {"samples": _samples(use), "sample_reads": _sequences(use, "reads", example_data.READS)}
    outputs = {"class_weight": "FeatureTable[RelativeFrequency]"}
    _run(use, "generate_class_weights", outputs, classifier=_fit(use), **inputs)


def evaluate_classification(use: Usage) -> None:
    inputs = {"expected_taxonomy": _taxonomy(use, "expected", example_data.EXPECTED), "samples": _samples(use)}
    observed = _taxonomy(use, "observed", example_data.EXPECTED, n_ranks=6)  # calls that stop at the genus
    inputs |= {"other_taxonomies": [_taxonomy(use, "others", example_data.EXPECTED)], "names": ["genus", "species"]}
    _run(use, "evaluate_classification", {"visualization": "Visualization"}, observed_taxonomy=observed, **inputs)


def cross_validate(use: Usage) -> None:
    table = pd.DataFrame(
        {"method": "naive-bayes", "weighted": ["no", "yes"]}, pd.Index(["plain", "weighted"], name="id")
    )
    inputs = {"samples": _samples(use), "sample_reads": _sequences(use, "reads", example_data.READS)}
    inputs["candidates"] = use.init_metadata("candidates", lambda: qiime2.Metadata(table))
    outputs = {"scores": "TaxoclassScores", "report": "Visualization"}
    _run(use, "cross_validate", outputs, folds=2, **_reference(use), **inputs)
