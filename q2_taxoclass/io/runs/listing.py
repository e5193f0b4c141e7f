"""Listing the files of reads in a folder, without those that their makers mark as no sample's."""

import os
import re
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from q2_taxoclass.io.files import open_input
from q2_taxoclass.io.runs.names import READS, stem_of
from q2_taxoclass.io.sequences import BAM_MAGIC, SequenceFile
from q2_taxoclass.runtime.wording import counted

MAX_DEPTH = 12  # folders. MinKNOW's barcodes lie five below an experiment.
N_SHOWN = 3  # names in a message

BESIDE_READS = re.compile(
    r"\.(md5(sum)?|sha\d*(sum)?|pbi|bai|fai|gzi|log|html|json|xml|pdf|png|csv|tsv|stats?)$"
    r"|\.(fastq|fq)\..+\.txt$|_fastqc\.zip$",  # reports that bear the name of their file of reads
    re.I,
)
UNREADABLE = re.compile(r"\.(cram|sam|sra|ora|qza|zip|7z|rar|tgz|tar(\.\w+)?|part(ial)?|crdownload|download)$", re.I)
RAW_SIGNAL = re.compile(r"^(pod5|fast5)(_pass|_fail|_skip)?$|\.(pod5|fast5)$")
FIRST_RECORD = re.compile(rb"[>@][^\r\n]+[\r\n]+[ACGTUNacgtun]{20}")

FAILED = "failed reads"
NO_BARCODE = "reads without a barcode"
INDEX_READS = "index reads"
COPIES = "copies of other files"
# The whole names that the makers give to folders, and to files without their endings. A user's name, such as
# 'heart_fail' or 'unclassified_soil', matches none.
NOT_SAMPLES = {
    FAILED: re.compile(
        r"(fastq|bam)_(fail|skip)(_duplex|_simplex)?"  # MinKNOW and Dorado
        r"|[A-Z0-9-]+_(fail|skip)(_.+)?_[0-9a-f]{8}_\d+"
        r"|fail_reads|.+\.fail_reads(\..+)?|.+\.scraps"  # PacBio
    ),
    NO_BARCODE: re.compile(
        r"([0-9a-f-]{36}_|unknown_run_id_)?unclassified"  # Oxford Nanopore
        r"|[A-Z0-9-]+_pass(_duplex|_simplex)?_unclassified(_[0-9a-f]+)+"
        r"|Undetermined(_S0_.+|_indices)?"  # Illumina
        r"|Unassigned((_L\d)?_[RIU][12])?"  # AVITI
        r"|(.+_L0\d_)?undecoded(_[12])?"  # MGI
        r"|.+\.(unassigned|unbarcoded|removed)(\.hifi_reads)?"  # PacBio
    ),
    INDEX_READS: re.compile(r".+_I[12]_\d{3}"),
}
# A folder with the first name has the same reads as one beside it with the second.
SECOND_FORMS = [
    (re.compile(r"bam_pass"), re.compile(r"fastq_pass")),
    (re.compile(r"(\d\d\.)?clean_?data", re.I), re.compile(r"(\d\d\.)?raw_?data", re.I)),  # Novogene
]


class LeftOut(defaultdict[str, list[Path]]):
    """The files and folders that were left out, by what they hold."""

    def __init__(self) -> None:
        super().__init__(list)

    def add(self, other: "LeftOut") -> None:
        for what, paths in other.items():
            self[what] += paths

    def notes(self) -> list[str]:
        sentences = []
        for what, paths in self.items():
            names = [os.path.join(path.parent.name, path.name) for path in sorted(paths)]
            sentences.append(f"Left out {what}: {first_few(names)}.")
        return sentences


def first_few(names: list[str]) -> str:
    """Return the start of a list for a message.

    >>> first_few(list("abcde"))
    'a, b, c and 2 more'
    """
    shown = ", ".join(names[:N_SHOWN])
    return f"{shown} and {len(names) - N_SHOWN:,} more" if len(names) > N_SHOWN else shown


class Listing(NamedTuple):
    """What a folder holds, at any depth, in the order of the names."""

    files: list[Path]
    empty_folders: list[Path]


