"""Finding the samples among files and folders."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from q2_taxoclass.io.files import open_input
from q2_taxoclass.io.runs import names
from q2_taxoclass.io.runs.names import Name
from q2_taxoclass.io.runs.sources import Mates, Source, first_ids
from q2_taxoclass.io.sequences import BAM_MAGIC, SequenceFile
from q2_taxoclass.runtime.wording import counted

MAX_DEPTH = 12  # folders. MinKNOW's barcodes lie five below an experiment.
N_COMPARED = 3  # IDs by which mates are told
HEAD_BYTES = 1 << 20
BARCODE_TAG = re.compile(rb"(?:BCZ|BC:Z:|barcode=)[\w-]*?(barcode\d+)")
FIRST_RECORD = re.compile(rb"[>@][^\r\n]+[\r\n]+[ACGTUNacgtun]{20}")
SETTLE = "Name the files one by one if each is a sample, or say which belong together in a sample sheet."


class Sample(NamedTuple):
    name: str
    sources: list[Source]
    lanes: frozenset[str] = frozenset()  # Only Illumina's lanes may lie in different folders.


class Finder:
    """Notes in `left_out` the paths that it leaves out, by what they hold."""

    def __init__(self) -> None:
        self.left_out = defaultdict[str, list[Path]](list)

    def in_files(self, paths: list[Path]) -> list[Sample]:
        """Each of these is a sample, unless its name shows that it belongs with another."""
        kept = [path for path in paths if not names.left_out_as(path.name)]
        for path in set(paths) - set(kept) if kept else ():
            self.left_out[names.left_out_as(path.name)].append(path)
        samples = []
        for folder in dict.fromkeys(path.parent for path in kept or paths):
            named, others = self._grouped([path for path in kept or paths if path.parent == folder], is_strict=False)
            for one in named:
                file, *others_of_it = one.sources
                stem = (
                    names.stem_of(Path(file.path).name) if isinstance(file, SequenceFile) and not others_of_it else ""
                )
                samples.append(one._replace(name=stem or one.name or folder.name))
            samples += [Sample(names.stem_of(path.name), [source_of(path)]) for path in others]
        return samples

    def in_folder(self, folder: Path, name: str, is_one_sample: bool = False, depth: int = 0) -> Iterator[Sample]:
        """Yield the samples in and below a folder. If it is one sample itself, that gets this name."""
        if depth > MAX_DEPTH:
            raise ValueError(
                f"{folder} lies more than {MAX_DEPTH} folders deep. Check for a link that leads in a circle."
            )
        files, folders = self._entries(folder)
        for passed in (folder / one for one in names.PASSED):
            if passed in folders and _holds_reads(passed):
                self.left_out[f"reads outside {passed.name}"] += files + [
                    one for one in folders if one != passed and _holds_reads(one)
                ]
                yield from self.in_folder(passed, name, is_one_sample, depth + 1)
                return
        is_one_sample |= bool(names.BARCODE.fullmatch(folder.name))
        named, others = self._grouped(files, is_strict=not is_one_sample)
        below = [
            one for one in folders if _holds_reads(one) or names.BARCODE.fullmatch(one.name) or not any(one.iterdir())
        ]
        if others and any(map(_holds_reads, below)) and not is_one_sample:
            raise ValueError(
                f"{folder} holds both reads ({others[0].name}) and folders ({below[0].name}), so it is not clear what "
                "the samples are. Name each sample's file or folder."
            )
        stems = [names.stem_of(path.name) for path in others]
        if is_one_sample or (others and not named and (len(others) == 1 or names.are_chunks(stems))):
            sources = [source for one in named for source in one.sources] + list(map(source_of, others))
            inner = (self.in_folder(one, name, True, depth + 1) for one in below)
            yield Sample(name, sources + [source for some in inner for one in some for source in one.sources])
            return
        if others:
            every = [*(one.name for one in named), *stems]
            raise ValueError(
                f"It is not clear whether {folder} is one sample, {name!r}, in {counted(len(files), 'file')}, or "
                f"{len(every):,} samples: {', '.join(map(repr, every[:4]))}{', …' * (len(every) > 4)}. {SETTLE}"
            )
        keeps_name = len(named) == 1 and not named[0].lanes and not below and folder.name not in names.PASSED
        yield from (one._replace(name=name if keeps_name else one.name or name) for one in named)
        if not named and not below and depth:
            yield Sample(name, [])
        for one in below if not named else filter(_holds_reads, below):
            yield from self.in_folder(one, one.name, False, depth + 1)

    def _entries(self, folder: Path) -> tuple[list[Path], list[Path]]:
        """Return the files of reads and the folders that are not left out. What the user asked for by name stays."""
        files, folders, asked = (
            list[Path](),
            list[Path](),
            {names.left_out_as(one.name) for one in (folder, folder.parent)},
        )
        for entry in sorted(folder.iterdir()):
            what = names.left_out_as(entry.name)
            if not entry.exists() and not names.BESIDE_READS.search(entry.name):
                raise ValueError(
                    f"{entry} is a link to {os.readlink(entry)}, which is missing. Mend or remove the link."
                )
            if entry.name.startswith(("._", "__MACOSX")) or (
                entry.is_file() and what != "raw signal" and not _is_reads(entry)
            ):
                continue
            if entry.name.startswith(".") or (what and what not in asked) or what == "raw signal":
                if what == "raw signal" or entry.is_file() or _holds_reads(entry):
                    self.left_out[what or "hidden files"].append(entry)
            elif names.UNREADABLE.search(entry.name) and entry.is_file():
                if not any(entry.with_name(one).is_dir() for one in names.PASSED):
                    raise ValueError(
                        f"{entry} may hold reads, in a form that we cannot read. Unpack, convert or move it."
                    )
                self.left_out["archives"].append(entry)
            elif entry.exists():
                (folders if entry.is_dir() else files).append(entry)
        return files, folders

    def _grouped(self, paths: list[Path], is_strict: bool) -> tuple[list[Sample], list[Path]]:
        """Return the samples that the files' names show, and the files whose names show none."""
        paths = self._without_copies(paths)
        parsed = {path: names.parse(names.stem_of(path.name)) for path in paths}
        pairs, groups, others = (
            defaultdict[str, dict[int, Path]](dict),
            defaultdict[tuple[str, str], list[tuple[Name, Source]]](list),
            [],
        )
        for path, name in parsed.items():
            if name and name.mate and pairs[name.pair].setdefault(name.mate, path) != path:
                parsed[path] = None
        for path, name in parsed.items():
            mates = pairs[name.pair] if name and name.mate else {}
            first, last = (mates[min(mates)], mates[max(mates)]) if mates else (path, path)
            is_pair = first != last and name is not None and (name.is_sure or _are_mates(first, last))
            if name is None or not (name.is_sure or is_pair):
                others.append(path)
            elif path == first:
                source = Mates(SequenceFile(first), SequenceFile(last)) if is_pair else source_of(path)
                groups[name.sample, name.run].append((name, source))
            elif path != last:  # With R3, R2 is the index.
                self.left_out["index reads"].append(path)
        runs, samples = defaultdict[str, list[str]](list), []
        for sample, run in groups:
            runs[sample].append(run)
        for (sample, run), members in groups.items():
            is_repeated = len(runs[sample]) > 1
            if is_repeated and is_strict and not re.fullmatch(r"S\d+", run):
                raise ValueError(
                    f"It is not clear whether {sample or 'the files'} in {paths[0].parent} is one sample, or one for "
                    f"each of {' and '.join(map(repr, runs[sample][:3]))}. {SETTLE}"
                )
            title = f"{sample}_{run}".strip("._-") if is_repeated else sample
            lanes = frozenset(name.lane for name, _ in members if name.mate and name.is_sure)
            samples.append(Sample(title, [source for _, source in members], lanes))
        return samples, others

    def _without_copies(self, paths: list[Path]) -> list[Path]:
        kept, by_stem, by_target = list[Path](), defaultdict[str, list[Path]](list), dict[Path, Path]()
        for path in paths:
            alike = by_stem[names.stem_of(path.name)]
            if by_target.setdefault(path.resolve(), path) is not path or any(_is_copy(path, one) for one in alike):
                self.left_out["copies of other files"].append(path)
            else:
                kept.append(path)
                alike.append(path)
        return kept


