"""Reading FASTA, FASTQ and unaligned BAM, and the sequences that name the features of a table."""

import codecs
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

import dnaio
import numpy as np

from q2_taxoclass.core.sequences import PackedIds, Records, Sequences, encode
from q2_taxoclass.io.feature_tables import FEATURE_TABLES, sequences_of_table
from q2_taxoclass.io.files import FilePath, open_input

KINDS = ["Sequence", "AlignedSequence", "LinkedSequence", "RNASequence", "AlignedRNASequence"]
SEMANTIC_TYPES = [*(f"FeatureData[{kind}]" for kind in KINDS), *FEATURE_TABLES]
COMMENTED_FASTA = re.compile(rb"(#[^\r\n]*[\r\n]\s*)+>")

BAM_MAGIC = b"BAM\1"
CHUNK_BYTES = 1 << 22

Record = tuple[str, str]  # header or ID, and sequence


@dataclass(frozen=True)
class SequenceFile:
    """A file that is read as it is used, so that its sequences need not fit in memory."""

    path: FilePath
    member: str = ""  # its name, if it is one of several in the archive at `path`

    def open(self) -> AbstractContextManager[io.BufferedReader]:
        return open_input(self.path, *SEMANTIC_TYPES, member=self.member)

    def items(self) -> Iterator[Record]:
        """Yield (ID, sequence). An ID ends at the first white space of its header."""
        for number, (header, sequence) in enumerate(self.with_headers(), start=1):
            words = header.split(maxsplit=1)
            if not words:
                raise ValueError(f"Sequence number {number:,} of {self.path} has no ID. Put one in its header line.")
            yield words[0], sequence

    def plain_batches(self, size: int, encode_rest: Callable[[Iterator[Any]], Iterator[Records]]) -> Iterator[Records]:
        """Yield the records, up to so many at a time. From the first that is not plain, `encode_rest` gets `items`."""
        from q2_taxoclass.io.kernels.records import NEWLINE, WIDTH, parse_records

        if not os.path.isfile(self.path):  # A pipe cannot be read again.
            yield from encode_rest(self.items())
            return
        text, ids, bases = np.empty((3, CHUNK_BYTES + 2 * WIDTH), np.uint8)
        n_done = n_kept = 0
        with self.open() as file:
            marker = file.peek(1)[:1]
            while marker in (b">", b"@"):
                start, end = 0, n_kept + file.readinto(text[n_kept:CHUNK_BYTES])
                text[end : end + 2 * WIDTH], is_last, n_records = NEWLINE, end < CHUNK_BYTES, size
                while n_records == size:
                    id_offsets, offsets = np.zeros((2, size + 1), np.int64)
                    n_records, n_bytes = parse_records(
                        text[start:], end - start, is_last, marker[0], ids, id_offsets, bases, offsets
                    )
                    start, n_done = start + n_bytes, n_done + n_records
                    if n_records:
                        yield (
                            PackedIds(_copied(ids, id_offsets[: n_records + 1])),
                            _copied(bases, offsets[: n_records + 1]),
                        )
                if is_last and start == end:
                    return
                if is_last or not start:
                    break
                n_kept = end - start
                text[:n_kept] = text[start:end]
        yield from encode_rest(islice(self.items(), n_done, None))

    def encoded_with_headers(self) -> Iterator[tuple[str, bytes]]:
        """Yield (whole header, base codes), for writing the sequences again with the lineages in their headers."""
        return ((header, encode(sequence, header)) for header, sequence in self.with_headers())

    def with_headers(self) -> Iterator[Record]:
        """Yield (whole header, sequence)."""
        with self.open() as file:
            head = file.peek(200)
            start = head.removeprefix(codecs.BOM_UTF8).lstrip()
            if head.startswith(BAM_MAGIC):
                yield from _bam_records(file, self.path)
            elif start.startswith(b"@"):
                yield from _fastq_records(file, self.path)
            elif start.startswith(b">") or not start or COMMENTED_FASTA.match(start):
                file.read(len(head) - len(start))
                yield from _fasta_records(file, self.path)
            elif sequences := sequences_of_table(file, self.path):
                yield from ((sequence, sequence) for sequence in sequences)
            else:
                line = codecs.getincrementaldecoder("utf-8")().decode(start.splitlines()[0][:60])
                raise ValueError(
                    f"{self.path} is not FASTA or FASTQ: it starts with {line!r}, not with '>' or '@'. Nor is it a "
                    "table whose features are named by their sequences. Check the order of the files, and remove any "
                    "text above the first sequence."
                )


def _copied(text: np.ndarray, offsets: np.ndarray) -> Sequences:
    return Sequences(text[: offsets[-1]].copy(), offsets)


def _bam_records(file: io.BufferedReader, path: FilePath) -> Iterator[Record]:
    try:
        yield from ((record.name, record.sequence) for record in dnaio.BamReader(file))
    except NotImplementedError:
        raise ValueError(f"{path} has aligned or paired reads. Convert it first: samtools fastq -F 0x900.") from None


def _fasta_records(file: io.BufferedReader, path: FilePath) -> Iterator[Record]:
    # Plain tuples, because dnaio's own records refuse headers that are not ASCII, as UNITE's are.
    records: Any = dnaio.FastaReader(file, sequence_class=lambda *record: record[:2])
    try:
        yield from records
    except dnaio.FileFormatError as error:
        raise ValueError(f"{path} cannot be read. {error}") from None


def _fastq_records(file: io.BufferedReader, path: FilePath) -> Iterator[Record]:
    """Read four lines to a record. dnaio's reader takes only ASCII, and no old Mac line ends or trailing spaces."""
    lines = map(str.strip, io.TextIOWrapper(file, "utf-8-sig"))
    for number, header in enumerate(filter(None, lines), start=1):
        sequence, plus, qualities = next(lines, ""), next(lines, ""), next(lines, "")
        if header[0] != "@" or plus[:1] != "+":
            raise ValueError(
                f"{path} cannot be read. Record number {number:,} ({header!r:.60}) is not four lines: '@' and the ID, "
                "the bases, '+', and the qualities. Check that the file is whole, and that no sequence is wrapped."
            )
        if len(sequence) != len(qualities):
            raise ValueError(
                f"{path} cannot be read. Record number {number:,} ({header!r:.60}) has {len(sequence):,} bases and "
                f"{len(qualities):,} qualities. Check that the file is whole."
            )
        yield header[1:], sequence


def read_sequences(path: FilePath) -> SequenceFile:
    """Open FASTA, FASTQ, unaligned BAM, a FeatureData[Sequence] .qza, or a table whose features are sequences.

    The result can be given to `fit`, `predict` and `classify`; ``dict(result.items())`` loads it into memory.
    """
    return SequenceFile(path)


def write_fasta(sequences: Iterable[tuple[str, str]], file: IO[bytes]) -> None:
    """Write (header, sequence) pairs, with each sequence on one line."""
    file.writelines(f">{header}\n{sequence}\n".encode() for header, sequence in sequences)
