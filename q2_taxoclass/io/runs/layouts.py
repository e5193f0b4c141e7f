"""One recogniser for each way in which a program or a person lays out a run. docs/samples.md shows them.

A recogniser returns the groups of files only if it explains every file that it is given, and otherwise None.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from q2_taxoclass.io.runs.checks import barcodes_at_start
from q2_taxoclass.io.runs.groups import FileGroup, repeated_name, share_reads
from q2_taxoclass.io.runs.listing import COPIES, INDEX_READS, LeftOut, count_equal_reads
from q2_taxoclass.io.runs.mates import Mates, may_be_mates, pair_up
from q2_taxoclass.io.runs.names import BARCODE, stem_of
from q2_taxoclass.io.runs.sources import Source
from q2_taxoclass.io.sequences import SequenceFile

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)
Recogniser = Callable[[list[Path], LeftOut], list[FileGroup] | None]

PASSED_FOLDER = re.compile(r"(fastq|bam)_pass(_duplex|_simplex)?|pass|hifi_reads")
MINKNOW_RUN_FOLDER = re.compile(r"\d{8}_\d{4}_.+_[0-9a-f]{8}")
MINKNOW_CHUNK = re.compile(
    r"(?P<flow_cell>[A-Z0-9-]+)_(?:pass|fail|skip)(?:_duplex|_simplex)?(?:_(?P<alias>.+?))??"
    r"_(?P<run>[0-9a-f]{8}|[0-9a-f]{40})(?:_[0-9a-f]{8})?_\d+"
)
GUPPY_CHUNK = re.compile(r"(?:fastq|bam)_runid_(?P<run>[0-9a-f]+)(?:_\d+)+")
DORADO_RUN = re.compile(r"^([0-9a-f-]{36}|unknown_run_id)_")
DORADO_BARCODE = re.compile(r"(?:.+[._-])?(?P<sample>(?i:barcode)\d+)")
BARCODE_IN_NAME = re.compile(r"(?<![A-Za-z])barcode\d+")
LIMA = re.compile(r"(?:.+\.)?(?P<sample>[\w-]*\d[\w-]*?--[\w-]+|bc\d{4}\w*)(?:\.hifi_reads|\.ccs)?")
# Between the name and the lane stands the sample's number, or in CASAVA its index, or in QIIME 2 a plain number.
ILLUMINA = re.compile(
    r"(?P<sample>.+?)(?:_S(?P<number>\d+)|_(?P<index>\d+|[ACGT+-]{6,}|NoIndex)(?=_L\d{3}))?"
    r"(?P<lane>_L\d{3})?_(?P<read>R[123]|I[12])(?(lane)(?:_\d{3})?|_\d{3})"
    r"(?P<suffix>(?!.*_[RI]\d)[._-][A-Za-z].*)?"
)
TRIM_GALORE_MATE = re.compile(r"(?<=_val)_[12]$")  # It repeats the mate, as in gut_S1_R2_001_val_2.
AVITI = re.compile(r"(?P<sample>.+?)(?P<lane>_L\d)?_(?P<read>[RIU][12])")
MGI = re.compile(r"(?P<lane>[A-Z]{1,2}\d{8,}_L0\d)_(?P<sample>.+?)(?:_(?P<read>[12]))?")
MGI_BARCODE = re.compile(r"(UDB[-_]?[A-Z]?)?\d+([-_]\d+)?|read")  # A lane without barcodes is called 'read'.
SRA = re.compile(r"(?P<sample>[SED]RR\d+)(?:\.sra|\.lite\.1|_pass|_subreads)?(?:_(?P<read>[12]))?")
NOVOGENE = re.compile(r"(?P<sample>.+?)(?:_[A-Z]+\d+-\w+?_[A-Z0-9]+)?(?:_L\d+)?_(?P<read>[12])")
NOVOGENE_COPIES = (".raw_1", ".raw_2", ".extendedFrags")  # These follow the sample's name.
PART_FOLDER = re.compile(r"L00\d|(lane|run|part|chunk)[._-]?\d+", re.I)
LANE_OR_PART = re.compile(r"[._-](?:L|lane|part|chunk)[._-]?\d+(?=[._-]|$)", re.I)


class ParsedFile(NamedTuple):
    path: Path
    name: re.Match[str]  # of its stem


class NanoporeLibrary(NamedTuple):
    """What the names of the chunks of one sample in one run share."""

    run: str
    flow_cell: str = ""
    alias: str = ""  # or the barcode, and empty in a run without barcodes


def recognise(paths: list[Path], left_out: LeftOut) -> list[FileGroup] | None:
    """Return the groups that the first layout to explain every file makes of them, or None if none does."""
    for layout in LAYOUTS:
        its_left_out = LeftOut()
        groups = layout(paths, its_left_out)
        if groups is not None:
            left_out.add(its_left_out)
            return groups
    return None


def minknow(paths: list[Path], _: LeftOut) -> list[FileGroup] | None:
    """MinKNOW, Guppy, and Dorado from 1.2: numbered chunks, in a folder for each barcode or alias if there are any."""
    groups = []
    for folder, own_paths in _by_folder(paths).items():
        if BARCODE.fullmatch(folder.name) or PASSED_FOLDER.fullmatch(folder.parent.name):
            in_folder = _barcode_folder(folder, own_paths)
        else:
            in_folder = _loose_chunks(folder, own_paths)
        if in_folder is None:
            return None
        groups += in_folder
    # A folder that a person has named, such as barcode01_merged, may hold a copy of another's reads.
    are_plain_barcodes = all(BARCODE_IN_NAME.fullmatch(group.name) for group in groups)
    return groups if are_plain_barcodes or not share_reads(groups) else None


def _barcode_folder(folder: Path, paths: list[Path]) -> list[FileGroup] | None:
    """A barcode's files may have any names that show no second sample. An alias's files must be known by theirs."""
    libraries = [library for path in paths if (library := library_of_chunk(path))]
    barcodes = {int(found["number"]) for path in [folder, *paths] for found in BARCODE.finditer(path.name)}
    if len(barcodes) > 1 or len({library.alias for library in libraries}) > 1:
        return None
    if len(libraries) == len(paths):
        # One barcode may be another sample on each flow cell.
        by_flow_cell = defaultdict[str, list[Source]](list)
        for library, path in zip(libraries, paths, strict=True):
            by_flow_cell[library.flow_cell].append(SequenceFile(path))
        alias = libraries[0].alias
        return [FileGroup(folder.name, chunks, alias, flow_cell) for flow_cell, chunks in by_flow_cell.items()]
    sources: list[Source] = [one.source for one in pair_up(paths)]
    bear_its_name = all(f"_pass_{folder.name}_" in path.name for path in paths)
    if BARCODE.fullmatch(folder.name) or bear_its_name or len(sources) == 1:
        return [FileGroup(folder.name, sources)]
    return None


def _loose_chunks(folder: Path, paths: list[Path]) -> list[FileGroup] | None:
    """The chunks of a run without barcodes, or those that somebody has moved out of their barcodes' folders."""
    by_library = _by(library_of_chunk, paths)
    groups = []
    for library, chunks in by_library.items():
        if library is None:
            return None
        has_own_folder = len(by_library) == 1 and not PASSED_FOLDER.fullmatch(folder.name)
        name = library.alias if library.alias and not has_own_folder else _folder_name(folder)
        groups.append(FileGroup(name, list(map(SequenceFile, chunks)), library.alias, library.flow_cell))
    return groups


