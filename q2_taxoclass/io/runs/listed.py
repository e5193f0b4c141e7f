"""The samples of files that list or hold several: manifests, demultiplexed artifacts and feature tables."""

import codecs
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from q2_taxoclass.io.feature_tables import FEATURE_TABLES, mostly_sequences, read_samples
from q2_taxoclass.io.files import artifact_type, open_input
from q2_taxoclass.io.runs.groups import FileGroup
from q2_taxoclass.io.runs.listing import LeftOut, list_folder
from q2_taxoclass.io.runs.mates import Mates, pair_up
from q2_taxoclass.io.runs.names import READS
from q2_taxoclass.io.runs.sheets import SampleSheet, SheetRow, is_manifest, read_sample_sheet
from q2_taxoclass.io.runs.sources import Counted, Source
from q2_taxoclass.io.sequences import BAM_MAGIC, MARKERS, SequenceFile

BIOM_STARTS = (b"\x89HDF", b"{")


def read_sheet_file(path: Path, member: str = "") -> SampleSheet:
    with open_input(path, member=member) as file:
        return read_sample_sheet(file, path)


def groups_in_file(path: Path, left_out: LeftOut) -> list[FileGroup] | None:
    """Return the samples of a file that holds or lists several, or None if it is one sample's reads."""
    kind = artifact_type(path)
    if kind and kind.startswith("SampleData["):
        return _groups_in_artifact(path, kind)
    if kind in FEATURE_TABLES:
        return list(_table_columns(path))
    if kind or READS.search(path.name):
        return None
    with open_input(path) as file:
        start = file.peek(200).removeprefix(codecs.BOM_UTF8).lstrip()
        if not start or start.startswith((*MARKERS, BAM_MAGIC)):
            return None
        if not start.startswith(BIOM_STARTS) and is_manifest(file, path):
            return listed_groups(read_sheet_file(path), [], left_out)
    return list(_table_columns(path))


def listed_groups(sheet: SampleSheet, folders: list[Path], left_out: LeftOut) -> list[FileGroup]:
    """Return the samples of a manifest. A relative path starts at the sheet, or at one of these folders."""
    starts = [Path(sheet.path).absolute().parent, *folders]

    def sources_of(row: SheetRow) -> list[Source]:
        paths = [_find_file(text, starts, row, sheet) for text in (row.first, row.second) if text]
        if len(paths) == 2:
            return [Mates(*map(SequenceFile, paths))]
        if paths[0].is_dir():
            return [one.source for one in pair_up(list_folder(paths[0], left_out).files)]
        return [SequenceFile(paths[0])]

    return _groups_of_rows(sheet, sources_of)


def demultiplexed_groups(sheet: SampleSheet, file_of: Callable[[str], SequenceFile]) -> list[FileGroup]:
    """Return the samples in the MANIFEST of a QIIME 2 artifact. `file_of` finds a file of the artifact by its name."""

    def sources_of(row: SheetRow) -> list[Source]:
        return [Mates(file_of(row.first), file_of(row.second)) if row.second else file_of(row.first)]

    return _groups_of_rows(sheet, sources_of)


def _groups_of_rows(sheet: SampleSheet, sources_of: Callable[[SheetRow], list[Source]]) -> list[FileGroup]:
    """Rows with the same name are one sample."""
    groups: dict[str, FileGroup] = {}
    for row in sheet.rows:
        group = groups.setdefault(row.name, FileGroup(row.name, [], is_negative_control=row.is_negative_control))
        group.sources.extend(sources_of(row))
    return list(groups.values())


def _find_file(text: str, starts: list[Path], row: SheetRow, sheet: SampleSheet) -> Path:
    for spelling in text, os.path.expanduser(os.path.expandvars(text)):  # QIIME 2's manifests may have $PWD.
        for folders in starts, [Path.cwd()]:
            places = [folder / spelling for folder in folders]
            found = list({place.resolve(): place for place in places if place.exists()}.values())
            if len(found) > 1:
                raise ValueError(
                    f"Line {row.line:,} of {sheet.path} may mean {found[0]} or {found[1]}. Give the whole path."
                )
            if found:
                return found[0]
    raise ValueError(f"{text}, on line {row.line:,} of {sheet.path}, does not exist. Give each file's whole path.")


def _groups_in_artifact(path: Path, kind: str) -> list[FileGroup]:
    with zipfile.ZipFile(path) as archive:
        manifest = next((name for name in archive.namelist() if re.fullmatch(r"[^/]+/data/MANIFEST", name)), None)
    if manifest is None:
        raise ValueError(f"{path} is a {kind}, where demultiplexed reads with qualities are needed.")
    folder = manifest.removesuffix("MANIFEST")
    return demultiplexed_groups(read_sheet_file(path, manifest), lambda name: SequenceFile(path, folder + name))


def _table_columns(path: Path) -> Iterator[FileGroup]:
    table = read_samples(path)
    features = table.ids("observation")
    counts = table.matrix_data.tocsc()
    if not mostly_sequences(features.tolist()) or (counts.data % 1).any():
        raise ValueError(
            f"{path} is a feature table, which must have sequences as its IDs and whole numbers of reads (its first ID "
            f"is {features[0]!r:.60}). Otherwise give the raw reads, or use classify on its representative sequences."
        )
    for sample, start, end in zip(table.ids(), counts.indptr, counts.indptr[1:], strict=False):
        sequences = features[counts.indices[start:end]].tolist()
        yield FileGroup(str(sample), [Counted(str(path), sequences, counts.data[start:end].astype(np.int64))])
