"""Reads in, result table out, a part at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from q2_taxoclass.core.call_text import REASON_TEXTS
from q2_taxoclass.core.calls import Calls
from q2_taxoclass.core.distinct import UniqueIds
from q2_taxoclass.core.sequences import Records, record_batches
from q2_taxoclass.pipeline.columns import result_columns, shows_reasons
from q2_taxoclass.pipeline.decision import decide
from q2_taxoclass.pipeline.scoring import Batch, Scoring
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.pipeline.table import Columns, Table
from q2_taxoclass.pipeline.tally import Tally

# After so many distinct reads, their results are forgotten. They take 40 MB, or about 250 MB with the details.
MAX_REMEMBERED = 1 << 19
# Rows are held back until there are so many, so that a failure on an ordinary file of ASVs prints none of the table.
ROWS_HELD_BACK = 1 << 16
# A table of only some of a file's reads may have this further column, for whoever joins the tables to tally and remove.
TALLY_COLUMN = "Reason to tally"


def classify_reads(reads: Any, scoring: Scoring, settings: ClassifySettings, is_whole: bool = True) -> Iterator[Table]:
    """Classify a list, mapping or file of reads in one pass, and yield the table in consecutive parts.

    Whoever classifies only some of a file's reads, without `is_whole`, decides on all of them whether to refuse.
    """
    tally = Tally()
    held: list[Table] = []
    for table in _tables(reads, scoring, settings.checked()):
        assert table.calls is not None
        if tally.n_reads >= ROWS_HELD_BACK:
            yield from held
            held = []
        held.append(table)
        tally.add(table.calls.reasons)
        if scoring.scorer.refusal and not is_whole:
            table.columns[TALLY_COLUMN] = REASON_TEXTS[table.calls.reasons]
    if not held:
        raise ValueError("There are no reads to classify. Check that the file is not empty.")
    if is_whole:
        tally.refuse_if_mostly_unscored(scoring.scorer)
    tally.warn_if_mostly_screened_out()
    yield from held


class _Rows(NamedTuple):
    calls: Calls
    columns: Columns


def _tables(reads: Any, scoring: Scoring, settings: ClassifySettings) -> Iterator[Table]:
    """Yield the rows of each batch. A read that is identical to a remembered one is not scored again."""
    make_rows = partial(_rows, scoring=scoring, settings=settings)
    batches = _checked_batches(reads, scoring.reads_per_batch)
    known_calls = _Remembered()
    known_columns = _Remembered()
    for part in scoring.run(make_rows, batches, settings.n_jobs, MAX_REMEMBERED, settings.read_orientation):
        if part.result is not None:
            known_calls.store(part.first_new, part.result.calls._asdict())
            known_columns.store(part.first_new, part.result.columns)
        yield Table(part.ids, known_columns.take(part.numbers), Calls(**known_calls.take(part.numbers)))


def _rows(batch: Batch, scoring: Scoring, settings: ClassifySettings) -> _Rows:
    calls = decide(batch, scoring, settings, explain=shows_reasons(batch, scoring, settings))
    return _Rows(calls, result_columns(calls, batch, scoring, settings))


def _checked_batches(reads: Any, reads_per_batch: int) -> Iterator[Records]:
    """Yield the reads in batches, and stop at an ID that occurs twice."""
    unique_ids = UniqueIds("reads")
    for ids, sequences in record_batches(reads, reads_per_batch):
        unique_ids.add(ids)
        yield ids, sequences


class _Remembered:
    """Growing arrays that hold a value for each distinct read, by its number."""

    def __init__(self) -> None:
        self.arrays: Columns = {}

    def store(self, first: int, arrays: Columns) -> None:
        """Keep these values for the reads from number `first` on."""
        for name, values in arrays.items():
            end = first + len(values)
            known = self.arrays.get(name, values[:0])
            if end > len(known):
                known = np.concatenate([known, np.empty(end, values.dtype)])
            known[first:end] = values
            self.arrays[name] = known

    def take(self, numbers: np.ndarray) -> Columns:
        return {name: values[numbers] for name, values in self.arrays.items()}
