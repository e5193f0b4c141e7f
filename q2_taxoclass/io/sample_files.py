"""Finding each sample's files of reads."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from q2_taxoclass.io.files import FilePath
from q2_taxoclass.io.sequences import SequenceFile

ENDING = re.compile(r"\.(fastq|fq|fasta|fas?|fna)(\.(gz|bz2|xz))?$", re.IGNORECASE)
OTHER_READS = (".bam", ".cram", ".sam", ".pod5", ".fast5", ".zip", ".tar", ".gz", ".qza")


def read_sample_files(paths: FilePath | Iterable[FilePath]) -> dict[str, list[SequenceFile]]:
    """Return the files of each sample, for `estimate_abundance`.

    A sample is a FASTQ or FASTA file, or a folder of them, and has its name. A folder of folders, such as Nanopore's
    fastq_pass, gives one sample for each.
    """
    samples: dict[str, list[SequenceFile]] = {}
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        for name, files in _samples_in(Path(os.path.abspath(path))):
            if name in samples:
                raise ValueError(
                    f"Two samples are called {name!r} (the second: {path}). Rename one, or put the files of one "
                    "sample in one folder."
                )
            samples[name] = list(map(SequenceFile, files))
    return samples


def _samples_in(path: Path) -> Iterator[tuple[str, list[Path]]]:
    if not path.is_dir():
        yield ENDING.sub("", path.name), [path]
        return
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    folders, files = [entry for entry in entries if entry.is_dir()], [one for one in entries if ENDING.search(one.name)]
    if files and folders:
        raise ValueError(
            f"{path} holds both reads ({files[0].name}) and folders ({folders[0].name}), so it is not clear what the "
            "samples are. Name each sample's file or folder."
        )
    others = [entry for entry in entries if entry.suffix.lower() in OTHER_READS]
    if others and not files and not folders:
        raise ValueError(
            f"{path} holds {others[0].name} and no FASTQ or FASTA file. Convert or unpack its reads first."
        )
    for folder in folders:
        yield from _samples_in(folder)
    if not folders:
        yield path.name, files
