"""An uncompressed zip of one header and one-dimensional arrays, which are read without being copied again."""

import io
import os
import struct
import zipfile
from typing import IO

import numpy as np
from zlib_ng.zlib_ng import crc32  # several times as quick as the standard library's

from q2_taxoclass.runtime.arrays import Arrays, require
from q2_taxoclass.runtime.threads import thread_map

HEADER = "header.json"
ALIGNMENT = 64  # bytes. NumPy pads an array's own header to the same.
LOCAL_HEADER = struct.Struct("<26xHH")  # of a zip member, ending in the sizes of its name and its extra fields
ZIP64_FIELD_SIZE = 20
PADDING_FIELD = struct.Struct("<HH")  # its tag and the number of bytes that follow
PADDING_TAG = 0xD935  # the extra field that the zip specification lists for alignment
MAX_DESCRIPTOR = 24  # bytes that follow each member of a zip that was written to a pipe
MAX_ARRAY_HEADER = 4096  # bytes. That of a record names its fields.
LARGE = 1 << 26  # bytes, from which a second thread helps with the checksums


def write_archive(file: IO[bytes], header: str, arrays: Arrays) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), header)
        for name, array in arrays.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            assert archive.fp
            member.extra = _padding(archive.fp.tell() + LOCAL_HEADER.size + len(member.filename) + ZIP64_FIELD_SIZE)
            with archive.open(member, "w", force_zip64=True) as content:
                np.lib.format.write_array(content, array, version=(1, 0), allow_pickle=False)


def _padding(position: int) -> bytes:
    """Return an extra field that starts at this position of the file, and ends where an array may start."""
    n_bytes = -(position + PADDING_FIELD.size) % ALIGNMENT
    return PADDING_FIELD.pack(PADDING_TAG, n_bytes) + bytes(n_bytes)


def read_archive(file: IO[bytes]) -> tuple[bytes, Arrays]:
    """Return the header and the arrays, having checked every member's name and checksum, and that none is missing."""
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        directory_start = archive.start_dir
    content = _content(file)
    parts = _parts(content, members, directory_start)
    n_jobs = 2 if len(content) >= LARGE else 1
    checksums = thread_map(crc32, [parts[member.filename] for member in members], n_jobs)
    for member, checksum in zip(members, checksums, strict=True):
        require(checksum == member.CRC, member.filename)
    header = bytes(parts.pop(HEADER))
    return header, {name.removesuffix(".npy"): _array(part, name) for name, part in parts.items()}


def _parts(content: memoryview, members: list[zipfile.ZipInfo], directory_start: int) -> dict[str, memoryview]:
    """Return each member's bytes.

    A zip's directory has no checksum, so it is trusted only if its members fill the file from end to end, each under
    the name that stands before its bytes.
    """
    parts = {}
    end = 0
    for member in members:
        name = member.filename
        require(member.compress_type == zipfile.ZIP_STORED, "the size of its contents")
        require(end <= member.header_offset <= min(end + MAX_DESCRIPTOR, directory_start - LOCAL_HEADER.size), name)
        name_size, extra_size = LOCAL_HEADER.unpack_from(content, member.header_offset)
        name_start = member.header_offset + LOCAL_HEADER.size
        require(content[name_start : name_start + name_size] == name.encode(), name)
        start = name_start + name_size + extra_size
        end = start + member.file_size
        parts[name] = content[start:end]
    require(end <= directory_start <= end + MAX_DESCRIPTOR, "its list of contents")
    return parts


def _content(file: IO[bytes]) -> memoryview:
    """Return a file's bytes. They are not mapped, because overwriting the file would then change or end a run.

    They are writable, because numba would compile every kernel again for read-only arrays.
    """
    if isinstance(file, io.BytesIO):
        return file.getbuffer()
    content = np.empty(file.seek(0, os.SEEK_END) + ALIGNMENT, np.uint8)
    aligned = content[-content.ctypes.data % ALIGNMENT :].data
    file.seek(0)
    return aligned[: file.readinto(aligned)]  # type: ignore[attr-defined]


def _array(part: memoryview, name: str) -> np.ndarray:
    head = io.BytesIO(part[:MAX_ARRAY_HEADER])
    np.lib.format.read_magic(head)
    shape, _, dtype = np.lib.format.read_array_header_1_0(head)
    require(len(shape) == 1 and shape[0] * dtype.itemsize == len(part) - head.tell(), name)
    return np.require(np.frombuffer(part[head.tell() :], dtype), requirements="A")
