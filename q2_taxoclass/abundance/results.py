"""What is found in each sample, as plain data that a job can hand on. `table` joins it into a study's table."""

import json
from collections.abc import Sequence
from typing import IO, Any, NamedTuple

import pandas as pd


class TaxonRow(NamedTuple):
    """One row of one sample."""

    label: str
    n_reads: int
    names: list[str]  # at each rank, down to its last
    n_single_names: int  # how many of them stand for one clade. Any others stand for the members of a group.
    members: list[str]  # the short names of a group's members, with its leader first
    candidates: list[str]  # the short names of any other taxa that the reads may be
    reason: str
    # These are of the row's commonest sequence. The last two are given only if the consensus was asked for.
    identity: float
    nearest_reference: str | None = None
    sequence: str | None = None


class SampleResult(NamedTuple):
    name: str
    files: list[str]
    is_negative_control: bool
    n_reads: int
    n_junk: int
    n_chimeras: int
    n_duplex_parents: int
    error_rate: float
    rows: list[TaxonRow]  # without Unassigned
    assignments: pd.DataFrame | None

    @property
    def duplex_note(self) -> str:
        return f"Left out {self.n_duplex_parents:,} reads of {self.name} that are the parents of its duplex reads."


class Results(NamedTuple):
    samples: list[SampleResult]
    ranks: list[str]
    repairs: list[str]
    fit: dict[str, Any]  # the classifier, for the Methods paragraph
    settings: dict[str, Any]  # of the run

    @classmethod
    def join(cls, parts: Sequence["Results"]) -> "Results":
        return parts[0]._replace(samples=[sample for part in parts for sample in part.samples])

    def write(self, file: IO[str]) -> None:
        json.dump(self, file, default=lambda table: table.to_dict("list"))

    @classmethod
    def read(cls, file: IO[str]) -> "Results":
        results = cls(*json.load(file))
        samples = []
        for sample in map(SampleResult._make, results.samples):
            assignments = None if sample.assignments is None else pd.DataFrame(sample.assignments)
            samples.append(sample._replace(rows=list(map(TaxonRow._make, sample.rows)), assignments=assignments))
        return results._replace(samples=samples)
