"""Reading a run: each sample's sources, from paths of any kind and an optional sample sheet."""

import os
from collections.abc import Iterable
from pathlib import Path

from q2_taxoclass.io.files import FilePath
from q2_taxoclass.io.runs import layouts
from q2_taxoclass.io.runs.drafts import unclear_samples
from q2_taxoclass.io.runs.groups import FileGroup, repeated_name, share_reads, with_numbers_where_needed
from q2_taxoclass.io.runs.listed import demultiplexed_groups, groups_in_file, listed_groups, read_sheet_file
from q2_taxoclass.io.runs.listing import BESIDE_READS, LeftOut, Listing, list_folder, why_no_sample, without_copies
from q2_taxoclass.io.runs.names import BARCODE, READS, stem_of
from q2_taxoclass.io.runs.naming import match_rows, named_by_sheet
from q2_taxoclass.io.runs.sheets import SampleSheet
from q2_taxoclass.io.runs.sources import Run, SampleReads, files_of
from q2_taxoclass.io.sequences import SequenceFile

STANDARD_INPUT = Path("-")


def read_sample_files(paths: FilePath | Iterable[FilePath], sample_sheet: FilePath | None = None) -> Run:
    """Return the reads of each sample, for `estimate_abundance`.

    A path is a folder as a sequencer or a demultiplexer wrote it, a file of reads or one of a pair, a manifest, a
    feature table, a demultiplexed .qza, or '-'. A sample sheet names the barcodes, or lists each sample's files.
    If the files do not show their samples, the ValueError holds a draft sheet.
    """
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    given = list(dict.fromkeys(STANDARD_INPUT if path == "-" else Path(os.path.abspath(path)) for path in paths))
    sheet = read_sheet_file(Path(sample_sheet)) if sample_sheet else None
    left_out = LeftOut()
    notes: list[str] = []

    if sheet and sheet.lists_files:
        groups = listed_groups(sheet, [path for path in given if path.is_dir()], left_out)
        _note_unlisted(given, groups, left_out)
    else:
        groups = _find_groups(given, sheet, left_out, notes)
        if sheet and groups:
            groups = named_by_sheet(groups, sheet, notes)

    notes += left_out.notes()
    if not groups:
        raise ValueError(" ".join(["There are no samples.", *notes, "Give files or folders of FASTQ, FASTA or BAM."]))
    return _run_of(groups, notes)


def read_demultiplexed(folder: FilePath) -> Run:
    """Return the samples in the data folder of a QIIME 2 artifact, in the order of their names."""
    sheet = read_sheet_file(Path(folder, "MANIFEST"))
    groups = demultiplexed_groups(sheet, lambda name: SequenceFile(Path(folder, name)))
    return _run_of(sorted(groups, key=lambda group: group.name), [])


def _find_groups(given: list[Path], sheet: SampleSheet | None, left_out: LeftOut, notes: list[str]) -> list[FileGroup]:
    """Return the groups of files in the order of the paths that they come from."""
    by_path: dict[Path, list[FileGroup]] = {}
    named_files = []
    unexplained = []
    for path in _without_wildcard_extras(given, left_out):
        if path == STANDARD_INPUT:
            by_path[path] = [FileGroup("stdin", [SequenceFile("-")])]
        elif path.is_dir():
            by_path[path], is_sure = _groups_in_folder(path, sheet, left_out)
            if not is_sure:
                unexplained.append(path)
        elif not path.is_file():  # A pipe cannot be looked into before it is read.
            by_path[path] = [FileGroup(stem_of(path), [SequenceFile(path)])]
        elif (several := groups_in_file(path, left_out)) is not None:
            by_path[path] = several
        else:
            named_files.append(path)
    for group in _one_group_each(named_files, left_out, notes):
        by_path[group.paths[0]] = [group]

    groups = _with_lanes_joined([group for path in given for group in by_path.get(path, [])])
    if unexplained:
        raise unclear_samples(f"The files in {unexplained[0]} do not show which samples they are of.", groups)
    return groups


def _without_wildcard_extras(given: list[Path], left_out: LeftOut) -> list[Path]:
    """A wildcard also names paths such as 'unclassified'. They are wanted only if nothing else is given."""
    reasons = {path: why_no_sample(stem_of(path)) for path in given}
    if all(reasons.values()):
        return given
    for path in filter(reasons.get, given):
        left_out[reasons[path]].append(path)
    return [path for path in given if not reasons[path]]


