"""Classifying on many machines: partition, classify, collate."""

import shutil
from itertools import islice
from typing import Any

import pandas as pd
import qiime2
from q2_types.feature_data import TSVTaxonomyFormat
from q2_types.feature_table import BIOMV210Format

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.io.sequences import SequenceFile, write_fasta
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.pipeline.tally import Tally
from q2_taxoclass.plugin.actions import classification_of
from q2_taxoclass.plugin.formats import artifact_to_classifier
from q2_taxoclass.plugin.jobs import own_action
from q2_taxoclass.plugin.stock_types import ClassifierDirectory, LinkedFormat


def classify_partitioned(ctx, reads, classifier, class_weight=None, num_partitions=4, checklist=None, **settings):  # type: ignore[no-untyped-def]
    (partitions,) = own_action(ctx, "_partition_reads")(reads, num_partitions)
    classify = own_action(ctx, "_classify_part")
    parts = [
        classify(partition, classifier, class_weight, checklist, **settings)[0] for partition in partitions.values()
    ]
    return own_action(ctx, "_collate_classifications")(parts, classifier)[0]


def _partition_reads(reads: SequenceFile, num_partitions: int) -> LinkedFormat:
    """Split reads into consecutive parts"""
    n_reads = sum(1 for _ in reads.items())
    records, partitions = reads.items(), {}
    n_parts = max(min(num_partitions, n_reads), 1)
    for part in range(n_parts):
        partitions[str(part)] = LinkedFormat()
        with open(str(partitions[str(part)]), "wb") as file:
            write_fasta(islice(records, len(range(part, n_reads, n_parts))), file)
    return partitions


def _classify_part(
    reads: SequenceFile,
    classifier: Classifier,
    class_weight: BIOMV210Format = None,
    checklist: qiime2.Metadata = None,
    **settings: Any,
) -> TSVTaxonomyFormat:
    """Classify one part"""
    return classification_of(reads, classifier, class_weight, checklist, ClassifySettings(**settings), is_whole=False)


def _collate_classifications(classifications: TSVTaxonomyFormat, classifier: ClassifierDirectory) -> TSVTaxonomyFormat:
    """Join classifications in order"""
    whole = TSVTaxonomyFormat()
    with open(str(whole), "wb") as target:
        for part in classifications:
            with open(str(part), "rb") as source:
                header = source.readline()
                target.write(b"" if target.tell() else header)
                shutil.copyfileobj(source, target)
    calls = pd.read_csv(str(whole), sep="\t", usecols=["Taxon", "Confidence", "Strand"], dtype={"Taxon": "category"})
    if (tally := Tally().add(calls)).is_mostly_empty:  # Only then is the classifier loaded.
        tally.refuse_if_mostly_empty(artifact_to_classifier(classifier).scorer)
    return whole