def list_folder(root: Path, left_out: LeftOut) -> Listing:
    """List the reads in a folder. A user who names a folder such as fastq_fail gets its reads."""
    listing = Listing([], [])
    asked_for = {why_no_sample(root.name), why_no_sample(root.parent.name)}

    def visit(folder: Path, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise ValueError(f"{folder} lies over {MAX_DEPTH} folders deep. Check for a link that leads in a circle.")
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith(("._", "__MACOSX")))
        if all(entry.name.startswith(".") and not _is_reads(entry) for entry in entries):
            listing.empty_folders.append(folder)
        files: list[Path] = []
        for entry in entries:
            if RAW_SIGNAL.search(entry.name):
                left_out["raw signal"].append(entry)
            elif entry.is_dir():
                reason = _why_left_out(entry, asked_for) or _why_folder_is_left_out(entry, entries)
                if not reason:
                    visit(entry, depth + 1)
                elif _holds_reads(entry):
                    left_out[reason].append(entry)
            elif _is_reads(entry):
                reason = _why_left_out(entry, asked_for) or _check_readable(entry)
                (left_out[reason] if reason else files).append(entry)
        listing.files.extend(without_copies(files, left_out))

    visit(root, 0)
    listing.files.sort()
    return listing


def why_no_sample(name: str) -> str:
    """Return what a folder or a file with this stem holds, if that is no sample's reads."""
    return next((what for what, pattern in NOT_SAMPLES.items() if pattern.fullmatch(name)), "")


def without_copies(paths: list[Path], left_out: LeftOut) -> list[Path]:
    """Leave out each file that has the folder, the stem and the reads of an earlier one, as a.fq.gz has of a.fq."""
    kept = []
    alike = defaultdict[tuple[Path, str], list[Path]](list)
    for path in paths:
        earlier = alike[path.parent, stem_of(path)]
        if any(_is_copy(path, other) for other in earlier):
            left_out[COPIES].append(path)
        else:
            earlier.append(path)
            kept.append(path)
    return kept


def count_equal_reads(path: Path, other: Path) -> int | None:
    """Return how many reads two files have in common before they first differ, or None if they never do."""
    reads = zip_longest(SequenceFile(path).items(), SequenceFile(other).items())
    return next((number for number, (one, its) in enumerate(reads) if one != its), None)


def _is_copy(path: Path, other: Path) -> bool:
    n_equal = count_equal_reads(path, other)
    if n_equal:
        raise ValueError(
            f"{path} and {other.name} begin with the same {counted(n_equal, 'read')}, and then differ. "
            "Keep the whole one."
        )
    return n_equal is None


def _why_left_out(entry: Path, asked_for: set[str]) -> str:
    if entry.name.startswith("."):
        return "hidden files"
    reason = why_no_sample(entry.name if entry.is_dir() else stem_of(entry))
    return "" if reason in asked_for else reason


def _why_folder_is_left_out(folder: Path, siblings: list[Path]) -> str:
    """Return why the folders beside this one show that it holds no reads of its own, if they do."""
    for second_form, first_form in SECOND_FORMS:
        if second_form.fullmatch(folder.name):
            for sibling in siblings:
                if first_form.fullmatch(sibling.name) and _holds_reads(sibling):
                    return f"reads that are in {sibling.name} too"
    if folder.name == "fail" and _is_guppy_output(folder.with_name("pass")):
        return FAILED
    return ""


def _is_guppy_output(folder: Path) -> bool:
    return any(folder.glob("barcode[0-9]*")) or any(folder.glob("*_runid_*"))


def _check_readable(path: Path) -> str:
    """Stop at a file whose reads would be missed. Return why it may be left out, if it lies beside the run itself."""
    if not path.exists():
        raise ValueError(f"{path} is a link to {os.readlink(path)}, which is missing. Mend or remove the link.")
    if not UNREADABLE.search(path.name):
        return ""
    if any(path.with_name(name).is_dir() for name in ("fastq_pass", "bam_pass", "hifi_reads")):
        return "archives"
    raise ValueError(f"{path} may hold reads, in a form that we cannot read. Unpack, convert or move it.")


def _is_reads(path: Path) -> bool:
    """Tell whether a file may hold reads: by its name where that shows it, and else by how it starts."""
    if BESIDE_READS.search(path.name):
        return False
    if READS.search(path.name) or UNREADABLE.search(path.name) or not path.exists():
        return True
    if not path.is_file():
        return False
    try:
        with open_input(path) as file:
            head = file.read(4096)
    except (OSError, ValueError):
        return False
    return head.startswith(BAM_MAGIC) or bool(FIRST_RECORD.match(head))


def _holds_reads(folder: Path) -> bool:
    for parent, folders, files in os.walk(folder, followlinks=True):
        if any(not name.startswith("._") and _is_reads(Path(parent, name)) for name in files):
            return True
        if len(Path(parent).relative_to(folder).parts) > MAX_DEPTH:
            return bool(folders)
    return False
