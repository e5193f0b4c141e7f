"""Classifying on many machines: partition, classify, collate."""

import shutil
from itertools import islice

from q2_types.feature_data import TSVTaxonomyFormat

from q2_taxoclass.io.sequences import SequenceFile, write_fasta
from q2_taxoclass.plugin.jobs import own_action
from q2_taxoclass.plugin.stock_types import LinkedFormat


def classify_partitioned(ctx, reads, classifier, class_weight=None, num_partitions=4, **settings):  # type: ignore[no-untyped-def]
    (partitions,) = own_action(ctx, "_partition_reads")(reads, num_partitions)
    classify = own_action(ctx, "classify")
    parts = [classify(partition, classifier, class_weight, **settings)[0] for partition in partitions.values()]
    return own_action(ctx, "_collate_classifications")(parts)[0]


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


def _collate_classifications(classifications: TSVTaxonomyFormat) -> TSVTaxonomyFormat:
    """Join classifications in order"""
    whole = TSVTaxonomyFormat()
    with open(str(whole), "wb") as target:
        for part in classifications:
            with open(str(part), "rb") as source:
                header = source.readline()
                target.write(b"" if target.tell() else header)
                shutil.copyfileobj(source, target)
    return whole
