"""Downloading a reference of the catalogue, and keeping it in the cache as a FASTA file and a table."""

import atexit
import contextlib
import gzip
import logging
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import cast

from xopen import xopen

from q2_taxoclass.core.taxonomy import Lineages, split_ranks
from q2_taxoclass.data.catalogue import SHIPPED_FOLDER, SHIPPED_NAME, Download, Entry
from q2_taxoclass.io.archives import ReferenceFiles
from q2_taxoclass.io.cache import UNWRITABLE, cache_folder, make_writable_folder, one_job_at_a_time
from q2_taxoclass.io.files import blocks_of
from q2_taxoclass.io.reference_files import read_reference_files, write_reference
from q2_taxoclass.runtime.progress import progress

logger = logging.getLogger(__name__)

SEQUENCES_FILE = "sequences.fasta.gz"
TAXONOMY_FILE = "taxonomy.tsv.gz"
GZIP_MAGIC = b"\x1f\x8b"
CHUNK_BYTES = 1_000_000  # so that progress is counted in megabytes
TIMEOUT = 60  # seconds of silence from a server
ABANDONED_AFTER = 24 * 3600  # seconds. An unfinished download of this age was left by a job that was killed.


def files_of(entry: Entry) -> ReferenceFiles:
    """Return the two files of a named reference, having downloaded it if this is its first use."""
    if not entry.sequences:
        return ReferenceFiles(SHIPPED_FOLDER / "sequences.fasta.xz", SHIPPED_FOLDER / "taxonomy.tsv.xz")
    folder = cache_folder() / "references" / entry.name
    if not _is_complete(folder):
        if not make_writable_folder(folder.parent):
            logger.warning(UNWRITABLE.format(folder=cache_folder(), what=entry.name))
            folder = Path(tempfile.mkdtemp()) / entry.name
            atexit.register(shutil.rmtree, folder.parent, ignore_errors=True)
        with one_job_at_a_time(folder.with_name(f"{entry.name}.lock"), f"downloading {entry.name}"):
            if not _is_complete(folder):
                _download_reference(entry, folder)
    return ReferenceFiles(folder / SEQUENCES_FILE, folder / TAXONOMY_FILE)


def _is_complete(folder: Path) -> bool:
    return all(os.path.isfile(folder / name) for name in (SEQUENCES_FILE, TAXONOMY_FILE))


def _download_reference(entry: Entry, folder: Path) -> None:
    """Download a reference and read all of it. Only then do its two files take their places in `folder`."""
    logger.info("Downloading %s, about %d MB. Its licence: %s.", entry.name, entry.megabytes, entry.licence)
    _remove_abandoned(folder.parent)
    with tempfile.TemporaryDirectory(suffix=".partial", dir=folder.parent) as temporary:
        work = Path(temporary)
        taxonomy = _download(entry.taxonomy, work, entry) if entry.taxonomy else None
        parts = [read_reference_files(_download(one, work, entry), taxonomy) for one in entry.sequences]
        lineages = Lineages()
        lineages.reference_name = entry.name
        for _, part in parts:
            prefixed = {label: _with_prefixes(label, entry) for label in set(part.values())}
            lineages.update((name, prefixed[label]) for name, label in part.items())

        records = chain.from_iterable(sequences.items() for sequences, _ in parts)
        with (
            xopen(work / SEQUENCES_FILE, "wb", threads=0) as fasta,
            xopen(work / TAXONOMY_FILE, "wb", threads=0) as table,
        ):
            write_reference(records, lineages, fasta, table)
        folder.mkdir(exist_ok=True)
        for name in SEQUENCES_FILE, TAXONOMY_FILE:
            (work / name).replace(folder / name)


def _remove_abandoned(folder: Path) -> None:
    for path in folder.glob("*.partial"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > ABANDONED_AFTER:
                shutil.rmtree(path)


def _with_prefixes(label: str, entry: Entry) -> str:
    names = split_ranks(label)
    if not entry.prefixes:
        return "; ".join(names)
    if len(names) > len(entry.prefixes):
        raise ValueError(
            f"The lineages of {entry.name} should have up to {len(entry.prefixes)} ranks, but {label!r:.200} has "
            f"{len(names)}. Download the database yourself, and give its files in place of its name."
        )
    return "; ".join(f"{prefix}__{name}" for prefix, name in zip(entry.prefixes, names, strict=False))


def _download(download: Download, folder: Path, entry: Entry) -> Path:
    """Fetch one file, and check that it is whole."""
    import pooch
    import requests

    path = folder / download.address.rpartition("/")[2]
    try:
        with progress(f"Downloading {path.name}", "MB") as advance:
            fetch = pooch.HTTPDownloader(progressbar=_Megabytes(advance), chunk_size=CHUNK_BYTES, timeout=TIMEOUT)
            fetch(download.address, path, pooch=None)
    except requests.HTTPError as error:
        response = cast(requests.Response, error.response)
        problem = f"the server answered '{response.status_code} {response.reason}'"
    except requests.exceptions.SSLError:
        problem = "no secure connection could be made. Check this computer's certificates"
    except (requests.ConnectionError, requests.Timeout):
        problem = (
            "the server could not be reached, or fell silent. Check the network. The nodes of a cluster often have "
            f"none, so run `taxoclass get-reference {entry.name}` on a login node first"
        )
    except requests.RequestException:
        problem = "the transfer was cut off"
    else:
        problem = _fault_of(path, download.checksum)
    if problem:
        raise ValueError(
            f"{entry.name} could not be downloaded from {download.address}: {problem}. Try again later, or fetch the "
            f"database yourself and give its files in place of its name. {SHIPPED_NAME} needs no download."
        )
    return path


def _fault_of(path: Path, checksum: str | None) -> str:
    """Return what is wrong with a file that a server sent without an error, if anything."""
    import pooch

    with open(path, "rb") as file:
        start = file.read(60)
    if not start.startswith(GZIP_MAGIC):
        return f"the server sent something else, such as an error page (it starts with {start.decode('latin-1')!r})"
    try:
        with gzip.open(path) as content:
            for _ in blocks_of(content):
                pass
    except (EOFError, gzip.BadGzipFile, zlib.error):
        return "the file that arrived is cut off or damaged"
    if checksum:
        algorithm, _, expected = checksum.partition(":")
        if pooch.file_hash(str(path), algorithm) != expected:
            return f"the file that arrived does not have the published checksum, {checksum}"
    return ""


class _Megabytes:
    """Our progress, in the shape of the bar that pooch wants. After `reset` it reports the whole size once more."""

    def __init__(self, advance: Callable[[int], object]) -> None:
        self.advance = advance
        self.is_finished = False

    def update(self, n_bytes: int) -> None:
        if not self.is_finished:
            self.advance(n_bytes // CHUNK_BYTES)

    def reset(self) -> None:
        self.is_finished = True

    def close(self) -> None:
        self.is_finished = True
