"""What the name of a file or folder says about its reads."""

import re
from typing import NamedTuple

COPY = r"(?: ?\(\d+\)| - Copy| copy(?: \d+)?)?"  # what a browser or a file manager adds to a second copy
ENDING = re.compile(
    rf"{COPY}(?:\.(?:fastq|fq|fasta|fas?|fna|u?bam){COPY}(?:\.txt)?|\.txt)?{COPY}(?:\.(?:b?gz|bz2|xz|zstd?))?$", re.I
)
READS = re.compile(r"\.(fastq|fq|fasta|fas?|fna|u?bam)( |\(|\.|$)", re.I)
BESIDE_READS = re.compile(r"\.(md5(sum)?|sha\d*(sum)?|pbi|bai|fai|gzi|log|html|json|xml|pdf|png)$|_fastqc\.zip$", re.I)
UNREADABLE = re.compile(r"\.(cram|sam|sra|ora|qza|zip|7z|rar|tgz|tar(\.\w+)?|part(ial)?|crdownload|download)$", re.I)

PASSED = ("fastq_pass", "bam_pass", "pass", "hifi_reads")  # Where there are several, they hold the same reads.
LEFT_OUT = {
    "failed reads": re.compile(
        r"^(\w+_)?(fail|skip)$|(^|\.)fail_reads(\.|$)|^\w+?_(fail|skip)_.*\d$|\.(subreads|scraps)$"
    ),
    "reads without a barcode": re.compile(
        r"(^|[._-])(unclassified|unbarcoded|unassigned|Undetermined)([._-]|$)|\.removed$"
    ),
    "index reads": re.compile(r"_I[12](_\d{3})?$"),
    "raw signal": re.compile(r"^(pod5|fast5)(_\w+)?$|\.(pod5|fast5)$"),
}

BARCODE = re.compile(r"(?P<run>.*?)(?P<sample>(?i:barcode)\d{1,3})(?!\d)")
# Each of these gives the sample that a file belongs to. The first that matches decides.
ILLUMINA = re.compile(
    r"(?P<sample>.+?)(?:_(?P<number>S\d+|(?:\d+|[ACGT+-]{6,})(?=_L\d{3})))?(?P<lane>_L\d{3})?_R(?P<mate>[123])(?P<part>_\d{3})(?P<rest>[._-].*)?"
)
MINKNOW = [
    re.compile(rf"\w+?_pass(?:_(?P<sample>.+?))??(?P<run>(?:_{digits}){{1,2}})_\d+")
    for digits in ("[0-9a-f]{8}", "[0-9a-f]+")
]
LIMA = re.compile(r"(?:(?P<run>.*)\.)?(?P<sample>[^.]*\d[^.]*--[^.]+|bc\d{4}\w*)(?:\.hifi_reads|\.ccs)?")
MATE = re.compile(
    r"(?P<sample>.+?)(?P<lane>_L\d{3})?[._-](?:(?:R|read)?(?P<mate>[12])|(?P<word>forward|reverse|fwd|rev|F|R))(?P<rest>(?<=[A-Za-z][12])[._-].*|[._-](?:trim|clean|filt|val|pair).*)?"
)
GUPPY = re.compile(r"(?:fastq|bam)_runid_([0-9a-f]+)_[\d_]+")
ACCESSION = re.compile(r"[SED]RR\d+")
CHUNK = re.compile(r"(?P<stem>.*?)(?P<number>\d+)")
CHUNK_WORD = re.compile(r"(part|chunk|batch|split|reads)[._-]?$", re.I)


class Name(NamedTuple):
    sample: str  # blank for a run without barcodes
    run: str = ""  # what else must agree between the files of one sample
    mate: int = 0
    pair: str = ""  # what the two mates' names share
    lane: str = ""
    is_sure: bool = True  # Otherwise it is a mate only if its reads have the IDs of the other's.


def stem_of(file_name: str) -> str:
    """Return a file's name without its endings.

    >>> stem_of("b.fastq (1).gz"), stem_of("a.1.FQ.txt.zst")
    ('b', 'a.1')
    """
    return ENDING.sub("", file_name, 1) or file_name


def left_out_as(name: str) -> str:
    """Return what a file or folder holds, if that is no sample's reads."""
    return next((what for what, pattern in LEFT_OUT.items() if pattern.search(stem_of(name))), "")


def parse(stem: str) -> Name | None:
    """Take apart a name that follows the rules of a sequencer or a demultiplexer.

    >>> [parse(stem).sample for stem in ("gut_1_S7_L001_R2_001", "FAX1_pass_barcode07_0a1b2c3d_4e5f6a7b_12", "SRR12_2")]
    ['gut_1', 'barcode07', 'SRR12']
    """
    if found := ILLUMINA.fullmatch(stem):
        pair = stem[: found.start("mate")] + stem[found.end("mate") :]
        run = (found["number"] or "") + (found["rest"] or "")
        return Name(found["sample"], run, int(found["mate"]), pair, found["lane"] or "")
    if found := MINKNOW[0].fullmatch(stem) or MINKNOW[1].fullmatch(stem):
        return Name(found["sample"] or "", stem.partition("_")[0])
    if found := GUPPY.fullmatch(stem):
        return Name("", found[1])
    if found := LIMA.fullmatch(stem) or BARCODE.match(stem):
        return Name(found["sample"], found["run"] or "")
    if found := MATE.fullmatch(stem):
        mate = int(found["mate"] or 1 + found["word"].lower().startswith("r"))
        pair = found["sample"] + (found["lane"] or "") + (found["rest"] or "")
        return Name(found["sample"], found["rest"] or "", mate, pair, found["lane"] or "", is_sure=False)
    return Name(stem) if ACCESSION.fullmatch(stem) else None


def are_chunks(stems: list[str]) -> bool:
    """Tell whether files are numbered as a program numbers the parts of one output: from 0, or as 'part' or 'chunk'."""
    found = [one for stem in stems if (one := CHUNK.fullmatch(stem))]
    if len(found) < len(stems) or len({one["stem"] for one in found}) > 1:
        return False
    return bool(CHUNK_WORD.search(found[0]["stem"])) or any(int(one["number"]) == 0 for one in found)