def _groups_in_folder(folder: Path, sheet: SampleSheet | None, left_out: LeftOut) -> tuple[list[FileGroup], bool]:
    """Return the groups in a folder, and whether they are sure. Otherwise they serve only for a draft sheet."""
    listing = list_folder(folder, left_out)
    if not listing.files and not listing.empty_folders:
        left_out["folders without the reads of any sample"].append(folder)
    groups = layouts.recognise(listing.files, left_out) if listing.files else []
    if groups is not None:
        return _with_empty_samples(groups, listing, folder), True
    if sheet:  # A sheet that has a row for every file, or else for every folder, explains them.
        for groups in layouts.each_file_or_pair(listing.files), layouts.each_folder(listing.files):
            if len(match_rows(groups, sheet)) == len(groups) and not share_reads(groups):
                return groups, True
    return layouts.guess_groups(listing.files), False


def _with_empty_samples(groups: list[FileGroup], listing: Listing, root: Path) -> list[FileGroup]:
    """An empty folder is a sample without reads if it is a barcode's, or lies beside those of other samples."""
    holders = {path.parent.parent for group in groups for path in group.paths[:1] if path.parent.name == group.name}
    empty = [
        FileGroup(folder.name, [])
        for folder in listing.empty_folders
        if BARCODE.fullmatch(folder.name) or folder.parent in holders or folder == root
    ]
    return sorted([*groups, *empty], key=lambda group: group.name) if empty else groups


def _one_group_each(paths: list[Path], left_out: LeftOut, notes: list[str]) -> list[FileGroup]:
    """Make a sample of each file or pair that the user named."""
    paths = without_copies(paths, left_out)
    its_left_out = LeftOut()
    of_illumina = layouts.illumina(paths, its_left_out)
    if of_illumina and all(len(group.sources) == 1 for group in of_illumina):
        left_out.add(its_left_out)
        return of_illumina
    if of_illumina or (len(paths) > 1 and all(layouts.library_of_chunk(path) for path in paths)):
        notes.append(
            "Each file or pair that you named is a sample of its own, though their names are those of lanes or chunks. "
            "To join those of one sample, give their folder instead."
        )
    return layouts.each_file_or_pair(paths)


def _with_lanes_joined(groups: list[FileGroup]) -> list[FileGroup]:
    """Join the lanes of an Illumina sample whose folders, as BaseSpace makes one for each, were given one by one."""
    joined = []
    by_number: dict[tuple[str, int], FileGroup] = {}
    for group in groups:
        earlier = group if group.number is None else by_number.setdefault((group.name, group.number), group)
        if earlier is not group and layouts.are_lanes([*earlier.paths, *group.paths]):
            earlier.sources.extend(group.sources)
        else:
            joined.append(group)
    return joined


def _note_unlisted(given: list[Path], groups: list[FileGroup], left_out: LeftOut) -> None:
    known = {path.resolve() for group in groups for path in group.paths}
    known.update(path.resolve() for paths in left_out.values() for path in paths)
    for path in given:
        files = [path]
        if path.is_dir():
            files = [file for file in path.rglob("*") if READS.search(file.name) and not BESIDE_READS.search(file.name)]
        for file in files:
            if file.resolve() not in known:
                left_out["files that the sample sheet does not list"].append(file)


def _run_of(groups: list[FileGroup], notes: list[str]) -> Run:
    groups = with_numbers_where_needed(groups)
    if (name := repeated_name(groups)) is not None:
        raise unclear_samples(f"Two samples are called {name!r}, and may be one sample or two.", groups)
    sample_of: dict[tuple[str, str], str] = {}
    for group in groups:
        for file in files_of(group.sources):
            identity = os.path.realpath(file.path), file.member
            if identity in sample_of:
                raise ValueError(
                    f"{file} is given twice, for the samples {sample_of[identity]!r} and {group.name!r}. Give each "
                    "file once, and remove any link to it."
                )
            sample_of[identity] = group.name

    run = Run()
    run.update((group.name, SampleReads(group.sources, group.is_negative_control)) for group in groups)
    run.notes = notes
    return run
