"""Reading FASTA, FASTQ and unaligned BAM, and the sequences that name the features of a table.

A kernel parses plain FASTA and FASTQ. From the first record that is not plain, dnaio reads the rest of the file.
"""

import codecs
import io
import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from operator import itemgetter
from typing import IO, Any, NamedTuple

import dnaio
import numpy as np

from q2_taxoclass.core.sequences import PackedIds, Records, Sequences, encode
from q2_taxoclass.io.feature_tables import FEATURE_TABLES, sequences_of_table
from q2_taxoclass.io.files import DAMAGED, FilePath, blocks_of, file_of_blocks, open_input

KINDS = ["Sequence", "AlignedSequence", "LinkedSequence", "RNASequence", "AlignedRNASequence"]
SEMANTIC_TYPES = [*(f"FeatureData[{kind}]" for kind in KINDS), *FEATURE_TABLES]
COMMENTED_FASTA = re.compile(rb"(#[^\r\n]*[\r\n]\s*)+>")
MARKERS = (b">", b"@")  # the first characters of a header in FASTA and in FASTQ

BAM_MAGIC = b"BAM\1"
# BAM is a series of gzip blocks with the extra field 'BC'. An empty block ends it, as the SAM specification lays down.
BAM_BLOCK_START = re.compile(rb"\x1f\x8b\x08\x04.{8}BC", re.DOTALL)
BAM_END_MARKER = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")

CHUNK_BYTES = 1 << 22  # The kernel is given so much text at a time.
RECORDS_PER_BLOCK = 256  # dnaio is given so many tidied FASTQ records at a time.
# dnaio takes only ASCII in FASTQ, so any other character passes through it as a null byte and its number.
NOT_ASCII = re.compile(r"[^\x01-\x7f]")
ESCAPED = re.compile(r"\x00(\d+);")

Record = tuple[str, str]  # header or ID, and sequence
EncodeRest = Callable[[Iterator[Any]], Iterator[Records]]


class Unparsed(NamedTuple):
    """Where the kernel stopped."""

    n_records_before: int
    text: bytes  # what it had taken from the file, but not parsed


@dataclass(frozen=True)
class SequenceFile:
    """A file that is read as it is used, so that its sequences need not fit in memory."""

    path: FilePath
    member: str = ""  # its name, if it is one of several in the archive at `path`

    def __str__(self) -> str:
        return f"{os.path.basename(self.member)} in {self.path}" if self.member else str(self.path)

    def open(self) -> AbstractContextManager[io.BufferedReader]:
        return open_input(self.path, *SEMANTIC_TYPES, member=self.member)

    def items(self) -> Iterator[Record]:
        """Yield (ID, sequence). An ID ends at the first white space of its header."""
        return self._with_ids(self.with_headers())

    def with_headers(self) -> Iterator[Record]:
        """Yield (whole header, sequence)."""
        with self.open() as file:
            yield from self._records(file)

    def encoded_with_headers(self) -> Iterator[tuple[str, bytes]]:
        """Yield (whole header, base codes), for writing the sequences again with the lineages in their headers."""
        return ((header, encode(sequence, header)) for header, sequence in self.with_headers())

    def plain_batches(self, size: int, encode_rest: EncodeRest) -> Iterator[Records]:
        """Yield the records, up to so many at a time. From the first that is not plain, `encode_rest` gets `items`."""
        with self.open() as file:
            marker = file.peek(1)[:1]
            if marker not in MARKERS:
                yield from encode_rest(self._with_ids(self._records(file)))
                return
            unparsed = yield from _parse_plain_records(file, marker, size)
            if unparsed is None:
                return
            rest = file_of_blocks(chain([unparsed.text], blocks_of(file)))
            n_before = unparsed.n_records_before
            records = self._fastq_records(rest, n_before) if marker == b"@" else self._fasta_records(rest)
            yield from encode_rest(self._with_ids(records, n_before))

    def _with_ids(self, records: Iterator[Record], n_before: int = 0) -> Iterator[Record]:
        for number, (header, sequence) in enumerate(records, start=n_before + 1):
            words = header.split(maxsplit=1)
            if not words:
                raise ValueError(f"Sequence number {number:,} of {self} has no ID. Put one in its header line.")
            yield words[0], sequence

    def _records(self, file: io.BufferedReader) -> Iterator[Record]:
        """Return (whole header, sequence) of each record, in whichever format the start of the file shows."""
        head = file.peek(200)
        if head.startswith(BAM_MAGIC):
            return self._bam_records(file)
        start = head.removeprefix(codecs.BOM_UTF8).lstrip()
        if not start or start.startswith(MARKERS) or COMMENTED_FASTA.match(start):
            file.read(len(head) - len(start))
            return self._fastq_records(file) if start.startswith(b"@") else self._fasta_records(file)
        if sequences := sequences_of_table(file, self.path):
            return ((sequence, sequence) for sequence in sequences)
        line = codecs.getincrementaldecoder("utf-8")().decode(start.splitlines()[0][:60])
        raise ValueError(
            f"{self} is not FASTA or FASTQ: it starts with {line!r}, not with '>' or '@'. Nor is it a table whose "
            "features are named by their sequences. Check the order of the files, and remove any text above the first "
            "sequence."
        )

    def _bam_records(self, file: io.BufferedReader) -> Iterator[Record]:
        if _lacks_bam_end_marker(self.path):
            raise ValueError(DAMAGED.format(self, "it lacks the marker that ends every BAM file"))
        try:
            for record in dnaio.BamReader(file):
                yield record.name, record.sequence
        except NotImplementedError:
            raise ValueError(
                f"{self} has aligned or paired reads. Convert it first: samtools fastq -F 0x900."
            ) from None

    def _fasta_records(self, file: io.BufferedReader) -> Iterator[Record]:
        # Plain tuples, because dnaio's own records refuse headers that are not ASCII, as UNITE's are.
        records: Any = dnaio.FastaReader(file, sequence_class=lambda header, sequence, _: (header, sequence))
        try:
            yield from records
        except dnaio.FileFormatError as error:
            raise ValueError(f"{self} cannot be read. {error}") from None

    def _fastq_records(self, file: io.BufferedReader, n_before: int = 0) -> Iterator[Record]:
        number = n_before + 1
        try:
            for record in dnaio.FastqReader(file_of_blocks(_tidied_fastq(file))):
                header = record.name
                if "\0" in header:
                    header = ESCAPED.sub(lambda found: chr(int(found[1])), header)
                yield header, record.sequence
                number += 1
        except dnaio.FileFormatError as error:
            raise ValueError(
                f"{self} cannot be read. Record number {number:,} is not four lines: '@' and the ID, the bases, '+', "
                f"and as many qualities. Check that the file is whole, and that no sequence is wrapped. {error.message}"
            ) from None


