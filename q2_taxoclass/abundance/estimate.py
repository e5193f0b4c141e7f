"""Abundance tables from the raw reads of some samples."""

import json
import logging
import os
from array import array
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pandas as pd

from q2_taxoclass.abundance.pooling import Reads, pool
from q2_taxoclass.abundance.settings import AbundanceSettings
from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.core.sequences import MAX_LENGTH, Sequences, encoded_batches, has_ids, items_of
from q2_taxoclass.core.taxonomy import UNASSIGNED
from q2_taxoclass.io.result_table import write_frame
from q2_taxoclass.io.sequences import SequenceFile
from q2_taxoclass.pipeline.scoring import Scoring

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Abundance:
    """The result of `estimate_abundance`.

    Attributes
    ----------
    counts : the reads of each lineage (rows) in each sample (columns). Junk and chimeras are in the row 'Unassigned'.
    samples : for each sample, its `reads`, how many are `junk` and `chimeras`, and its `error_rate`
    ranks : the names of the ranks
    names : each lineage's names at those ranks, down to its last
    repairs : sentences on what was repaired in the class weights
    """

    counts: pd.DataFrame
    samples: pd.DataFrame
    ranks: list[str]
    names: dict[str, list[str]]
    repairs: list[str]

    @classmethod
    def join(cls, parts: Sequence["Abundance"]) -> "Abundance":
        counts = pd.concat([part.counts for part in parts], axis=1).fillna(0).astype(int)
        counts = counts.loc[sorted(counts.index, key=lambda label: (label == UNASSIGNED, label))].rename_axis("Taxon")
        names = {label: names for part in parts for label, names in part.names.items()}
        return cls(
            counts,
            pd.concat([part.samples for part in parts if len(part.samples)]),
            parts[0].ranks,
            names,
            parts[0].repairs,
        )

    def write_table(self, file: IO[bytes]) -> None:
        write_frame(self.counts.reset_index(allow_duplicates=True), file)

    def write(self, file: IO[str]) -> None:
        json.dump(
            [self.counts.to_dict("split"), self.samples.to_dict("split"), self.ranks, self.names, self.repairs], file
        )

    @classmethod
    def read(cls, file: IO[str]) -> "Abundance":
        counts, samples, ranks, names, repairs = json.load(file)
        return cls(pd.DataFrame(**counts), pd.DataFrame(**samples), ranks, names, repairs)


def estimate_abundance(
    samples: Any, classifier: Classifier, class_weight: Any = None, checklist: Any = None, **settings: Any
) -> Abundance:
    """Count the reads of each taxon in each sample. `q2_taxoclass.estimate_abundance` describes the arguments."""
    if not has_ids(samples) or isinstance(samples, SequenceFile):
        raise TypeError("samples must map each sample's name to its reads, as a dict or read_sample_files() does.")
    if not len(samples):
        raise ValueError("There are no samples. Give at least one file or folder of reads.")
    checked, scoring = AbundanceSettings(**settings).checked(), classifier.scoring(class_weight, checklist)
    return Abundance.join([_estimate(str(name), reads, scoring, checked) for name, reads in samples.items()])


def _estimate(name: str, reads: Any, scoring: Scoring, settings: AbundanceSettings) -> Abundance:
    batches = _batches(name, reads, scoring.reads_per_batch)
    parts, numbers = [], array("q")
    for part in scoring.run(lambda batch: Reads.of(batch, scoring), batches, settings.n_jobs, np.inf):
        numbers.frombytes(part.numbers.tobytes())
        parts += [part.result] if part.result else []
    counts, facts = {UNASSIGNED: 0}, {"reads": len(numbers), "junk": 0, "chimeras": 0, "error_rate": np.nan}
    if parts:
        found, copies = Reads.join(parts), np.bincount(numbers)
        counts, facts["error_rate"] = pool(found, copies, scoring, settings)
        facts["junk"], facts["chimeras"] = int(copies @ found.is_junk), int(copies @ found.is_chimera)
    logger.info("%s: %s reads", name, f"{facts['reads']:,}")
    column = {label: count for label, count in counts.items() if count or label == UNASSIGNED}
    names = {label: scoring.explainer.by_rank(label) for label in column}
    return Abundance(
        pd.DataFrame({name: column}),
        pd.DataFrame(facts, [name]),
        scoring.taxonomy.columns.titles,
        names,
        scoring.repairs,
    )


def _batches(name: str, reads: Any, size: int) -> Iterator[tuple[list[Hashable], Sequences]]:
    """Yield a sample's reads. One past the limit of length is no amplicon, and counts as junk."""
    if isinstance(reads, str | bytes | os.PathLike):
        raise TypeError(f"Sample {name!r} is one string or path. Give a list of reads, or use read_sample_files().")
    is_files = isinstance(reads, list | tuple) and any(isinstance(one, SequenceFile) for one in reads[:1])
    for source in reads if is_files else [reads]:
        items = ((key, "" if len(read) > MAX_LENGTH else read) for key, read in items_of(source))
        yield from encoded_batches(items, size, f"In {getattr(source, 'path', f'sample {name!r}')}: ")
