"""Reads in, result table out, a part at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from q2_taxoclass.core.distinct import UniqueIds
from q2_taxoclass.core.sequences import Records, record_batches
from q2_taxoclass.pipeline.decision import decide
from q2_taxoclass.pipeline.scoring import Scoring
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.pipeline.table import Columns, Table
from q2_taxoclass.pipeline.tally import Tally

# After so many distinct reads, their results are forgotten. They take 25 MB, or about 250 MB with the details.
MAX_REMEMBERED = 1 << 19
# Rows are held back until there are so many, so that a failure on an ordinary file of ASVs prints none of the table.
ROWS_HELD_BACK = 1 << 16


def classify_reads(reads: Any, scoring: Scoring, settings: ClassifySettings, is_whole: bool = True) -> Iterator[Table]:
    """Classify a list, mapping or file of reads in one pass, and yield the table in consecutive parts.

    Whoever classifies only some of a file's reads, without `is_whole`, decides on all of them whether to refuse.
    """
    tally = Tally()
    held: list[Table] = []
    for table in _tables(reads, scoring, settings.checked()):
        if tally.n_reads >= ROWS_HELD_BACK:
            yield from held
            held = []
        held.append(table)
        tally.add(table.columns)
    if not held:
        raise ValueError("There are no reads to classify. Check that the file is not empty.")
    if is_whole:
        tally.refuse_if_mostly_empty(scoring.scorer)
    tally.warn_if_mostly_off_target()
    yield from held


def _tables(reads: Any, scoring: Scoring, settings: ClassifySettings) -> Iterator[Table]:
    """Yield the rows of each batch. A read that is identical to a remembered one is not scored again."""

    def batches() -> Iterator[Records]:
        unique_ids = UniqueIds("reads")
        for ids, sequences in record_batches(reads, scoring.reads_per_batch):
            unique_ids.add(ids)
            yield ids, sequences

    reduce = partial(decide, scoring=scoring, settings=settings)
    remembered: Columns = {}
    for part in scoring.run(reduce, batches(), settings.n_jobs, MAX_REMEMBERED, settings.read_orientation):
        for name, values in (part.result or {}).items():
            end, known = part.first_new + len(values), remembered.setdefault(name, values[:0])
            if end > len(known):
                remembered[name] = np.concatenate([known, np.empty(end, values.dtype)])
            remembered[name][part.first_new : end] = values
        yield Table(part.ids, {name: values[part.numbers] for name, values in remembered.items()})
