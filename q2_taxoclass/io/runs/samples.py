"""Reading a run: each sample's sources, from paths of any kind."""

import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from q2_taxoclass.io.feature_tables import FEATURE_TABLES, mostly_sequences, read_samples
from q2_taxoclass.io.files import FilePath, artifact_type, open_input
from q2_taxoclass.io.runs import names
from q2_taxoclass.io.runs.folders import Finder, Sample, source_of
from q2_taxoclass.io.runs.sheets import Entry, is_sheet, read_entries
from q2_taxoclass.io.runs.sources import Counted, Mates, Run, SampleReads, Source
from q2_taxoclass.io.sequences import BAM_MAGIC, SequenceFile
from q2_taxoclass.io.tables import read_sheet

N_SHOWN = 3  # of the paths that were left out for one reason


def read_sample_files(paths: FilePath | Iterable[FilePath], sample_sheet: FilePath | None = None) -> Run:
    """Return the reads of each sample, for `estimate_abundance`.

    A path is a folder as a sequencer or a demultiplexer wrote it, a file of reads or one of a pair, a manifest, a
    feature table, a demultiplexed .qza, or '-'. A sample sheet names the barcodes, or lists each sample's files.
    """
    given = [
        Path(path if path == "-" else os.path.abspath(path))
        for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)
    ]
    finder, samples, files, entries = Finder(), list[Sample](), list[Path](), _entries(sample_sheet)
    if sample_sheet and any(entry.first for entry in entries):
        samples += _listed(entries, [Path(sample_sheet).parent, *given], finder)
        _note_unlisted(given, samples, finder)
        given, entries = [], []
    places: dict[Any, int] = {}  # of each file and each other sample's name among the given paths
    for place, path in enumerate(given):
        places[path] = place
        if path.is_dir():
            found = list(finder.in_folder(path, path.parent.name if path.name in names.PASSED else path.name))
            samples += found if found or finder.left_out else [Sample(path.name, [])]
        elif str(path) == "-":
            samples.append(Sample("stdin", [SequenceFile("-")]))
        elif (several := _samples_of_file(path, finder)) is None:
            files.append(path)
        else:
            samples += several
        places |= {one.name: place for one in samples if one.name not in places}
    for one in finder.in_files(files):
        places.setdefault(one.name, places[Path(_merged([one]).paths[0])])
        samples.append(one)
    run = _merged(sorted(samples, key=lambda one: places.get(one.name, 0)))
    for what, left in finder.left_out.items():
        if left:
            shown = ", ".join(os.path.join(path.parent.name, path.name) for path in sorted(left)[:N_SHOWN])
            more = f" and {len(left) - N_SHOWN:,} more" if len(left) > N_SHOWN else ""
            run.notes.append(f"Left out {what}: {shown}{more}.")
    if not run:
        raise ValueError(
            " ".join(["There are no samples.", *run.notes, "Give files or folders of FASTQ, FASTA or BAM."])
        )
    return _renamed(run, entries) if entries else run


def read_demultiplexed(folder: FilePath) -> Run:
    """Return the samples in the data folder of a QIIME 2 artifact, in the order of their names."""
    entries = sorted(_entries(Path(folder, "MANIFEST")))
    return _merged([_sample_of(entry, lambda name: SequenceFile(Path(folder, name))) for entry in entries])


def _entries(sheet: FilePath | None, member: str = "") -> list[Entry]:
    if sheet is None:
        return []
    with open_input(sheet, member=member) as file:
        return read_entries(file, sheet)


def _sample_of(entry: Entry, file_of: Callable[[str], SequenceFile]) -> Sample:
    return Sample(
        entry.name, [Mates(file_of(entry.first), file_of(entry.second)) if entry.second else file_of(entry.first)]
    )


def _samples_of_file(path: Path, finder: Finder) -> list[Sample] | None:
    """Return the samples of a file that holds or lists several, or None if it is one sample's reads."""
    kind = artifact_type(path) or ""
    if kind.startswith("SampleData["):
        with zipfile.ZipFile(path) as archive:
            manifest = next((name for name in archive.namelist() if re.fullmatch(r"[^/]+/data/MANIFEST", name)), None)
        if manifest is None:
            raise ValueError(f"{path} is a {kind}, where demultiplexed reads with qualities are needed.")
        folder = manifest.removesuffix("MANIFEST")
        return [_sample_of(entry, lambda name: SequenceFile(path, folder + name)) for entry in _entries(path, manifest)]
    if kind not in FEATURE_TABLES:
        if kind or not path.is_file() or names.READS.search(path.name):
            return None
        with open_input(path) as file:
            start = file.peek(200).lstrip(b"\xef\xbb\xbf \t\r\n")
            if not start or start.startswith((b">", b"@", BAM_MAGIC)):
                return None
            if not start.startswith((b"\x89HDF", b"{")) and read_sheet(file, path, is_sheet).header:
                return _listed(_entries(path), [path.parent], finder)
    return list(_columns(path))