def library_of_chunk(path: Path) -> NanoporeLibrary | None:
    stem = stem_of(path)
    if found := MINKNOW_CHUNK.fullmatch(stem):
        return NanoporeLibrary(found["run"], found["flow_cell"], found["alias"] or "")
    if found := GUPPY_CHUNK.fullmatch(stem):
        return NanoporeLibrary(found["run"])
    return None


def dorado(paths: list[Path], _: LeftOut) -> list[FileGroup] | None:
    """`dorado demux` before 1.2: a file for each barcode or alias, such as SQK-16S114-24_barcode01.bam or gut.bam."""
    if parsed := _parse_all(DORADO_BARCODE, paths):
        return [FileGroup(name["sample"], [SequenceFile(path)]) for path, name in parsed]
    if len(paths) < 2 or len(_by_folder(paths)) > 1:
        return None
    # An alias can be any name, so something else must show that the files are not the parts of one sample.
    has_unclassified = any(path.is_file() for path in paths[0].parent.glob("*unclassified.*"))
    groups = [group._replace(name=DORADO_RUN.sub("", group.name)) for group in each_file_or_pair(paths)]
    seen: set[str] = set()
    for group in groups:
        barcodes = barcodes_at_start(SequenceFile(group.paths[0])) | set(BARCODE_IN_NAME.findall(group.name))
        if barcodes & seen or not (barcodes or has_unclassified):
            return None
        seen |= barcodes
    return None if share_reads(groups) else groups


