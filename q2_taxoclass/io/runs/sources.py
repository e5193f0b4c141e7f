"""The sources of a sample's reads: files, pairs of files, and columns of a feature table."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import numpy as np

from q2_taxoclass.core.sequences import MAX_LENGTH, Ids, Records, Sequences, encoded_batches, items_of
from q2_taxoclass.io.sequences import SequenceFile

SRA_MATE = re.compile(r"[SED]RR\d+\.\d+\.[12]")
SIZE = re.compile(r";size=(\d+)")  # of vsearch's dereplicated reads


class Mates(NamedTuple):
    """Two files with the mates of each pair in the same order, or one file in which they alternate."""

    first: SequenceFile
    second: SequenceFile | None


@dataclass(frozen=True)
class Counted:
    """One sample of a feature table."""

    sequences: list[str]
    counts: np.ndarray


Source = SequenceFile | Mates | Counted


@dataclass(frozen=True)
class SampleReads:
    """Where one sample's reads are, and what its sample sheet says about it."""

    sources: list[Source]
    is_negative_control: bool = False

    @property
    def files(self) -> list[str]:
        """Return a text for each file or pair of files, as the user is shown it."""
        pairs = (source if isinstance(source, Mates) else [source] for source in self.sources)
        return [
            " + ".join(str(one.member or one.path) for one in pair if isinstance(one, SequenceFile)) for pair in pairs
        ]


class Run(dict[str, SampleReads]):
    """The sources of each sample, and sentences on the files that were left out."""

    def __init__(self) -> None:
        super().__init__()
        self.notes: list[str] = []

    @property
    def paths(self) -> list[str]:
        files = (
            one
            for sample in self.values()
            for source in sample.sources
            for one in (source if isinstance(source, Mates) else [source])
        )
        return [str(one.path) for one in files if isinstance(one, SequenceFile)]


def pair_id(read_id: str) -> str:
    """Return what the IDs of two mates share."""
    return read_id[:-2] if read_id.endswith(("/1", "/2")) or SRA_MATE.fullmatch(read_id) else read_id


def first_ids(file: SequenceFile, n: int) -> list[str]:
    return [pair_id(name) for name, _ in islice(file.items(), n)]


def sample_batches(name: str, reads: Any, size: int) -> Iterator[tuple[Ids, Sequences, np.ndarray]]:
    """Yield a sample's IDs and reads, and how many reads each stands for."""
    if isinstance(reads, str | bytes | os.PathLike):
        raise TypeError(f"Sample {name!r} is one string or path. Give a list of reads, or use read_sample_files().")
    if isinstance(reads, SampleReads):
        if not reads.sources:
            return
        reads = reads.sources
    is_list = (
        isinstance(reads, list | tuple)
        and not isinstance(reads, Mates)
        and any(isinstance(one, Source) for one in reads[:1])
    )
    for source in reads if is_list else [reads]:
        if isinstance(source, Counted):
            for start in range(0, len(source.counts), size):
                texts = source.sequences[start : start + size]
                yield texts, next(_batches(texts, size, name))[1], source.counts[start : start + size]
            continue
        is_sized = None
        for ids, sequences in _pairs(source, size) if isinstance(source, Mates) else _batches(source, size, name):
            is_sized = bool(SIZE.search(str(ids[0]))) if is_sized is None else is_sized
            sizes = [int(found[1]) if (found := SIZE.search(str(one))) else 1 for one in ids] if is_sized else 1
            yield ids, sequences, np.full(len(ids), sizes, np.int64)


def _batches(source: Any, size: int, sample: str = "") -> Iterator[Records]:
    """A read past the limit of length is no amplicon, and counts as junk."""

    def encode(items: Iterator[Any]) -> Iterator[Records]:
        items = ((key, "" if len(read) > MAX_LENGTH else read) for key, read in items)
        return encoded_batches(items, size, f"In {getattr(source, 'path', f'sample {sample!r}')}: ")

    return source.plain_batches(size, encode) if isinstance(source, SequenceFile) else encode(items_of(source))


def _pairs(mates: Mates, size: int) -> Iterator[Records]:
    from q2_taxoclass.io.kernels.mates import join_mates

    if mates.second is None:
        both = _in_step(_batches(mates.first, 2 * size), 2 * size)
        halves: Any = (
            [(ids[side::2], reads.take(np.arange(side, len(reads), 2))) for side in (0, 1)] for ids, reads in both
        )
    else:
        halves = zip_longest(*(_in_step(_batches(file, size), size) for file in mates), fillvalue=([], None))
    for (ids, firsts), (other_ids, seconds) in halves:
        if list(ids) != list(other_ids) and list(map(pair_id, ids)) != list(map(pair_id, other_ids)):
            files = " and ".join(str(file.member or file.path) for file in mates if file)
            one, other = next(
                two for two in zip_longest(ids, other_ids, fillvalue="") if len(set(map(pair_id, two))) > 1
            )
            raise ValueError(
                f"The mates in {files} are out of step: "
                f"{one or 'the end'!r} meets {other or 'the end'!r}. Use the files as the sequencer wrote them, or "
                "filter both together."
            )
        firsts, seconds = firsts.without_dark_tails(), seconds.without_dark_tails()
        seconds = seconds.take(np.arange(len(ids)), np.ones(len(ids), bool))
        bases, offsets = np.empty(len(firsts.bases) + len(seconds.bases) + len(ids), np.uint8), 0 * firsts.offsets
        join_mates(*firsts.arrays, *seconds.arrays, bases, offsets)
        yield ids, Sequences(bases[: offsets[-1]], offsets)


def _in_step(batches: Iterator[Records], size: int) -> Iterator[Records]:
    """Regroup batches of at most this size, so that all but the last have it."""
    held: Records | None = None
    for ids, reads in batches:
        if held:
            ids, reads = [*held[0], *ids], Sequences.join([held[1], reads])
        if len(ids) > size:
            yield ids[:size], reads.take(np.arange(size))
            ids, reads = ids[size:], reads.take(np.arange(size, len(reads)))
        held = ids, reads
    if held:
        yield held
