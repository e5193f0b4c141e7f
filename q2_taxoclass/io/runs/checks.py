"""What the reads themselves say against the names of their files."""

import bisect
import contextlib
import io
import re
import struct
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from q2_taxoclass.core.distinct import Numbering, packed
from q2_taxoclass.core.sequences import Ids, Records, decode
from q2_taxoclass.io.files import BUFFER_BYTES, blocks_of, file_of_blocks
from q2_taxoclass.io.runs.mates import MAX_MATE_LENGTH, pair_id
from q2_taxoclass.io.runs.names import BARCODE
from q2_taxoclass.io.sequences import BAM_MAGIC, SequenceFile

# The tags that name a read's barcode, in FASTQ or FASTA headers and in BAM records. The first that a file has is the
# one that counts: a header may keep MinKNOW's 'barcode=' after Dorado has classified the read again. Each pattern
# starts with plain letters, which are found fast, and only then looks back for the space before them.
VALUE = rb"([\w.-]+)"
TEXT_TAGS = [
    rb"BC:Z:(?<=[ \t].{5})" + VALUE + rb"\s",
    rb"bc=(?<=[ \t].{3})(\d+,\d+)\s",
    rb"bc:B:S,(?<=[ \t].{7})(\d+,\d+)\s",
    rb"al:Z:(?<=[ \t].{5})" + VALUE + rb"\s",
    rb"SM:Z:(?<=[ \t].{5})" + VALUE + rb"\s",
    rb"RG:Z:(?<=[ \t].{5})\S*?(?:_(?=barcode\d)|@v[\d.]+_|/(?=\d+--))" + VALUE + rb"\s",
    rb"barcode=(?<=[ \t].{8})" + VALUE + rb"\s",
    rb";sample=([^;\s]+)[;\s]",  # of usearch and vsearch
]
BAM_PAIR_TAG = rb"bcBS\x02\0\0\0(....)"  # lima's two barcodes, by their numbers in 16 bits each
BAM_TAGS = [
    rb"BCZ" + VALUE + rb"\0",
    BAM_PAIR_TAG,
    rb"alZ" + VALUE + rb"\0",
    rb"SMZ" + VALUE + rb"\0",
    rb"RGZ[!-~]*?(?:_(?=barcode\d)|@v[\d.]+_|/(?=\d+--))" + VALUE + rb"\0",
]
# Illumina's BC tag holds the index as it was read, with its errors, and so names no sample.
NO_BARCODE = re.compile(r"unclassified|unknown|[ACGTN-]{6,}")
HEAD_BYTES = 1 << 20  # A file without a tag in so much of its start is not searched further.
MAX_TAG_BYTES = 400  # Blocks are searched with so much overlap, so that no tag is cut in two.
SIZE_AFTER_ID = re.compile(rb"^>\S*[ \t].*;size=\d", re.MULTILINE)

SRA_READ = re.compile(r"[SED]RR\d+\.\d+")
N_INSPECTED = 50  # reads at the start of a file from the SRA
MIN_FOLDED = 3  # One read may fold back on itself by an accident of its library.
FOLD_LENGTH = 20  # Markers have no perfect hairpin with a stem of so many bases.
UNSPLIT_LENGTHS = (500, 502, 600, 602)  # of 2 x 250 and 2 x 300 bases, with or without one more cycle
COMPLEMENT = str.maketrans("ACGT", "TGCA")


class SampleFile(SequenceFile):
    """A file that should hold one sample's reads. Reading it stops if its headers show otherwise."""

    @contextlib.contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        with super().open() as file:
            yield file_of_blocks(self._checked_blocks(file))

    def _checked_blocks(self, file: io.BufferedReader) -> Iterator[bytes]:
        head = file.read(HEAD_BYTES)
        if head.startswith(b">") and b";size=" in head and SIZE_AFTER_ID.search(head):
            raise ValueError(
                f"{self} has ';size=' after a space in a header, where it is no part of the ID and would not be "
                "counted. Dereplicate without --notrunclabels, or remove the spaces."
            )
        tag = _barcode_tag(head)
        barcodes: set[str] = set()
        overlap = b""
        for block in chain([head], blocks_of(file)):
            if tag:
                barcodes |= _barcodes_in(overlap + block, tag)
                overlap = block[-MAX_TAG_BYTES:]
            if len(barcodes) > 1:
                one, other, *_ = sorted(barcodes)
                raise ValueError(
                    f"{self} holds the reads of several samples, such as those with the barcodes {one} and {other}. "
                    "Split it first, with `dorado demux --no-classify` or `lima --split-named`."
                )
            yield block