def lima(paths: list[Path], _: LeftOut) -> list[FileGroup] | None:
    """lima and PacBio's instruments: a file for each pair of barcodes, such as m84011.demux.bc1005--bc1033.bam."""
    parsed = _parse_all(LIMA, paths)
    if parsed is None:
        return None
    groups = [FileGroup(name["sample"], [SequenceFile(path)]) for path, name in parsed]
    return None if share_reads(groups) else groups


def illumina(paths: list[Path], left_out: LeftOut) -> list[FileGroup] | None:
    """bcl2fastq, BCL Convert and BaseSpace: gut_S1_L001_R1_001.fastq.gz, with the sample's number, lane and mate."""
    parsed = _parse_all(ILLUMINA, paths)
    if parsed is None:
        return None

    def library(file: ParsedFile) -> Hashable:
        suffix = TRIM_GALORE_MATE.sub("", file.name["suffix"] or "")
        # BaseSpace gives each lane a folder, and only the sample's number shows that they belong together.
        return file.name.group("sample", "index"), suffix, file.name["number"] or file.path.parent

    indices = defaultdict[str, set[str]](set)
    for _, name in parsed:
        indices[name["sample"]].add(name["index"])
    groups = []
    for files in _by(library, parsed).values():
        sources = _sources_by_read(files, left_out)
        if sources is None:
            return None
        sample, number, index = files[0].name.group("sample", "number", "index")
        if index and len(indices[sample]) > 1:  # It may be the end of the name, as in mouse_2_L001_R1_001.
            sample = f"{sample}_{index}"
        sources = [_without_copied_mate(source, left_out) for source in sources]
        groups.append(FileGroup(sample, sources, number=int(number) if number else None))
    return groups


def are_lanes(paths: list[Path]) -> bool:
    """Tell whether files with Illumina's names are all of one sample."""
    return len(illumina(paths, LeftOut()) or []) == 1


def _without_copied_mate(source: Source, left_out: LeftOut) -> Source:
    """Return the first file of a pair alone if the second is a mere copy of it."""
    if isinstance(source, Mates) and not may_be_mates(source):
        first, second = (Path(file.path) for file in source)
        if count_equal_reads(first, second) is None:
            left_out[COPIES].append(second)
            return source.first
    return source


def aviti(paths: list[Path], left_out: LeftOut) -> list[FileGroup] | None:
    """Element's Bases2Fastq: Samples/project/gut/gut_R1.fastq.gz, or gut_L1_R1.fastq.gz if the lanes are split."""
    parsed = _parse_all(AVITI, paths)
    if parsed is None:
        return None
    for path, name in parsed:
        has_own_folder = path.parent.name == name["sample"]
        # Anybody may call a folder 'Samples', so that alone does not show that gut_L1 and gut_L2 are lanes.
        if not has_own_folder and (name["lane"] or "Samples" not in path.parts[-3:-1]):
            return None
    return _checked_groups(_by(lambda file: (file.name["sample"], file.path.parent), parsed), left_out)


