"""Telling a feature table from raw reads, for the action that takes either."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from q2_taxoclass.io.feature_tables import read_samples
from q2_taxoclass.io.files import FilePath, artifact_type, open_input
from q2_taxoclass.io.runs.samples import read_sample_files
from q2_taxoclass.io.sequences import BAM_MAGIC, MARKERS


def read_table_or_reads(paths: Sequence[FilePath]) -> Any:
    """Return the feature table in one file, or else the raw reads of the samples in these files and folders."""
    if len(paths) == 1 and not _holds_raw_reads(Path(paths[0])):
        return read_samples(paths[0])
    return read_sample_files(paths)


def _holds_raw_reads(path: Path) -> bool:
    if not path.is_file():
        return path.is_dir()  # A pipe cannot be looked into and then read, so it must hold a table.
    if kind := artifact_type(path):
        return kind.startswith("SampleData")
    with open_input(path) as file:
        return file.peek().lstrip().startswith((*MARKERS, BAM_MAGIC))
