"""Estimating abundances: each job takes some of the samples, and their results are joined."""

import io
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import biom
import pandas as pd
import qiime2
from q2_types.feature_table import BIOMV210Format
from q2_types.per_sample_sequences import SingleLanePerSampleSingleEndFastqDirFmt

import q2_taxoclass
from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.io.sequences import SequenceFile
from q2_taxoclass.plugin.actions import names_of, weights_of, write_page
from q2_taxoclass.plugin.formats import TaxoclassStepFormat
from q2_taxoclass.plugin.jobs import own_action
from q2_taxoclass.runtime.progress import reporting

if TYPE_CHECKING:
    from q2_taxoclass.abundance.estimate import Abundance


def estimate_abundance(ctx, sequences, classifier, class_weight=None, num_partitions=4, checklist=None, **settings):  # type: ignore[no-untyped-def]
    n_parts = min(num_partitions, len(_samples_of(sequences.view(SingleLanePerSampleSingleEndFastqDirFmt))))
    estimate = own_action(ctx, "_estimate_part")
    parts = [
        estimate(sequences, classifier, part, n_parts, class_weight, checklist, **settings)[0]
        for part in range(n_parts)
    ]
    table, taxonomy = own_action(ctx, "_collate_abundances")(parts)
    return table, taxonomy, own_action(ctx, "_report_abundances")(parts)[0]


def _estimate_part(
    sequences: SingleLanePerSampleSingleEndFastqDirFmt,
    classifier: Classifier,
    part: int,
    num_partitions: int,
    class_weight: BIOMV210Format = None,
    checklist: qiime2.Metadata = None,
    **settings: Any,
) -> TaxoclassStepFormat:
    """Estimate the abundances of some samples"""
    samples = list(_samples_of(sequences).items())
    own = dict(samples[len(samples) * part // num_partitions : len(samples) * (part + 1) // num_partitions])
    result = TaxoclassStepFormat()
    with reporting(), open(str(result), "w") as file:
        q2_taxoclass.estimate_abundance(
            own, classifier, weights_of(class_weight), names_of(checklist), **settings
        ).write(file)
    return result


def _collate_abundances(results: TaxoclassStepFormat) -> (biom.Table, pd.Series):  # type: ignore[syntax]
    """Join the samples' abundances"""
    counts = _joined(results).counts
    lineages = pd.Series(counts.index, counts.index.rename("Feature ID"), name="Taxon")
    return biom.Table(counts.to_numpy(float), list(counts.index), list(counts.columns)), lineages


def _report_abundances(output_dir: str, results: TaxoclassStepFormat) -> None:
    """Write the report"""
    from q2_taxoclass.reports.abundance import abundance_page

    write_page(output_dir, abundance_page(_joined(results)))


def _joined(results: Iterable[TaxoclassStepFormat]) -> "Abundance":
    from q2_taxoclass.abundance.estimate import Abundance

    return Abundance.join([result.read_with(Abundance.read) for result in results])


def _samples_of(sequences: SingleLanePerSampleSingleEndFastqDirFmt) -> dict[str, SequenceFile]:
    with open(sequences.path / "MANIFEST", encoding="utf-8") as file:
        manifest = pd.read_csv(
            io.StringIO("".join(line for line in file if line[0] != "#")), dtype=str, na_filter=False
        )
    return {name: SequenceFile(sequences.path / file) for name, file, _ in sorted(manifest.itertuples(index=False))}