def source_of(path: Path) -> Source:
    """Return a file's reads, or its pairs if mates alternate in it. Refuse one that holds several barcodes."""
    file = SequenceFile(path)
    if not path.is_file():
        return file
    with file.open() as opened:
        head = opened.read(HEAD_BYTES)
    if len(barcodes := sorted(set(BARCODE_TAG.findall(head)))) > 1:
        raise ValueError(
            f"{path} holds the reads of several samples, such as {barcodes[0].decode()} and {barcodes[1].decode()}. "
            "Split it first: dorado demux --no-classify."
        )
    ids = first_ids(file, 4) if head.startswith((b"@", b">")) else []
    is_interleaved = len(ids) > 1 and ids[::2] == ids[1::2] and len(set(ids)) == len(ids) // 2
    return Mates(file, None) if is_interleaved and re.match(rb"\S+(/1\b|\.1\s| 1:)", head) else file


def _are_mates(first: Path, second: Path) -> bool:
    return first_ids(SequenceFile(first), N_COMPARED) == first_ids(SequenceFile(second), N_COMPARED)


def _is_copy(path: Path, other: Path) -> bool:
    for number, (one, its) in enumerate(zip_longest(SequenceFile(path).items(), SequenceFile(other).items())):
        if one != its and number:
            raise ValueError(
                f"{path} and {other.name} begin with the same {counted(number, 'read')}, and then differ. "
                "Keep the whole one."
            )
        if one != its:
            return False
    return True


def _is_reads(path: Path) -> bool:
    if names.BESIDE_READS.search(path.name):
        return False
    if names.READS.search(path.name) or names.UNREADABLE.search(path.name):
        return True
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
