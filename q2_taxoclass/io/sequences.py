"""Reading FASTA and FASTQ, and the sequences that name the features of a table."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import dnaio

from q2_taxoclass.core.sequences import encode
from q2_taxoclass.io.feature_tables import FEATURE_TABLES, sequences_of_table
from q2_taxoclass.io.files import FilePath, open_input

KINDS = ["Sequence", "AlignedSequence", "LinkedSequence", "RNASequence", "AlignedRNASequence"]
SEMANTIC_TYPES = [*(f"FeatureData[{kind}]" for kind in KINDS), *FEATURE_TABLES]
COMMENTED_FASTA = re.compile(rb"(#[^\r\n]*[\r\n]\s*)+>")

Record = tuple[str, str, str | None]  # header or ID, sequence, qualities


@dataclass(frozen=True)
class SequenceFile:
    """A file that is read as it is used, so that its sequences need not fit in memory."""

    path: FilePath

    def items(self) -> Iterator[tuple[str, str]]:
        """Yield (ID, sequence). An ID ends at the first white space of its header."""
        return ((name, sequence) for name, sequence, _ in self.with_qualities())

    def with_qualities(self) -> Iterator[Record]:
        """Yield (ID, sequence, qualities). FASTQ has one quality character per base, and other formats have None."""
        for number, (header, sequence, qualities) in enumerate(self.with_headers(), start=1):
            words = header.split(maxsplit=1)
            if not words:
                raise ValueError(f"Sequence number {number:,} of {self.path} has no ID. Put one in its header line.")
            yield words[0], sequence, qualities

    def encoded_with_headers(self) -> Iterator[tuple[str, bytes]]:
        """Yield (whole header, base codes), for writing the sequences again with the lineages in their headers."""
        return ((header, encode(sequence, header)) for header, sequence, _ in self.with_headers())

    def with_headers(self) -> Iterator[Record]:
        """Yield (whole header, sequence, qualities)."""
        with open_input(self.path, *SEMANTIC_TYPES) as file:
            head = file.peek(200)
            start = head.removeprefix(codecs.BOM_UTF8).lstrip()
            if start.startswith(b"@"):
                yield from _fastq_records(file, self.path)
            elif start.startswith(b">") or not start or COMMENTED_FASTA.match(start):
                file.read(len(head) - len(start))
                yield from _fasta_records(file, self.path)
            elif sequences := sequences_of_table(file, self.path):
                yield from ((sequence, sequence, None) for sequence in sequences)
            else:
                line = codecs.getincrementaldecoder("utf-8")().decode(start.splitlines()[0][:60])
                raise ValueError(
                    f"{self.path} is not FASTA or FASTQ: it starts with {line!r}, not with '>' or '@'. Nor is it a "
                    "table whose features are named by their sequences. Check the order of the files, and remove any "
                    "text above the first sequence."
                )


def _fasta_records(file: io.BufferedReader, path: FilePath) -> Iterator[Record]:
    # Plain tuples, because dnaio's own records refuse headers that are not ASCII, as UNITE's are.
    records: Any = dnaio.FastaReader(file, sequence_class=lambda *record: record)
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
        yield header[1:], sequence, qualities


def read_sequences(path: FilePath) -> SequenceFile:
    """Open FASTA or FASTQ, compressed or not, a FeatureData[Sequence] .qza, or a table whose features are sequences.

    The result can be given to `fit`, `predict` and `classify`; ``dict(result.items())`` loads it into memory.
    """
    return SequenceFile(path)


def write_fasta(sequences: Iterable[tuple[str, str]], file: IO[bytes]) -> None:
    """Write (header, sequence) pairs, with each sequence on one line."""
    file.writelines(f">{header}\n{sequence}\n".encode() for header, sequence in sequences)