def _parse_plain_records(
    file: io.BufferedReader, marker: bytes, size: int
) -> Generator[Records, None, Unparsed | None]:
    """Yield batches of up to `size` records until one is not plain. Return None if the whole file was plain."""
    from q2_taxoclass.io.kernels.records import NEWLINE, PADDING, Parsed, parse_records

    text, ids, bases = np.empty((3, CHUNK_BYTES + PADDING), np.uint8)
    n_records = 0
    n_carried = 0  # bytes of a record that the last chunk held only in part
    while True:
        end = n_carried + file.readinto(text[n_carried:CHUNK_BYTES].data)
        text[end : end + PADDING] = NEWLINE
        is_last = end < CHUNK_BYTES

        start = 0
        n_parsed = size
        while n_parsed == size:
            parsed = Parsed(ids, np.zeros(size + 1, np.int64), bases, np.zeros(size + 1, np.int64))
            n_parsed, n_bytes = parse_records(text[start:], end - start, is_last, ord(marker), parsed)
            start += n_bytes
            n_records += n_parsed
            if n_parsed:
                yield PackedIds(_copied(ids, parsed.id_offsets, n_parsed)), _copied(bases, parsed.offsets, n_parsed)

        if is_last and start == end:
            return None
        if is_last or start == 0:  # More text would not help with the next record.
            return Unparsed(n_records, text[start:end].tobytes())
        n_carried = end - start
        text[:n_carried] = text[start:end]


def _copied(buffer: np.ndarray, offsets: np.ndarray, n_records: int) -> Sequences:
    return Sequences(buffer[: offsets[n_records]].copy(), offsets[: n_records + 1])


def _tidied_fastq(file: io.BufferedReader) -> Iterator[bytes]:
    """Yield FASTQ without what an editor may add and dnaio refuses.

    That is other line ends, spaces around a line, empty lines between records, and a former name after the '+'.
    """
    lines = map(str.strip, io.TextIOWrapper(file, "utf-8"))
    headers = filter(None, lines)
    pluses = map(itemgetter(slice(1)), lines)
    records = zip_longest(headers, lines, pluses, lines, fillvalue="")  # Each of the four takes the next line in turn.
    while block := "\n".join(chain.from_iterable(islice(records, RECORDS_PER_BLOCK))):
        if not block.isascii() or "\0" in block:
            block = NOT_ASCII.sub(lambda found: f"\0{ord(found[0])};", block)
        yield f"{block}\n".encode()


def _lacks_bam_end_marker(path: FilePath) -> bool:
    """Tell whether a BAM file was cut off between two blocks, which no decompressor notices."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        if not BAM_BLOCK_START.match(file.read(len(BAM_END_MARKER))):
            return False
        file.seek(-len(BAM_END_MARKER), os.SEEK_END)
        return file.read() != BAM_END_MARKER


def read_sequences(path: FilePath) -> SequenceFile:
    """Open FASTA, FASTQ, unaligned BAM, a FeatureData[Sequence] .qza, or a table whose features are sequences.

    The result can be given to `fit`, `predict` and `classify`; ``dict(result.items())`` loads it into memory.
    """
    return SequenceFile(path)


def write_fasta(sequences: Iterable[tuple[str, str]], file: IO[bytes]) -> None:
    """Write (header, sequence) pairs, with each sequence on one line."""
    file.writelines(f">{header}\n{sequence}\n".encode() for header, sequence in sequences)
