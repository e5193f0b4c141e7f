"""Classifying on many machines: partition, classify, collate."""

import shutil
from itertools import islice
from typing import IO, Any

import numpy as np
import qiime2
from q2_types.feature_data import TSVTaxonomyFormat
from q2_types.feature_table import BIOMV210Format

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.core.calls import Reason
from q2_taxoclass.io.sequences import SequenceFile, write_fasta
from q2_taxoclass.pipeline.classification import TALLY_COLUMN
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
    records = reads.items()
    partitions = {}
    n_parts = max(min(num_partitions, n_reads), 1)
    for part in range(n_parts):
        n_own = len(range(part, n_reads, n_parts))  # The sizes differ by one at most.
        partition = LinkedFormat()
        with open(str(partition), "wb") as file:
            write_fasta(islice(records, n_own), file)
        partitions[str(part)] = partition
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
    tally = Tally()
    with open(str(whole), "wb") as target:
        for part in classifications:
            with open(str(part), "rb") as source:
                _copy_part(source, target, tally)
    if tally.is_mostly_unscored:  # Only then is the classifier loaded.
        tally.refuse_if_mostly_unscored(artifact_to_classifier(classifier).scorer)
    return whole


def _copy_part(source: IO[bytes], target: IO[bytes], tally: Tally) -> None:
    """Append a part's rows, and its header if it is the first. Any column of reasons to tally goes to the tally."""
    titles = source.readline().decode().rstrip("\n").split("\t")
    if not target.tell():
        target.write("\t".join(title for title in titles if title != TALLY_COLUMN).encode() + b"\n")
    if TALLY_COLUMN not in titles:
        shutil.copyfileobj(source, target)
        return
    column = titles.index(TALLY_COLUMN)
    reasons = []
    for line in source:
        cells = line.rstrip(b"\n").split(b"\t")
        reasons.append(Reason.from_text(cells.pop(column).decode()))
        target.write(b"\t".join(cells) + b"\n")
    tally.add(np.array(reasons, np.uint8))
