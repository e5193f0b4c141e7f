"""Taking in a sample's reads. Each distinct one is kept once, in a file, and in an order that its bases decide."""

import os
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import IO, Any, NamedTuple

import numpy as np

from q2_taxoclass.core.distinct import Numbering, packed
from q2_taxoclass.core.sequences import Ids, Sequences, offsets_of
from q2_taxoclass.io.runs.sources import sample_batches
from q2_taxoclass.locate.stretches import locate
from q2_taxoclass.pipeline.scoring import Scoring
from q2_taxoclass.runtime.progress import progress
from q2_taxoclass.runtime.threads import thread_map

DUPLEX = re.compile(r"([0-9a-f-]{36});([0-9a-f-]{36})")  # Dorado names a duplex read after its two parents.


@dataclass(frozen=True)
class DistinctReads:
    """A sample's distinct reads. One that is on target is on the reference's strand, and cut to the marker.

    They are in order of falling priority, which is a read's copies divided by a random number below 1. So the first
    few hundred hold the commonest reads and a fair sample of the rest. The random number is a hash of the bases, which
    makes all that follows the same for any order of the reads and files.
    """

    file: IO[bytes]  # holds the bases, which would fill the memory
    starts: np.ndarray  # in the file
    lengths: np.ndarray
    copies: np.ndarray
    priorities: np.ndarray
    on_target: np.ndarray

    def __len__(self) -> int:
        return len(self.copies)

    def take(self, reads: np.ndarray) -> Sequences:
        lengths = self.lengths[reads]
        parts = map(os.pread, repeat(self.file.fileno()), lengths.tolist(), self.starts[reads].tolist())
        return Sequences(np.frombuffer(bytearray().join(parts), np.uint8), offsets_of(lengths))

    def weights(self, reads: np.ndarray) -> np.ndarray:
        """Return how many of the sample's reads each stands for, if these are all the reads down to some priority."""
        return np.maximum(self.copies[reads], self.priorities[reads].min())


class InputRecords(NamedTuple):
    """The records of a sample's files, in their order. The parents of duplex reads are left out."""

    ids: list[Hashable]  # if they were asked for
    distinct: np.ndarray  # the number of each among the DistinctReads
    counts: np.ndarray  # how many reads each stands for
    n_duplex_parents: int


class _Written(NamedTuple):
    """What is remembered of the reads in the file."""

    lengths: np.ndarray
    digests: np.ndarray
    on_target: np.ndarray


def take_in(
    name: str, source: Any, scoring: Scoring, file: IO[bytes], keeps_ids: bool, n_jobs: int
) -> tuple[DistinctReads, InputRecords]:
    """Go through a sample's reads once, and write each distinct one to `file`."""
    log = _RecordLog(keeps_ids)
    new_reads = log.new_reads(sample_batches(name, source, scoring.reads_per_batch))
    parts = [_Written(np.empty(0, np.int64), np.empty(0, np.uint64), np.empty(0, bool))]
    for reads, on_target in thread_map(lambda reads: _located(reads, scoring), new_reads, n_jobs):
        file.write(reads.bases[: reads.offsets[-1]].data)
        parts.append(_Written(reads.lengths, reads.digests()[:, 0].copy(), on_target))
    file.flush()
    written = _Written(*map(np.concatenate, zip(*parts, strict=True)))
    del parts

    records = log.records()
    # Reads that differed only in their strand or their adapters have now become identical.
    digests, firsts, merged = np.unique(written.digests[records.distinct], return_index=True, return_inverse=True)
    copies = np.bincount(merged, records.counts, len(digests)).astype(np.int64)
    priorities = copies * 2.0**64 / (digests + 1.0)
    order = np.argsort(-priorities, kind="stable")
    places = records.distinct[firsts[order]]
    distinct = DistinctReads(
        file=file,
        starts=offsets_of(written.lengths)[places],
        lengths=written.lengths[places].astype(np.int32),
        copies=copies[order],
        priorities=priorities[order],
        on_target=written.on_target[places],
    )
    return distinct, records._replace(distinct=np.argsort(order).astype(np.int32)[merged])


def _located(reads: Sequences, scoring: Scoring) -> tuple[Sequences, np.ndarray]:
    """Return the stretch of each read that is on target and the whole of any other, and which are on target."""
    located = locate(reads, scoring.screen)
    on_target = located.on_target
    places = np.arange(len(reads))
    places[on_target] = len(reads) + np.arange(len(located.stretches))
    return Sequences.join([reads, located.stretches]).take(places), on_target


class _RecordLog:
    """Notes each record that passes: which read it has, its count, and its ID."""

    def __init__(self, keeps_ids: bool) -> None:
        self.keeps_ids = keeps_ids
        self.ids: list[Hashable] = []
        self.id_digests = [np.empty(0, np.uint64)]
        self.numbers = [np.empty(0, np.int32)]
        self.counts = [np.empty(0, np.int64)]
        self.duplex_parents: list[str] = []

    def new_reads(self, batches: Iterator[tuple[Ids, Sequences, np.ndarray]]) -> Iterator[Sequences]:
        """Yield the reads of each batch that no earlier record had."""
        numbering = Numbering()
        with progress("Reading", "reads") as advance:
            for ids, reads, counts in batches:
                numbers, is_new = numbering.add(reads)
                self.numbers.append(numbers.astype(np.int32))
                self.counts.append(counts)
                self._note_ids(ids)
                advance(len(ids))
                if is_new.any():
                    yield reads.take(np.flatnonzero(is_new))

    def _note_ids(self, ids: Ids) -> None:
        text = packed(ids)
        self.id_digests.append(text.digests()[:, 0].copy())
        if self.keeps_ids:
            self.ids += ids
        if (text.bases == ord(";")).any():
            for read_id in ids:
                if duplex := DUPLEX.fullmatch(str(read_id)):
                    self.duplex_parents += duplex.groups()

    def records(self) -> InputRecords:
        """Return the records that count, with the numbers of their reads in the order of first appearance."""
        counts = np.concatenate(self.counts)
        is_parent = np.isin(np.concatenate(self.id_digests), packed(self.duplex_parents).digests()[:, 0])
        kept = np.flatnonzero(~is_parent & (counts > 0))
        return InputRecords(
            ids=[self.ids[record] for record in kept] if self.keeps_ids else [],
            distinct=np.concatenate(self.numbers)[kept],
            counts=counts[kept],
            n_duplex_parents=int(counts[is_parent].sum()),
        )
