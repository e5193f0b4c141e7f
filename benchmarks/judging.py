"""Judging calls by their real names, at genus and at species."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import harness
import numpy as np
import pandas as pd
from references import Split

from q2_taxoclass import read_samples
from q2_taxoclass.core.names import Kind, Rank
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.evaluation.metrics import name_f_measure, name_outcomes

RANKS = {"genus": Rank.GENUS, "species": Rank.SPECIES}
GENUS, SPECIES = range(2)  # their columns below
RIGHT, WRONG, NAMEABLE = range(3)  # the columns of a table of outcomes


class BestNames(NamedTuple):
    """For each read, a tool's best genus and species (columns), as lineages, and its confidence in each."""

    labels: np.ndarray  # blank where the best lineage has no real name at that rank
    mass: np.ndarray

    @classmethod
    def of(cls, taxonomy: Taxonomy, nodes: np.ndarray, mass: np.ndarray) -> "BestNames":
        """Take the nodes of each read's best lineage, and their confidences."""
        named_ranks = np.append(np.where(taxonomy.kinds <= Kind.STRAIN, taxonomy.ranks, Rank.NONE), Rank.NONE)
        is_of_rank = np.stack([named_ranks[nodes] == rank for rank in RANKS.values()], axis=2)
        depths = is_of_rank.argmax(axis=1)
        has_rank = is_of_rank.any(axis=1)
        labels = taxonomy.labels[np.take_along_axis(nodes, depths, 1)]
        mass = np.take_along_axis(mass, depths, 1)
        return cls(np.where(has_rank, labels, "").astype(str), np.where(has_rank, mass, 0))

    def at(self, column: int, confidence: float) -> np.ndarray:
        return np.where(self.mass[:, column] >= confidence, self.labels[:, column], "")


class Truth(NamedTuple):
    """For each read, its genus and species (columns) if they are real names, and whether the reference has them."""

    labels: np.ndarray
    is_known: np.ndarray
    weights: np.ndarray  # with which each taxon counts once

    @classmethod
    def of(cls, split: Split) -> "Truth":
        taxonomy, taxa = Taxonomy.from_labels([split.labels[key] for key in [*split.reads, *split.sequences]])
        lineages = taxonomy.lineages[taxa]
        labels = BestNames.of(taxonomy, lineages, np.ones(lineages.shape)).labels
        of_reads, of_references = np.split(labels, [len(split.reads)])
        is_known = np.column_stack([np.isin(of_reads[:, i], of_references[:, i]) for i in (GENUS, SPECIES)])
        taxa_of_reads = taxa[: len(split.reads)]
        return cls(of_reads, is_known, 1 / np.bincount(taxa_of_reads)[taxa_of_reads])

    def outcomes(self, called: np.ndarray, column: int) -> np.ndarray:
        """Return a row for each read: whether its name is right, is wrong, and could have been right."""
        true = self.labels[:, column]
        outcomes = np.column_stack([called == true, (called != "") & (called != true), self.is_known[:, column]])
        return outcomes & (true != "")[:, None]


def f_measure(outcomes: np.ndarray, weights: Any = 1) -> float:
    return name_f_measure(*(outcomes.T * weights).sum(axis=1, keepdims=True)).item()


class MockCommunity(NamedTuple):
    """The distinct reads of a mock community that have exactly one expected label of Greengenes"""

    name: str
    reads: list[str]
    labels: np.ndarray
    counts: np.ndarray

    def f_measures(self, called: Any) -> list[float]:
        """Return the F-measure of these labels at genus and at species. Each read counts."""
        return [f_measure(name_outcomes(self.labels, self.labels, called, rank), self.counts) for rank in (6, 7)]


def mock_communities(data: Path) -> Iterator[MockCommunity]:
    for folder in sorted(data.glob("mocks/mock-*")):
        expected = pd.read_csv(folder / "expected.tsv", sep="\t").groupby("id")["taxonomy"]
        labels = expected.first()[(expected.nunique() == 1) & (expected.first() != "other")]
        table = read_samples(folder / "feature_table.qza")
        counts = pd.Series(table.sum("observation"), table.ids("observation"))[labels.index]
        reads = harness.load(folder / "rep_seqs.qza")
        yield MockCommunity(folder.name, [reads[key] for key in labels.index], labels.to_numpy(), counts.to_numpy())
