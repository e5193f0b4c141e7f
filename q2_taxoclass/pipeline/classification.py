"""Reads in, result table out, a part at a time."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from q2_taxoclass.core.distinct import Numbering, UniqueIds
from q2_taxoclass.core.sequences import Sequences, record_batches
from q2_taxoclass.pipeline.decision import decide
from q2_taxoclass.pipeline.scoring import Scoring
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.pipeline.table import Columns, Table
from q2_taxoclass.pipeline.tally import Tally
from q2_taxoclass.runtime.parameters import checked_values
from q2_taxoclass.runtime.progress import progress
from q2_taxoclass.runtime.threads import thread_map

# After so many distinct reads, their results are forgotten. They take 25 MB, or about 250 MB with the details.
MAX_REMEMBERED = 1 << 19
# Rows are held back until there are so many, so that a failure on an ordinary file of ASVs prints none of the table.
ROWS_HELD_BACK = 1 << 16


class _Task(NamedTuple):
    ids: list[Hashable]
    numbers: np.ndarray  # of each read, which identical reads share
    first_new: int  # the first number that no earlier task has
    new_reads: Sequences  # one for each number from there on


def classify_reads(reads: Any, scoring: Scoring, settings: ClassifySettings, is_whole: bool = True) -> Iterator[Table]:
    """Classify a list, mapping or file of reads in one pass, and yield the table in consecutive parts.

    Whoever classifies only some of a file's reads, without `is_whole`, decides on all of them whether to refuse.
    """
    checked_values(settings)
    tally = Tally()
    held: list[Table] = []
    with progress("Classifying", "reads") as advance:
        for table in _tables(reads, scoring, settings):
            if tally.n_reads >= ROWS_HELD_BACK:
                yield Table.join(held)
                held = []
            held.append(table)
            tally.add(table.columns)
            advance(len(table.ids))
    if not held:
        raise ValueError("There are no reads to classify. Check that the file is not empty.")
    if is_whole:
        tally.refuse_if_mostly_empty(scoring.scorer)
    tally.warn_if_mostly_off_target()
    yield Table.join(held)


def _tables(reads: Any, scoring: Scoring, settings: ClassifySettings) -> Iterator[Table]:
    """Yield the rows of each batch. A read that is identical to a remembered one is not scored again."""

    def work(task: _Task) -> tuple[_Task, Columns]:
        if not len(task.new_reads):
            return task, {}
        return task, decide(scoring.score(task.new_reads, settings.read_orientation), scoring, settings)

    remembered: Columns = {}
    for task, columns in thread_map(work, _tasks(reads, scoring.reads_per_batch), settings.n_jobs):
        for name, values in columns.items():
            end, known = task.first_new + len(values), remembered.setdefault(name, values[:0])
            if end > len(known):
                remembered[name] = np.concatenate([known, np.empty(end, values.dtype)])
            remembered[name][task.first_new : end] = values
        yield Table(task.ids, {name: values[task.numbers] for name, values in remembered.items()})


def _tasks(reads: Any, size: int) -> Iterator[_Task]:
    unique_ids, numbering = UniqueIds("reads"), Numbering()
    for ids, sequences in record_batches(reads, size):
        unique_ids.add(ids)
        if len(numbering) >= MAX_REMEMBERED:
            numbering = Numbering()
        first_new = len(numbering)
        numbers, is_new = numbering.add(sequences)
        yield _Task(ids, numbers, first_new, sequences.take(np.flatnonzero(is_new)))
