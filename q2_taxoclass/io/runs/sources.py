"""The sources of a sample's reads, which are files, pairs of files and columns of a feature table, and reading them."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from q2_taxoclass.core.distinct import packed
from q2_taxoclass.core.sequences import MAX_LENGTH, Ids, Records, Sequences, encoded_batches, items_of
from q2_taxoclass.io.runs.checks import RepeatedReads, SampleFile, refuse_unsplit_mates
from q2_taxoclass.io.runs.mates import Mates, are_interleaved, join_interleaved, join_two_files
from q2_taxoclass.io.sequences import SequenceFile

SIZE = re.compile(r"(?:^|;)size=(\d{1,15})(?!\d)")  # how many reads a dereplicated one stands for, as vsearch writes it


@dataclass(frozen=True)
class Counted:
    """One sample of a feature table."""

    path: str
    sequences: list[str]
    counts: np.ndarray

    def __str__(self) -> str:
        return f"its column of {self.path}"


Source = SequenceFile | Mates | Counted


@dataclass(frozen=True)
class SampleReads:
    """Where one sample's reads are, and what its sample sheet says about it."""

    sources: list[Source]
    is_negative_control: bool = False

    @property
    def files(self) -> list[str]:
        """Return a text for each file or pair of files, as the user is shown it."""
        return [str(source) for source in self.sources]


class Run(dict[str, SampleReads]):
    """The reads of each sample, and sentences on the files that were left out."""

    def __init__(self) -> None:
        super().__init__()
        self.notes: list[str] = []

    @property
    def paths(self) -> list[str]:
        return [str(file.path) for sample in self.values() for file in files_of(sample.sources)]


def files_of(sources: Iterable[Source]) -> Iterator[SequenceFile]:
    for source in sources:
        if isinstance(source, Mates):
            yield from source
        elif isinstance(source, SequenceFile):
            yield source


def sample_batches(name: str, reads: Any, size: int) -> Iterator[tuple[Ids, Sequences, np.ndarray]]:
    """Yield a sample's IDs and reads, and how many reads each stands for. A pair is one read.

    `reads` is a `SampleReads`, a source or a list of sources, or the sequences themselves as `classify` takes them.
    """
    sources = _sources_of(name, reads)
    if sources is None:
        for ids, sequences in _encoded(items_of(reads), size, f"sample {name!r}"):
            yield ids, sequences, _sizes(ids)
        return

    repeats = RepeatedReads(name)
    for source in sources:
        if isinstance(source, Counted):
            yield from _counted_batches(source, size)
            continue
        repeats.start_file(str(source))
        for ids, sequences in _file_batches(source, size):
            if len(sources) > 1:
                repeats.add(ids)
            yield ids, sequences, _sizes(ids)


def _sources_of(name: str, reads: Any) -> list[Source] | None:
    """Return a sample's sources, or None if it was given as sequences."""
    if isinstance(reads, str | bytes | os.PathLike):
        raise TypeError(f"Sample {name!r} is one string or path. Give a list of reads, or use read_sample_files().")
    if isinstance(reads, SampleReads):
        return reads.sources
    if isinstance(reads, Source):
        return [reads]
    if isinstance(reads, list | tuple) and reads and isinstance(reads[0], Source):
        return list(reads)
    return None


def _counted_batches(column: Counted, size: int) -> Iterator[tuple[Ids, Sequences, np.ndarray]]:
    start = 0
    for ids, sequences in _encoded(zip(column.sequences, column.sequences, strict=True), size, column.path):
        yield ids, sequences, column.counts[start : start + len(ids)]
        start += len(ids)


def _file_batches(source: SequenceFile | Mates, size: int) -> Iterator[Records]:
    if isinstance(source, Mates):
        return join_two_files(_parsed(source.first, size), _parsed(source.second, size), source, size)
    batches = _parsed(source, size)
    first = next(batches, None)
    if first is None:
        return iter(())
    batches = chain([first], batches)
    if are_interleaved(first):
        return join_interleaved(batches, source, size)
    refuse_unsplit_mates(first, source)
    return batches


def _parsed(file: SequenceFile, size: int) -> Iterator[Records]:
    return SampleFile(file.path, file.member).plain_batches(size, lambda items: _encoded(items, size, str(file)))


def _encoded(items: Iterator[Any], size: int, place: str) -> Iterator[Records]:
    """A read past the limit of length is no amplicon. It is emptied, and so counts as junk."""
    items = ((read_id, "" if len(read) > MAX_LENGTH else read) for read_id, read in items)
    return encoded_batches(items, size, f"In {place}: ")


def _sizes(ids: Ids) -> np.ndarray:
    if b"size=" not in packed(ids).bases.tobytes():
        return np.ones(len(ids), np.int64)
    matches = (SIZE.search(str(read_id)) for read_id in ids)
    return np.array([int(found[1]) if found else 1 for found in matches], np.int64)