def barcodes_at_start(file: SequenceFile) -> set[str]:
    """Return the barcodes that the tags of a file's first reads name."""
    with file.open() as opened:
        head = opened.read(BUFFER_BYTES)
    tag = _barcode_tag(head)
    return _barcodes_in(head, tag) if tag else set()


def _barcode_tag(head: bytes) -> bytes | None:
    """Return the pattern of the tag that names the barcodes in the file that starts so, if one does."""
    tags = BAM_TAGS if head.startswith(BAM_MAGIC) else TEXT_TAGS
    return next((tag for tag in tags if re.search(tag, head, re.DOTALL)), None)


def _barcodes_in(block: bytes, tag: bytes) -> set[str]:
    barcodes = set()
    for value in set(re.findall(tag, block, re.DOTALL)):
        text = "{},{}".format(*struct.unpack("<HH", value)) if tag == BAM_PAIR_TAG else value.decode(errors="replace")
        if numbered := BARCODE.search(text):
            barcodes.add(numbered[0])  # without the kit's name
        elif not NO_BARCODE.fullmatch(text):
            barcodes.add("--".join(sorted(re.split(",|--", text))))  # A pair is the same in either order.
    return barcodes


class RepeatedReads:
    """Refuses a read whose ID was in an earlier file of the sample. It keeps about 30 bytes for each read."""

    def __init__(self, sample: str) -> None:
        self.sample = sample
        self._numbering = Numbering()
        self._files: list[str] = []
        self._first_numbers: list[int] = []  # of each file, the number that its first ID got

    def start_file(self, name: str) -> None:
        self._files.append(name)
        self._first_numbers.append(len(self._numbering))

    def add(self, ids: Ids) -> None:
        if pair_id(str(ids[0])) != str(ids[0]):
            ids = [pair_id(str(read_id)) for read_id in ids]
        numbers, _ = self._numbering.add(packed(ids))
        repeated = np.flatnonzero(numbers < self._first_numbers[-1])
        if len(repeated):
            position = int(repeated[0])
            earlier = self._files[bisect.bisect_right(self._first_numbers, numbers[position]) - 1]
            raise ValueError(
                f"The read {ids[position]!r} is in both {earlier} and {self._files[-1]}, so the sample {self.sample!r} "
                "would count it twice. Move a joined or filtered copy away from the files that it was made of. If the "
                "two files are a pair, give them as 'forward' and 'reverse' in a sample sheet."
            )


def refuse_unsplit_mates(batch: Records, file: SequenceFile) -> None:
    """Stop if each record is one mate and then the other, as the SRA gives pairs unless it is asked to split them."""
    ids, sequences = batch
    if not SRA_READ.fullmatch(str(ids[0])):
        return
    reads = [decode(codes) for codes in islice(sequences, N_INSPECTED)]
    n_folded = sum(_folds_back(read) for read in reads if len(read) <= 2 * MAX_MATE_LENGTH)
    # The ends of mates are poor, so many of the overlaps have no perfect stretch. Mates that do not overlap have none.
    many_fold_back = n_folded >= max(MIN_FOLDED, len(reads) / 3)
    lengths = {len(read) for read in reads}
    are_two_whole_mates = len(reads) >= MIN_FOLDED and len(lengths) == 1 and lengths.issubset(UNSPLIT_LENGTHS)
    if many_fold_back or are_two_whole_mates:
        raise ValueError(
            f"Each record of {file} is both mates of a pair, one after the other. Get the run again with its mates "
            f"apart: fasterq-dump --split-3 {str(ids[0]).partition('.')[0]}"
        )


def _folds_back(read: str) -> bool:
    """Tell whether the second half of a read has some of the first half on the other strand."""
    middle = len(read) // 2
    second_half = read[middle:].translate(COMPLEMENT)[::-1]
    return any(read[start : start + FOLD_LENGTH] in second_half for start in range(middle - FOLD_LENGTH + 1))
