"""Finding the one reference in a tar or zip archive, as UNITE, mothur and Emu publish theirs."""

import contextlib
import logging
import os
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from q2_taxoclass.io.files import DAMAGED, ZIP_MAGIC, FilePath, artifact_type

logger = logging.getLogger(__name__)

COMPRESSION = r"(?:\.(?:gz|bz2|xz))?$"
SEQUENCES = re.compile(rf"\.(?:fasta|fa|fna|fas|align){COMPRESSION}", re.IGNORECASE)
TAXONOMY = re.compile(rf"(?:tax.*\.(?:tsv|txt|csv)|\.tax|\.taxon|\.taxonomy){COMPRESSION}", re.IGNORECASE)
HIDDEN = re.compile(r"(?:^|/)(?:\.[^./]|__MACOSX/)")  # macOS adds such a file beside each real one.
MAX_BYTES = 25_000_000_000  # of one unpacked file, which is above what the largest reference that can be fitted has
MAX_LISTED = 6


class Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], Any]


class ReferenceFiles(NamedTuple):
    sequences: FilePath
    taxonomy: FilePath | None = None  # None if the lineages are in the headers


def is_archive(path: FilePath) -> bool:
    """Tell whether this is a tar or zip file. A QIIME 2 artifact, though it is a zip, is opened as a plain file is."""
    if not os.path.isfile(path):
        return False
    if _is_zip(path):
        return artifact_type(path) is None
    try:
        return tarfile.is_tarfile(path)
    except (EOFError, zlib.error):
        return False  # The reader of plain files will say that it is damaged.


def _is_zip(path: FilePath) -> bool:
    with open(path, "rb") as file:
        return file.read(len(ZIP_MAGIC)) == ZIP_MAGIC


@contextlib.contextmanager
def unpacked_reference(path: FilePath) -> Iterator[ReferenceFiles]:
    """Give temporary copies of an archive's FASTA file, and of its taxonomy table if it has one.

    A message that is raised meanwhile names the archive, and not the temporary folder.
    """
    with tempfile.TemporaryDirectory() as folder:
        try:
            with _members_of(path) as members:
                chosen = _reference_among(members, path)
                copies = [_unpack(member, Path(folder), path) for member in chosen]
        except (EOFError, RuntimeError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(DAMAGED.format(path, error)) from None
        logger.info("Reading %s from %s.", " and ".join(member.name for member in chosen), os.path.basename(path))
        try:
            yield ReferenceFiles(*copies)
        except ValueError as error:
            raise ValueError(str(error).replace(folder, str(path))) from None


@contextlib.contextmanager
def _members_of(path: FilePath) -> Iterator[list[Member]]:
    """Give the plain files of an archive, and none of its folders or links."""
    if _is_zip(path):
        with zipfile.ZipFile(path) as zipped:
            files = [one for one in zipped.infolist() if not one.is_dir()]
            yield [Member(one.filename, one.file_size, partial(zipped.open, one)) for one in files]
    else:
        with tarfile.open(path) as tar:
            yield [Member(one.name, one.size, partial(tar.extractfile, one)) for one in tar if one.isfile()]


def _reference_among(members: list[Member], path: FilePath) -> list[Member]:
    """Return the FASTA file, followed by the taxonomy table if there is one."""
    visible = [member for member in members if not HIDDEN.search(member.name)]
    sequences = [member for member in visible if SEQUENCES.search(member.name)]
    tables = [member for member in visible if TAXONOMY.search(PurePosixPath(member.name).name)]
    # Beside X.fasta, UNITE has X_dev.fasta for developers. It holds the same records, with the genes that flank ITS.
    for_developers = {member.name.removesuffix(".fasta") + "_dev.fasta" for member in sequences}
    sequences = [member for member in sequences if member.name not in for_developers]
    if len(sequences) == 1 and len(tables) <= 1:
        return sequences + tables

    names = [member.name for member in (sequences + tables if sequences else visible)]
    listed = ", ".join(names[:MAX_LISTED]) or "no files"
    if len(names) > MAX_LISTED:
        listed += f" and {len(names) - MAX_LISTED:,} more"
    problem = "more than one reference" if sequences else "no FASTA file"
    raise ValueError(f"{path} is an archive with {problem} in it ({listed}). Unpack it, and give the files you want.")


def _unpack(member: Member, folder: Path, archive: FilePath) -> Path:
    if member.size > MAX_BYTES:
        raise ValueError(
            f"{member.name} in the archive {archive} has {member.size:,} bytes, and the limit is {MAX_BYTES:,}. Check "
            "that it is a reference, and not a file of reads."
        )
    copy = folder / PurePosixPath(member.name).name
    with member.open() as source, open(copy, "wb") as target:
        shutil.copyfileobj(source, target)
    return copy
