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
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from xopen import xopen

FilePath = str | os.PathLike[str]

ZIP_MAGIC = b"PK\x03\x04"
TAR_MARKS = (b"ustar\x0000", b"ustar  \0")  # of POSIX and of GNU
TAR_MARK_PLACE = slice(257, 265)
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
# What zipfile raises for a damaged directory, where one bit may ask for a password or for an unknown compression
ZIP_DAMAGE = (zipfile.BadZipFile, RuntimeError, UnicodeDecodeError, EOFError, zlib.error)
BUFFER_BYTES = 1 << 17  # so that a decompressor is called seldom

partial_outputs: set[Path] = set()  # A process that ends without unwinding must remove these first.


@contextlib.contextmanager
def open_input(path: FilePath, *semantic_types: str, member: str = "") -> Iterator[io.BufferedReader]:
    """Open a file, or the data of a QIIME 2 artifact of one of these types, as decompressed bytes.

    `member` names one file of an archive that has several.
    """
    try:
        with contextlib.ExitStack() as stack:
            file = _open_bytes(path, semantic_types, member, stack)
            if not isinstance(file, io.BufferedReader):
                file = io.BufferedReader(_Decompressed(file), BUFFER_BYTES)
            if "TaxonomicClassifier" not in semantic_types:  # A model is a zip file, which QIIME 2 keeps in a tar file.
                _refuse_archive(file, path)
            yield file
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} is not UTF-8 text (it has the byte {error.object[error.start]:#x}). Check that it is the right "
            "file; from a spreadsheet or an editor, save it as UTF-8."
        ) from None
    except (EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(DAMAGED.format(path, error)) from None


def _refuse_archive(file: io.BufferedReader, path: FilePath) -> None:
    start = file.peek(TAR_MARK_PLACE.stop)
    if start.startswith(ZIP_MAGIC) or start[TAR_MARK_PLACE] in TAR_MARKS:
        raise ValueError(
            f"{path} is an archive or a spreadsheet's own file. Unpack it and give the file in it, or save the table "
            "as .tsv or .csv."
        )


def _open_bytes(path: FilePath, semantic_types: tuple[str, ...], member: str, stack: contextlib.ExitStack) -> Any:
    """Open what `open_input` is asked for, and leave it to `stack` to close."""
    if member:
        compressed = _open_member(path, lambda _: member, stack)
        return stack.enter_context(xopen(compressed, "rb", threads=0))
    kind = artifact_type(path)
    if kind is None:
        return stack.enter_context(xopen(path, "rb", threads=0))
    if kind not in semantic_types:
        needed = semantic_types[0] if semantic_types else "plain file"
        raise ValueError(f"{path} is a {kind}, where a {needed} is needed. Check the order of the files.")
    return _open_member(path, lambda archive: _data_member(archive, kind), stack)


def _open_member(path: FilePath, choose: Callable[[zipfile.ZipFile], str], stack: contextlib.ExitStack) -> IO[bytes]:
    try:
        archive = stack.enter_context(zipfile.ZipFile(path))
        return stack.enter_context(archive.open(choose(archive)))
    except ZIP_DAMAGE as error:
        raise ValueError(DAMAGED.format(path, error)) from None


def _data_member(archive: zipfile.ZipFile, kind: str) -> str:
    """Return the name of the data file in an artifact of this semantic type."""
    pattern = next(pattern for start, pattern in DATA_FILES.items() if kind.startswith(start))
    members = [name for name in archive.namelist() if re.fullmatch(f"[^/]+/data/{pattern}", name)]
    if len(members) != 1:
        raise zipfile.BadZipFile(f"it holds {'several data files' if members else 'no data'}")
    return members[0]


def blocks_of(file: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    """Yield what is left of a file, a block at a time."""
    while block := file.read(BUFFER_BYTES):
        yield block


def file_of_blocks(blocks: Iterable[bytes]) -> io.BufferedReader:
    """Return a file whose content is these blocks, which are taken only as it is read."""
    return io.BufferedReader(_Blocks(blocks), BUFFER_BYTES)


class _Blocks(io.RawIOBase):
    def __init__(self, blocks: Iterable[bytes]) -> None:
        self.blocks = filter(None, blocks)  # An empty block would be taken for the end.
        self.unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self.unread:
            self.unread = memoryview(next(self.blocks, b""))
        n_bytes = min(len(buffer), len(self.unread))
        buffer[:n_bytes] = self.unread[:n_bytes]
        self.unread = self.unread[n_bytes:]
        return n_bytes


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
    except ZIP_DAMAGE as error:
        raise ValueError(DAMAGED.format(path, error)) from None
    # Properties, as in FeatureData[Sequence % Properties('dna')], say nothing about the format.
    found = re.search(r"^type: ['\"]?(?P<outer>\w+)(?:\[(?P<inner>\w+))?", text, re.MULTILINE)
    if not found:
        return "file of no type"
    return f"{found['outer']}[{found['inner']}]" if found["inner"] else found["outer"]


@contextlib.contextmanager
def atomic_output(path: FilePath) -> Iterator[IO[bytes]]:
    """Give a file that takes the place of `path` only once it is complete, and is compressed if its name says so."""
    with atomic_outputs() as open_output:
        yield open_output(path)


@contextlib.contextmanager
def atomic_outputs() -> Iterator[Callable[[FilePath], IO[bytes]]]:
    """Give a function that opens such files. None takes its place until all are complete."""
    targets: dict[Path, Path] = {}  # of each partial file, the path whose place it will take
    try:
        with contextlib.ExitStack() as stack:

            def open_output(path: FilePath) -> IO[bytes]:
                file: IO[bytes] = stack.enter_context(_open_partial(path, targets))
                if Path(path).suffix in COMPRESSED:
                    file = stack.enter_context(_compressing(file, path))
                return file

            yield open_output
        for partial, target in targets.items():
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
    finally:
        for partial in targets:
            partial.unlink(missing_ok=True)
            partial_outputs.discard(partial)


def _open_partial(path: FilePath, targets: dict[Path, Path]) -> io.BufferedWriter:
    """Open a hidden file beside `path`, and note it in `targets`."""
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device cannot be replaced.
        return io.BufferedWriter(_Output(path, "w", shown_as=path))
    target = Path(path).resolve()
    partial = target.with_name(f".{secrets.token_hex(4)}.partial")
    partial_outputs.add(partial)
    targets[partial] = target
    return io.BufferedWriter(_Output(partial, "x", shown_as=path))


@contextlib.contextmanager
def _compressing(file: IO[bytes], path: FilePath) -> Iterator[IO[bytes]]:
    """Give a temporary file, and then compress it into `file`. Some writers seek, which a compressor does not allow."""
    shown_as = f"{path}, which is first written to {tempfile.gettempdir()}"
    with (
        tempfile.TemporaryFile() as temporary,
        io.BufferedRandom(_Output(os.dup(temporary.fileno()), "r+", shown_as)) as plain,
    ):
        yield plain
        plain.seek(0)
        with xopen(file, "wb", format=Path(path).suffix.removeprefix("."), threads=0) as compressed:
            shutil.copyfileobj(plain, compressed)


class _Output(io.FileIO):
    """A file whose errors name the output that the user asked for. The system's error for a full disk names none."""

    def __init__(self, file: FilePath | int, mode: str, shown_as: FilePath) -> None:
        self.shown_as = str(shown_as)
        with self._naming_errors():
            super().__init__(file, mode)

    def write(self, content: Any) -> int:
        with self._naming_errors():
            return super().write(content)

    def close(self) -> None:
        with self._naming_errors():
            super().close()

    @contextlib.contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(error.errno, error.strerror, self.shown_as) from None
