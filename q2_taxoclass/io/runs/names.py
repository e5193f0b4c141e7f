"""What the name of a file says, whichever program wrote it."""

import re
from pathlib import Path
from typing import NamedTuple

COPY = r"(?: ?\(\d+\)| - Copy| copy(?: \d+)?)?"  # what a browser or a file manager adds to a second copy
FORMATS = r"(?:fastq|fq|fasta|fas?|fna|u?bam)"
ENDING = re.compile(rf"{COPY}(?:\.{FORMATS}{COPY}(?:\.txt)?|\.txt)?{COPY}(?:\.(?:b?gz|bz2|xz|zstd?))?$", re.I)
READS = re.compile(rf"\.{FORMATS}( |\(|\.|$)", re.I)

BARCODE = re.compile(r"barcode(?P<number>\d+)", re.I)  # Oxford Nanopore's name for a barcode

# The marks of the first and the second file of a pair. A mark stands between separators, or at the end of the name.
MATE_MARKS = {"1": "2", "r1": "r2", "read1": "read2", "f": "r", "fwd": "rev", "forward": "reverse", "1p": "2p"}
FIRST_MARK = re.compile(rf"[._-](?P<mark>{'|'.join(MATE_MARKS)})(?=[._-]|$)", re.I)
TREATMENT = re.compile(r"[._-](trim|clean|filt|val|pair).*", re.I)  # after the mark, where it is no part of the name


class PairName(NamedTuple):
    """The names that a pair has if some file is its first."""

    sample: str
    second_stem: str  # in lower case
    n_letters_after: int  # the mark. Of several marks, the last is the likeliest to be the mate's.


def stem_of(path: Path) -> str:
    """Return a file's name without its endings.

    >>> stem_of(Path("b.fastq (1).gz")), stem_of(Path("a.1.FQ.txt.zst"))
    ('b', 'a.1')
    """
    return ENDING.sub("", path.name, count=1) or path.name


def pair_names(stem: str) -> list[PairName]:
    """Return each way to read a name as that of a pair's first file.

    >>> [(one.sample, one.second_stem) for one in pair_names("soil_1_R1_trimmed")]
    [('soil_R1_trimmed', 'soil_2_r1_trimmed'), ('soil_1', 'soil_1_r2_trimmed')]
    """
    ways = []
    for found in FIRST_MARK.finditer(stem):
        after = stem[found.end() :]
        sample = stem[: found.start()] + ("" if TREATMENT.fullmatch(after) else after)
        second_after = after.replace("_val_1", "_val_2")  # Trim Galore marks each mate twice.
        second_stem = stem[: found.start("mark")] + MATE_MARKS[found["mark"].lower()] + second_after
        ways.append(PairName(sample, second_stem.lower(), len(after)))
    return ways