def mgi(paths: list[Path], left_out: LeftOut) -> list[FileGroup] | None:
    """MGI's DNBSEQ: V300012345_L01_41_1.fq.gz, with the flow cell, the lane, the barcode or sample, and the mate."""
    parsed = _parse_all(MGI, paths)
    if parsed is None:
        return None

    def library(file: ParsedFile) -> tuple[str, str]:
        # Each lane is loaded by itself, so one barcode may be another sample in each.
        sample = file.name["sample"]
        return sample, file.name["lane"] if MGI_BARCODE.fullmatch(sample) else ""

    return _checked_groups(_by(library, parsed), left_out)


def novogene(paths: list[Path], left_out: LeftOut) -> list[FileGroup] | None:
    """Novogene: gut/gut_1.fastq.gz and gut_2, or a pair for each lane, beside the same reads untrimmed and merged."""
    samples = {}
    for folder, own_paths in _by_folder(paths).items():
        copies = [path for path in own_paths if stem_of(path).removeprefix(folder.name) in NOVOGENE_COPIES]
        parsed = _parse_all(NOVOGENE, [path for path in own_paths if path not in copies])
        if not parsed or any(name["sample"] != folder.name for _, name in parsed):
            return None
        samples[folder.name, folder] = parsed
        if copies:
            left_out["untrimmed or merged copies"].extend(copies)
    groups = _checked_groups(samples, left_out)
    if groups and all(isinstance(source, Mates) for group in groups for source in group.sources):
        return groups
    return None


def sra(paths: list[Path], left_out: LeftOut) -> list[FileGroup] | None:
    """The SRA and the ENA: SRR123_1.fastq.gz and SRR123_2, and SRR123 for the reads without a mate."""
    parsed = _parse_all(SRA, paths)
    if parsed is None:
        return None
    groups = []
    for (accession, _), files in _by(lambda file: (file.name["sample"], file.path.parent), parsed).items():
        sources = _sources_by_read(files, left_out)
        if sources is None:
            return None
        groups.append(FileGroup(accession, sources))
    return groups


def folder_for_each_sample(paths: list[Path], _: LeftOut) -> list[FileGroup] | None:
    """Folders side by side, each with one file or one pair somewhere in it. The folders name the samples."""
    folders = {path.parent for path in paths}
    top = Path(os.path.commonpath(folders))
    if len(folders) > 1 and top in folders:
        return None

    def sample_folder(path: Path) -> Path:
        return top if len(folders) == 1 else top / path.relative_to(top).parts[0]

    groups = []
    for folder, own_paths in _by(sample_folder, paths).items():
        (name, source), *others = pair_up(own_paths)
        if others:
            return None
        groups.append(FileGroup(_folder_name(top) if folder == top else folder.name, [source], label=name))
    if len(groups) > 1 and all(PART_FOLDER.fullmatch(group.name) for group in groups):
        return None
    return None if share_reads(groups) else groups


def pair_for_each_sample(paths: list[Path], _: LeftOut) -> list[FileGroup] | None:
    """Nothing but pairs, such as gut_R1.fq and gut_R2.fq, in one folder. The files name the samples."""
    if len(_by_folder(paths)) > 1:
        return None
    groups = each_file_or_pair(paths)
    if not all(isinstance(group.sources[0], Mates) for group in groups):
        return None
    # gut_L1 and gut_L2 may be two lanes or two lakes, and gut.raw beside gut may be a copy or another sample.
    names = {group.name for group in groups}
    if repeated_name(group._replace(name=LANE_OR_PART.sub("", group.name)) for group in groups):
        return None
    if any(name[: found.start()] in names for name in names for found in re.finditer(r"[._-][A-Za-z]{3}", name)):
        return None
    return None if share_reads(groups) else groups