def _columns(path: Path) -> Iterator[Sample]:
    table = read_samples(path)
    features, counts = table.ids("observation"), table.matrix_data.tocsc()
    if not mostly_sequences(features.tolist()) or (counts.data % 1).any():
        raise ValueError(
            f"{path} is a feature table, which must have sequences as its IDs and whole numbers of reads (its first ID "
            f"is {features[0]!r:.60}). Otherwise give the raw reads, or use classify on its representative sequences."
        )
    for sample, start, end in zip(table.ids(), counts.indptr, counts.indptr[1:], strict=False):
        yield Sample(
            str(sample),
            [Counted(features[counts.indices[start:end]].tolist(), counts.data[start:end].astype(np.int64))],
        )


def _listed(entries: list[Entry], folders: list[Path], finder: Finder) -> list[Sample]:
    """Return the samples of a manifest, whose relative paths start at one of these folders."""
    samples, seen = dict[str, list[Source]](), set[Path]()

    def file_of(text: str) -> SequenceFile:
        places = (folder / os.path.expanduser(os.path.expandvars(text)) for folder in (*folders, Path()))
        if (path := next((place.resolve() for place in places if place.exists()), None)) is None or path in seen:
            problem = "is listed twice" if path else "does not exist"
            raise ValueError(f"{text or 'A file'} of the manifest {problem}. Give each file once, by its whole path.")
        seen.add(path)
        return SequenceFile(path)

    for entry in entries:
        (source,) = sources = _sample_of(entry, file_of).sources
        if isinstance(source, SequenceFile):
            path = Path(source.path)
            sources = next(finder.in_folder(path, entry.name, True)).sources if path.is_dir() else [source_of(path)]
        samples.setdefault(entry.name, []).extend(sources)
    return [Sample(*item) for item in samples.items()]


def _note_unlisted(given: list[Path], samples: list[Sample], finder: Finder) -> None:
    listed = {Path(path).resolve() for path in _merged(samples).paths}
    for path in given:
        files = path.rglob("*") if path.is_dir() else [path]
        unlisted = [one for one in files if names.READS.search(one.name) and one.resolve() not in listed]
        finder.left_out["files that the manifest does not list"] += unlisted


def _merged(samples: list[Sample]) -> Run:
    """Join the lanes of one sample."""
    run, lanes = Run(), dict[str, frozenset[str]]()
    for name, sources, own in samples:
        if name in run and not (own and lanes[name] and "" not in own and own.isdisjoint(lanes[name])):
            raise ValueError(
                f"Two samples are called {name!r}. Rename one, or list the files of each in a sample sheet, where "
                "rows with the same name are one sample."
            )
        run.setdefault(name, SampleReads([])).sources.extend(sources)
        lanes[name] = lanes.get(name, own) | own
    return run


def _renamed(run: Run, entries: list[Entry]) -> Run:
    """Give each barcode its name. One that the sheet lacks keeps its own, and one without reads is empty."""

    def key(name: str) -> str:
        return re.sub(r"^(?:barcode|bc|nb)?0*(?=\d+$)", "", name.lower())

    renamed, name_of = Run(), dict[str, str]()
    for entry in entries:
        if name_of.setdefault(key(entry.key), entry.name) != entry.name:
            raise ValueError(
                f"The sample sheet gives {entry.key} to both {name_of[key(entry.key)]!r} and {entry.name!r}."
            )
        renamed[entry.name] = SampleReads([])
    if not any(key(name) in name_of or name in renamed for name in run):
        raise ValueError(
            f"The sample sheet has {entries[0].key!r}, and the files have {next(iter(run))!r}. "
            "Use the sheet of this run."
        )
    for name, sample in run.items():
        renamed.setdefault(name_of.get(key(name), name), SampleReads([])).sources.extend(sample.sources)
    renamed.notes = run.notes
    return renamed
