"""The actions that fit and classify. Annotations are QIIME 2's view types."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import biom
import numpy as np
import qiime2
from q2_types.feature_data import DNAFASTAFormat, TSVTaxonomyFormat
from q2_types.feature_table import BIOMV210Format
from sklearn.pipeline import Pipeline

import q2_taxoclass
from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.io.checklist import names_in
from q2_taxoclass.io.references import read_reference
from q2_taxoclass.io.result_table import write_table
from q2_taxoclass.io.sequences import SequenceFile, write_fasta
from q2_taxoclass.io.weights import read_class_weights
from q2_taxoclass.pipeline.classification import classify_reads
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.pipeline.table import Table
from q2_taxoclass.plugin.messages import reporting
from q2_taxoclass.plugin.provenance import recorded_settings
from q2_taxoclass.search.extraction import ExtractSettings, extracted_reads
from q2_taxoclass.stock_action import as_stock_pipeline

OptionalClassifier: Any = Classifier  # A view type must be a class, so it cannot be written `Classifier | None`.


def action_id(classifier: type[Classifier]) -> str:
    return f"fit_classifier_{classifier.method.replace('-', '_')}"


def fit_action(classifier: type[Classifier]) -> Callable[..., Pipeline]:
    def fit(
        reference_reads: SequenceFile,
        reference_taxonomy: TSVTaxonomyFormat,
        class_weight: BIOMV210Format = None,
        **settings: Any,
    ) -> Pipeline:
        with reporting():
            unfitted = classifier(class_weight=weights_of(class_weight), **settings)
            fitted = unfitted.fit(*read_reference(reference_reads.path, str(reference_taxonomy)))
        return as_stock_pipeline(fitted)

    fit.__name__ = fit.__qualname__ = action_id(classifier)
    return fit


def classify(
    reads: SequenceFile,
    classifier: Classifier,
    class_weight: BIOMV210Format = None,
    checklist: qiime2.Metadata = None,
    **settings: Any,
) -> TSVTaxonomyFormat:
    return classification_of(reads, classifier, class_weight, checklist, ClassifySettings(**settings), is_whole=True)


def classification_of(
    reads: SequenceFile,
    classifier: Classifier,
    class_weight: BIOMV210Format | None,
    checklist: qiime2.Metadata | None,
    settings: ClassifySettings,
    is_whole: bool,
) -> TSVTaxonomyFormat:
    classification = TSVTaxonomyFormat()
    with reporting(), open(str(classification), "wb") as file:
        scoring = classifier.scoring(weights_of(class_weight), names_of(checklist), settings.habitat)
        parts = classify_reads(reads, scoring, settings, is_whole)
        write_table((_with_repairs(part, scoring.repairs) for part in parts), file, quoted=True)
    return classification


def _with_repairs(part: Table, repairs: list[str]) -> Table:
    """`qiime` hides our messages, and a taxonomy has no other place for them than a column."""
    text = " ".join(re.sub(r" \(first: .*|, such as .*", ".", repair) for repair in repairs)
    return Table(part.ids, part.columns | {"Remarks": np.full(len(part.ids), text, object)}) if text else part


def extract_reads(sequences: SequenceFile, **settings: Any) -> DNAFASTAFormat:
    reads = DNAFASTAFormat()
    with reporting(), open(str(reads), "wb") as file:
        write_fasta(extracted_reads(sequences.encoded_with_headers(), ExtractSettings(**settings)), file)
    return reads


def convert_classifier(classifier: Classifier) -> Pipeline:
    return as_stock_pipeline(classifier)


def summarize_classifier(output_dir: str, classifier: Classifier) -> None:
    from q2_taxoclass.reports.classifier import classifier_page

    write_page(output_dir, classifier_page(classifier))


def summarize_classification(
    output_dir: str,
    classification: TSVTaxonomyFormat,
    samples: biom.Table = None,
    classifier: OptionalClassifier = None,
    other_classification: TSVTaxonomyFormat = None,
) -> None:
    calls = q2_taxoclass.read_classification(str(classification))
    calls.attrs["settings"] = recorded_settings(classification.path)
    other = None if other_classification is None else q2_taxoclass.read_classification(str(other_classification))
    write_page(output_dir, q2_taxoclass.summarize_classification(calls, samples, classifier, other))


def write_page(output_dir: str, page: str) -> None:
    Path(output_dir, "index.html").write_text(page, encoding="utf-8")


def weights_of(class_weight: BIOMV210Format | None) -> dict[str, float] | None:
    return None if class_weight is None else read_class_weights(str(class_weight))


def names_of(checklist: qiime2.Metadata | None) -> list[str] | None:
    if checklist is None:
        return None
    table = checklist.to_dataframe().reset_index().fillna("").astype(str)
    return names_in(list(table.columns), table.to_numpy().tolist())