LAYOUTS: list[Recogniser] = [
    minknow,
    illumina,
    sra,
    mgi,
    lima,
    dorado,
    novogene,
    aviti,
    folder_for_each_sample,
    pair_for_each_sample,
]


def each_file_or_pair(paths: list[Path]) -> list[FileGroup]:
    """Make a group of each file, or of each pair whose names and reads show it to be one."""
    return [FileGroup(name, [source]) for name, source in pair_up(paths)]


def guess_groups(paths: list[Path]) -> list[FileGroup]:
    """Return the likeliest groups for files that no layout explains. Only a user or a sheet can confirm them."""
    groups = []
    for own_paths in _by_folder(paths).values():
        groups += recognise(own_paths, LeftOut()) or each_file_or_pair(own_paths)
    return groups


def each_folder(paths: list[Path]) -> list[FileGroup]:
    """Make a group of all the files in each folder."""
    by_folder = _by_folder(paths).items()
    return [FileGroup(folder.name, [one.source for one in pair_up(own_paths)]) for folder, own_paths in by_folder]


def _parse_all(pattern: re.Pattern[str], paths: list[Path]) -> list[ParsedFile] | None:
    parsed = []
    for path in paths:
        name = pattern.fullmatch(stem_of(path))
        if name is None:
            return None
        parsed.append(ParsedFile(path, name))
    return parsed


def _sources_by_read(files: list[ParsedFile], left_out: LeftOut) -> list[Source] | None:
    """Pair one sample's files whose names differ only in their part 'read'. Return None if two have one name."""

    def name_without_read(file: ParsedFile) -> str:
        name = file.name
        if not name["read"]:
            return name.string
        return name.string[: name.start("read")] + TRIM_GALORE_MATE.sub("", name.string[name.end("read") :])

    sources: list[Source] = []
    for lane in _by(name_without_read, files).values():
        by_read = {file.name["read"]: file.path for file in lane}
        if len(by_read) < len(lane):
            return None
        # Where there is a third read, the second is the index.
        indices = ("I1", "I2", "U1", "U2", "R2") if "R3" in by_read else ("I1", "I2", "U1", "U2")
        reads = [SequenceFile(by_read[read]) for read in sorted(by_read) if read not in indices]
        if not reads:
            return None
        sources.append(Mates(*reads) if len(reads) == 2 else reads[0])
        for read in by_read.keys() & indices:
            left_out[INDEX_READS].append(by_read[read])
    return sources


def _checked_groups(samples: Mapping[tuple[str, Any], list[ParsedFile]], left_out: LeftOut) -> list[FileGroup] | None:
    """Make the groups for a layout whose names a user could have chosen too, if the reads bear it out."""
    groups = []
    for (name, _), files in samples.items():
        sources = _sources_by_read(files, left_out)
        if sources is None or not all(may_be_mates(source) for source in sources if isinstance(source, Mates)):
            return None
        groups.append(FileGroup(name, sources))
    return None if share_reads(groups) else groups


def _folder_name(folder: Path) -> str:
    """Return the name that a person gave to a folder, passing over the levels that a sequencer adds below it."""
    if PASSED_FOLDER.fullmatch(folder.name):
        folder = folder.parent
    if MINKNOW_RUN_FOLDER.fullmatch(folder.name) and not folder.parent.name.startswith("no_sample"):
        folder = folder.parent
    return folder.name


def _by_folder(paths: list[Path]) -> dict[Path, list[Path]]:
    return _by(lambda path: path.parent, paths)


def _by(key: Callable[[Item], Key], items: Iterable[Item]) -> dict[Key, list[Item]]:
    grouped = defaultdict(list)
    for item in items:
        grouped[key(item)].append(item)
    return grouped
