"""Estimating abundances: each job takes some of the samples, and their results are joined."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import biom
import pandas as pd
import qiime2
from q2_types.feature_table import BIOMV210Format

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.io.files import atomic_output
from q2_taxoclass.io.result_table import write_frame
from q2_taxoclass.plugin.actions import names_of, weights_of, write_page
from q2_taxoclass.plugin.formats import Demultiplexed, TaxoclassStepFormat
from q2_taxoclass.plugin.jobs import own_action
from q2_taxoclass.plugin.messages import reporting

if TYPE_CHECKING:
    from q2_taxoclass.abundance.table import Abundance


def estimate_abundance(  # type: ignore[no-untyped-def]
    ctx, sequences, classifier, class_weight=None, num_partitions=4, checklist=None, negative_controls=None, **settings
):
    from q2_taxoclass.abundance.estimate import check_controls

    samples = _samples_of(sequences.view(Demultiplexed))
    check_controls(negative_controls, samples)
    n_parts = min(num_partitions, len(samples))
    estimate = own_action(ctx, "_estimate_part")
    parts = [
        estimate(sequences, classifier, part, n_parts, class_weight, checklist, negative_controls, **settings)[0]
        for part in range(n_parts)
    ]
    table, taxonomy = own_action(ctx, "_collate_abundances")(parts)
    return table, taxonomy, own_action(ctx, "_report_abundances")(parts)[0]


def _estimate_part(
    sequences: Demultiplexed,
    classifier: Classifier,
    part: int,
    num_partitions: int,
    class_weight: BIOMV210Format = None,
    checklist: qiime2.Metadata = None,
    negative_controls: list = None,  # type: ignore[assignment]  # noqa: RUF013
    **settings: Any,
) -> TaxoclassStepFormat:
    """Estimate the abundances of some samples"""
    from q2_taxoclass.abundance.estimate import estimate_samples

    samples = list(_samples_of(sequences).items())
    own = dict(samples[len(samples) * part // num_partitions : len(samples) * (part + 1) // num_partitions])
    controls = own.keys() & (negative_controls or ())
    result = TaxoclassStepFormat()
    with reporting(), open(str(result), "w") as file:
        results = estimate_samples(own, classifier, weights_of(class_weight), names_of(checklist), controls, **settings)
        # The report should name each file as the artifact does, and not by the folder that QIIME 2 unpacked it into.
        for sample in results.samples:
            sample.files[:] = [name.replace(f"{sequences.path}{os.sep}", "") for name in sample.files]
        results.write(file)
    return result


def _collate_abundances(results: TaxoclassStepFormat) -> (biom.Table, pd.DataFrame):  # type: ignore[syntax]
    """Join the samples' abundances"""
    abundance = _joined(results)
    counts = abundance.counts
    return biom.Table(counts.to_numpy(float), list(counts.index), list(counts.columns)), abundance.taxonomy()


def _report_abundances(output_dir: str, results: TaxoclassStepFormat) -> None:
    """Write the report"""
    from q2_taxoclass.reports.abundance import abundance_page

    abundance = _joined(results)
    files = []
    if abundance.assignments is not None:
        files = ["assignments.tsv.gz"]
        with atomic_output(Path(output_dir, files[0])) as file:
            write_frame(abundance.assignments, file)
    write_page(output_dir, abundance_page(abundance, files))


def _joined(results: Iterable[TaxoclassStepFormat]) -> "Abundance":
    from q2_taxoclass.abundance.results import Results
    from q2_taxoclass.abundance.table import Abundance

    return Abundance.of(Results.join([result.read_with(Results.read) for result in results]))


def _samples_of(sequences: Demultiplexed) -> dict[str, Any]:
    from q2_taxoclass.io.runs.samples import read_demultiplexed

    return read_demultiplexed(sequences.path)
