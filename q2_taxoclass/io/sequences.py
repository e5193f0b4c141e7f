"""Reading FASTA and FASTQ."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import dnaio

from q2_taxoclass.io.files import FilePath, open_input

KINDS = ["Sequence", "AlignedSequence", "LinkedSequence", "RNASequence", "AlignedRNASequence"]
BLANK_ENDING = re.compile(r"final record was: '(\\[rn]| )*'$")  # dnaio takes blank last lines for a cut-off record.


@dataclass(frozen=True)
class SequenceFile:
    """A file that is read as it is used, so that its sequences need not fit in memory."""

    path: FilePath

    def items(self) -> Iterator[tuple[str, str]]:
        """Yield (ID, sequence). An ID ends at the first white space of its header."""
        for number, (header, sequence) in enumerate(self._records(), start=1):
            words = header.split(maxsplit=1)
            if not words:
                raise ValueError(f"Sequence number {number:,} of {self.path} has no ID. Put one in its header line.")
            yield words[0], sequence

    def _records(self) -> Iterator[tuple[str, str]]:
        with open_input(self.path, *(f"FeatureData[{kind}]" for kind in KINDS)) as file:
            head = file.peek(200)
            start = head.removeprefix(codecs.BOM_UTF8).lstrip()
            file.read(len(head) - len(start))
            try:
                if start.startswith(b"@"):
                    yield from ((record.name, record.sequence) for record in dnaio.FastqReader(file))
                elif start.startswith((b">", b"#")) or not start:
                    # Plain tuples, because dnaio's own records refuse headers that are not ASCII, as UNITE's are.
                    fasta: Any = dnaio.FastaReader(file, sequence_class=lambda header, bases, _: (header, bases))
                    yield from fasta
                else:
                    line = codecs.getincrementaldecoder("utf-8")().decode(start.splitlines()[0][:60])
                    raise ValueError(
                        f"{self.path} is not FASTA or FASTQ: it starts with {line!r}, not with '>' or '@'. "
                        "Check the order of the files, and remove any text above the first sequence."
                    )
            except dnaio.FileFormatError as error:
                if not BLANK_ENDING.search(str(error)):
                    raise ValueError(f"{self.path} cannot be read. {error}") from None


def read_sequences(path: FilePath) -> SequenceFile:
    """Open FASTA or FASTQ, compressed or not, or a FeatureData[Sequence] .qza.

    The result can be given to `fit`, `predict` and `classify`; ``dict(result.items())`` loads it into memory.
    """
    return SequenceFile(path)
