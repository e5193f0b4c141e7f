"""Opening inputs, whether plain, compressed or inside a .qza, and writing outputs all at once or not at all."""

import contextlib
import io
import os
import re
import secrets
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from xopen import xopen

FilePath = str | os.PathLike[str]

ZIP_MAGIC = b"PK\x03\x04"
COMPRESSED = (".gz", ".bz2", ".xz")
# The file that holds an artifact's data, by how its semantic type starts. Each kind of sequence has its own name.
DATA_FILES = {
    "FeatureData[Taxonomy]": r"taxonomy\.tsv",
    "FeatureData[": r"[^/]+\.fasta",
    "FeatureTable[": r"feature-table\.biom",
    "ImmutableMetadata": r"metadata\.tsv",
    "TaxonomicClassifier": r"sklearn_pipeline\.tar",
}
DAMAGED = "{} is truncated or damaged ({}). Copy or download it again."
BUFFER_BYTES = 1 << 17  # so that a decompressor is called seldom

partial_outputs: set[Path] = set()  # A process that ends without unwinding must remove these first.


@contextlib.contextmanager
def open_input(path: FilePath, *semantic_types: str, member: str = "") -> Iterator[io.BufferedReader]:
    """Open a file, or the data of a QIIME 2 artifact of one of these types, as decompressed bytes.

    `member` names one file of an artifact that has several.
    """
    try:
        with contextlib.ExitStack() as stack:
            if member:
                source = stack.enter_context(stack.enter_context(zipfile.ZipFile(path)).open(member))
                file: Any = stack.enter_context(xopen(source, "rb", threads=0))
            else:
                file = _artifact_data(path, semantic_types, stack) or stack.enter_context(xopen(path, "rb", threads=0))
            yield file if isinstance(file, io.BufferedReader) else io.BufferedReader(_Decompressed(file), BUFFER_BYTES)
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} is not UTF-8 text (it has the byte {error.object[error.start]:#x}). Check that it is the right "
            "file; from a spreadsheet or an editor, save it as UTF-8."
        ) from None
    except (EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(DAMAGED.format(path, error)) from None


class _Decompressed(io.RawIOBase):
    """A decompressor's output. Each library has its own errors for damage, and here they all become EOFError."""

    def __init__(self, file: Any) -> None:
        self.file = file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self.file.seekable()

    def tell(self) -> int:
        return self.file.tell()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._checked(self.file.seek, offset, whence)

    def readinto(self, buffer: Any) -> int:
        return self._checked(self.file.readinto, buffer)

    @staticmethod
    def _checked(operation: Callable[..., int], *arguments: Any) -> int:
        try:
            return operation(*arguments)
        except Exception as error:
            if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno):
                raise  # The machine is at fault, and the file may be whole.
            raise EOFError(error) from None


def artifact_type(path: FilePath) -> str | None:
    """Return the semantic type of a QIIME 2 artifact, or None if the path is not one."""
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as start:  # is_zipfile() looks for four bytes near the end, which compressed data may have.
        if start.read(len(ZIP_MAGIC)) != ZIP_MAGIC and not str(path).endswith(".qza"):
            return None
    try:
        with zipfile.ZipFile(path) as archive:
            metadata = [name for name in archive.namelist() if re.fullmatch(r"[^/]+/metadata\.yaml", name)]
            if not metadata:
                return None
            with archive.open(metadata[0]) as file:
                text = file.read(4096).decode()
    except zipfile.BadZipFile as error:
        raise ValueError(DAMAGED.format(path, error)) from None
    # Properties, as in FeatureData[Sequence % Properties('dna')], say nothing about the format.
    found = re.search(r"^type: ['\"]?(\w+)(\[\w+)?", text, re.MULTILINE)
    return found[1] + (f"{found[2]}]" if found[2] else "") if found else "file of no type"


def _artifact_data(path: FilePath, semantic_types: tuple[str, ...], stack: contextlib.ExitStack) -> IO[bytes] | None:
    """Open the data file of an artifact, or return None if the path is not one."""
    if (kind := artifact_type(path)) is None:
        return None
    archive = stack.enter_context(zipfile.ZipFile(path))
    if kind not in semantic_types:
        raise ValueError(
            f"{path} is a {kind}, where a {(*semantic_types, 'plain file')[0]} is needed. Check the order of the files."
        )
    pattern = next(pattern for start, pattern in DATA_FILES.items() if kind.startswith(start))
    members = [name for name in archive.namelist() if re.fullmatch(f"[^/]+/data/{pattern}", name)]
    if len(members) != 1:
        raise zipfile.BadZipFile(f"it holds {'several data files' if members else 'no data'}")
    return stack.enter_context(archive.open(members[0]))


@contextlib.contextmanager
def atomic_output(path: FilePath) -> Iterator[IO[bytes]]:
    """Give a file that takes the place of `path` only once it is complete, and is compressed if its name says so."""
    with atomic_outputs() as open_output:
        yield open_output(path)


@contextlib.contextmanager
def atomic_outputs() -> Iterator[Callable[[FilePath], IO[bytes]]]:
    """Give a function that opens such files. None takes its place until all are complete."""
    targets: dict[Path, Path] = {}
    try:
        with contextlib.ExitStack() as files:
            yield lambda path: files.enter_context(_compressing(path, targets))
        for partial, target in targets.items():
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
    finally:
        for partial in targets:
            partial.unlink(missing_ok=True)
            partial_outputs.discard(partial)


@contextlib.contextmanager
def _compressing(path: FilePath, targets: dict[Path, Path]) -> Iterator[IO[bytes]]:
    with _partial(path, targets) as file:
        if (suffix := Path(path).suffix) not in COMPRESSED:
            yield file
            return
        with tempfile.TemporaryFile() as plain:  # Some writers seek, which a compressor does not allow.
            yield plain
            plain.seek(0)
            with xopen(file, "wb", format=suffix[1:], threads=0) as compressed:
                shutil.copyfileobj(plain, compressed)


@contextlib.contextmanager
def _partial(path: FilePath, targets: dict[Path, Path]) -> Iterator[IO[bytes]]:
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device cannot be replaced.
        with open(path, "wb") as file:
            yield file
        return
    target = Path(path).resolve()
    partial = target.with_name(f".{secrets.token_hex(4)}.partial")
    partial_outputs.add(partial)
    targets[partial] = target
    try:
        with open(partial, "xb") as file:
            yield file
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
