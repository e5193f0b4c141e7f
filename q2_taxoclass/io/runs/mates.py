"""Paired reads: telling a pair from two files that only have the names of one, and joining its mates."""

import re
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.sequences import Ids, Records, Sequences
from q2_taxoclass.io.runs.names import pair_names, stem_of
from q2_taxoclass.io.sequences import SequenceFile

MAX_MATE_LENGTH = 600  # The longest paired reads that a sequencer gives are 2 x 500 bases.
N_COMPARED = 8  # So many reads at the start of two files show whether they are a pair.
START_LENGTH = 100  # Beyond so many bases, both mates of a short insert may have the same adapter.
WORD_LENGTH = 12  # By chance, the starts of one pair in 2,000 share a word of so many bases.
# IDs that a program made by counting, such as 'read1' or 'Uniq7;size=3', are the same in every file.
COUNTED_ID = re.compile(r"[A-Za-z_]{0,8}\d*(;.*)?")
SRA_MATE = re.compile(r"[SED]RR\d+\.\d+\.[12]")


class Mates(NamedTuple):
    """Two files with the mates of each pair in the same order."""

    first: SequenceFile
    second: SequenceFile

    def __str__(self) -> str:
        return f"{self.first} + {self.second}"


class NamedSource(NamedTuple):
    """A file or a pair of files, with the name that is left without the endings and the mates' marks."""

    name: str
    source: SequenceFile | Mates


def pair_id(read_id: str) -> str:
    """Return what the IDs of two mates share.

    >>> pair_id("r7/2"), pair_id("SRR5.7.2"), pair_id("SRR5.2")
    ('r7', 'SRR5.7', 'SRR5.2')
    """
    if read_id.endswith(("/1", "/2")) or SRA_MATE.fullmatch(read_id):
        return read_id[:-2]
    return read_id


def pair_up(paths: list[Path]) -> list[NamedSource]:
    """Return the files in their order, with two as a pair wherever both their names and their first reads say so."""
    by_stem = {(path.parent, stem_of(path).lower()): path for path in paths}
    candidates = [(path, name) for path in paths for name in pair_names(stem_of(path))]
    candidates.sort(key=lambda candidate: candidate[1].n_letters_after)
    pairs: dict[Path, NamedSource] = {}  # by the path of either file
    for path, name in candidates:
        second = by_stem.get((path.parent, name.second_stem))
        if second is None or path in pairs or second in pairs:
            continue
        mates = Mates(SequenceFile(path), SequenceFile(second))
        if may_be_mates(mates):
            pairs[path] = pairs[second] = NamedSource(name.sample, mates)
    sources = (pairs.get(path) or NamedSource(stem_of(path), SequenceFile(path)) for path in paths)
    return list(dict.fromkeys(sources))


def may_be_mates(mates: Mates) -> bool:
    """Tell whether two files start with short reads that share an ID. Whether all do is checked when they are read."""
    firsts, seconds = (list(islice(file.items(), N_COMPARED)) for file in mates)
    if not firsts or not seconds:
        return not firsts and not seconds
    if _are_too_long(np.array([len(bases) for _, bases in firsts])):
        return False
    shared_ids = {pair_id(read_id) for read_id, _ in firsts} & {pair_id(read_id) for read_id, _ in seconds}
    if shared_ids and all(map(COUNTED_ID.fullmatch, shared_ids)):
        n_on_one_strand = sum(_share_a_word(one, other) for (_, one), (_, other) in zip(firsts, seconds, strict=False))
        return n_on_one_strand <= len(shared_ids) / 2
    return bool(shared_ids)


def _share_a_word(one: str, other: str) -> bool:
    """Tell whether two reads start alike, as those of one marker on one strand do, and mates do not."""
    other = other[:START_LENGTH]
    n_words = min(len(one), START_LENGTH) - WORD_LENGTH + 1
    return any(one[start : start + WORD_LENGTH] in other for start in range(n_words))


def are_interleaved(batch: Records) -> bool:
    """Tell whether each read of a file's first batch is followed by its mate."""
    ids, reads = batch
    n_pairs = min(len(ids) // 2, N_COMPARED)
    pair_ids = [pair_id(str(read_id)) for read_id in ids[: 2 * n_pairs]]
    alternate = pair_ids[::2] == pair_ids[1::2] and len(set(pair_ids)) == n_pairs
    return n_pairs > 0 and alternate and not _are_too_long(reads.lengths)


def join_two_files(firsts: Iterator[Records], seconds: Iterator[Records], mates: Mates, size: int) -> Iterator[Records]:
    """Yield the pairs of two files, each joined into one read."""
    nothing: Records = [], Sequences.pack([])
    for first, second in zip_longest(
        _in_full_batches(firsts, size), _in_full_batches(seconds, size), fillvalue=nothing
    ):
        ids, first_reads = first
        other_ids, second_reads = second
        if len(ids) and _are_too_long(first_reads.lengths):
            raise ValueError(
                f"{mates.first} and {mates.second} are no pair: most reads have over {MAX_MATE_LENGTH} bases, which no "
                "mate has. Give each file as single-end reads, on a row of its own in a sample sheet or manifest."
            )
        _check_in_step(ids, other_ids, str(mates))
        yield ids, _joined(first_reads, second_reads)


def join_interleaved(batches: Iterator[Records], file: SequenceFile, size: int) -> Iterator[Records]:
    """Yield the pairs of a file in which the mates alternate, each joined into one read."""
    for ids, reads in _in_full_batches(batches, 2 * size):
        _check_in_step(ids[::2], ids[1::2], str(file))
        positions = np.arange(len(reads))
        yield ids[::2], _joined(reads.take(positions[::2]), reads.take(positions[1::2]))


def _are_too_long(lengths: np.ndarray) -> bool:
    return bool(np.median(lengths) > MAX_MATE_LENGTH)


def _check_in_step(ids: Ids, other_ids: Ids, place: str) -> None:
    if list(ids) == list(other_ids):
        return
    for one, other in zip_longest(map(str, ids), map(str, other_ids), fillvalue="the end"):
        if pair_id(one) != pair_id(other):
            raise ValueError(
                f"The mates in {place} are out of step: {one!r} meets {other!r}. Use the files as the sequencer wrote "
                "them, or filter both together. If they are no pair, give each a row of its own in a sample sheet."
            )


def _joined(firsts: Sequences, seconds: Sequences) -> Sequences:
    from q2_taxoclass.io.kernels.mates import join_mates

    n_pairs = len(firsts)
    firsts = firsts.without_dark_tails()
    seconds = seconds.without_dark_tails().take(np.arange(n_pairs), is_reverse=np.ones(n_pairs, bool))
    bases = np.empty(len(firsts.bases) + len(seconds.bases) + n_pairs, np.uint8)  # Each pair may need a break.
    offsets = np.zeros(n_pairs + 1, np.int64)
    join_mates(*firsts.arrays, *seconds.arrays, bases, offsets)
    return Sequences(bases[: offsets[-1]], offsets)


def _in_full_batches(batches: Iterator[Records], size: int) -> Iterator[Records]:
    """Regroup batches so that all but the last have this size. The parser ends a batch wherever its text does."""
    held: Records | None = None
    for ids, reads in batches:
        if held is not None:
            held_ids, held_reads = held
            ids = [*held_ids, *ids]
            reads = Sequences.join([held_reads, reads])
        while len(ids) > size:
            yield ids[:size], reads.take(np.arange(size))
            ids = ids[size:]
            reads = reads.take(np.arange(size, len(reads)))
        held = ids, reads
    if held is not None:
        yield held
