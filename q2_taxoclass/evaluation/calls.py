"""A study's calls with their reads, read back from a table, and what can be said of them without knowing the truth."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from q2_taxoclass.abundance.samples import Samples
from q2_taxoclass.core.call_text import WrittenCall, read_call
from q2_taxoclass.core.calls import OUTGROUPS, Reason
from q2_taxoclass.core.names import Kind
from q2_taxoclass.core.taxonomy import UNASSIGNED, Taxonomy, split_ranks
from q2_taxoclass.evaluation.metrics import NO_CALL
from q2_taxoclass.evaluation.renaming import taxonomy_of

TEXT_COLUMNS = ["Taxon", "Reason", "Candidates"]
# The columns of numbers, with their limits. Another tool's confidence may be a percentage, and ours is -1 if disabled.
NUMBER_COLUMNS = {"Confidence": (-1, 100), "Identity": (0, 1)}


@dataclass(frozen=True)
class StudyCalls:
    """Feature i has the call distinct[codes[i]].

    Attributes
    ----------
    table : a row for each feature that has reads, with Reads, Taxon, Reason, Candidates and any of the NUMBER_COLUMNS
    without_reads : the same for the features that the samples lack
    samples : whose features are the rows of `table`. Without any, each feature counts as one read.
    known_settings : what is recorded of the run that made the calls, such as its confidence
    """

    table: pd.DataFrame
    without_reads: pd.DataFrame
    samples: Samples | None
    distinct: list[WrittenCall]
    codes: np.ndarray
    known_settings: dict[str, Any]

    @classmethod
    def of(cls, classification: Any, samples: Any = None) -> "StudyCalls":
        """Take a table of calls, or a mapping of features to labels."""
        everything = _tidy_table(classification)
        counted = None if samples is None else Samples.of(samples)
        if counted:
            table = _rows_of(counted, everything).assign(Reads=counted.counts.sum(axis=0))
        else:
            table = everything.assign(Reads=1.0)
        without_reads = everything.drop(table.index).assign(Reads=0.0)
        codes, rows = pd.MultiIndex.from_frame(table[TEXT_COLUMNS]).factorize()
        known_settings = getattr(classification, "attrs", {}).get("settings", {})
        return cls(table, without_reads, counted, _read_rows(list(rows)), codes, known_settings)

    def where(self, test: Callable[[WrittenCall], bool]) -> np.ndarray:
        """Return whether each feature's call passes a test."""
        return np.array([test(call) for call in self.distinct], bool)[self.codes]

    def has_reason(self, *reasons: Reason) -> np.ndarray:
        return self.where(lambda call: call.reason in reasons)

    @cached_property
    def is_outgroup(self) -> np.ndarray:
        """Whether each feature was recognised as of a domain or an organelle that the reference lacks."""
        return self.has_reason(*OUTGROUPS)

    @cached_property
    def reads(self) -> np.ndarray:
        return self.table["Reads"].to_numpy()

    @cached_property
    def sample_reads(self) -> np.ndarray:
        return self.samples.counts.sum(axis=1) if self.samples else self.reads.sum(keepdims=True)

    def share_of(self, is_counted: Any) -> float:
        """Return the share of the reads that some features have."""
        return self.reads @ np.asarray(is_counted) / self.reads.sum()

    def shares_by_sample(self, marks: np.ndarray) -> np.ndarray:
        """Return, for each sample and each column of `marks`, the share of the reads that are marked. NaN if none."""
        counts = self.samples.counts if self.samples else self.reads[None]
        totals = self.sample_reads
        return counts @ marks.astype(float) / np.where(totals > 0, totals, np.nan)[:, None]

    @cached_property
    def labels(self) -> pd.Series:
        """Each feature's lineage as far as each name stands for one clade, spelled as `label_key` does."""
        labels = np.array([";".join(call.names) for call in self.distinct], object)
        return pd.Series(labels[self.codes], self.table.index)

    @cached_property
    def taxonomy(self) -> Taxonomy:
        return taxonomy_of(self.labels)

    @cached_property
    def is_named(self) -> pd.DataFrame:
        """Whether each feature has a real name at each rank. The name of a group of taxa is none."""
        taxonomy = self.taxonomy
        titles, column_of_node = taxonomy.columns
        is_named = np.zeros((len(self.distinct), len(titles)), bool)
        for row, call in enumerate(self.distinct):
            if call.names:
                lineage = taxonomy.lineages[taxonomy.numbers[";".join(call.names)], : len(call.names)]
                columns = column_of_node[lineage[taxonomy.kinds[lineage] <= Kind.STRAIN]]
                is_named[row, columns[columns >= 0]] = True
        return pd.DataFrame(is_named[self.codes], self.table.index, titles)

    @cached_property
    def last_ranks(self) -> np.ndarray:
        """The title of each feature's deepest rank that has a name, or Unassigned."""
        last_ranks = np.full(len(self.table), UNASSIGNED, object)
        for title, is_named in self.is_named.items():
            last_ranks[is_named] = title
        return last_ranks


def _tidy_table(classification: Any) -> pd.DataFrame:
    """Return the columns that a page uses. Missing text is blank, and a column without any number is left out."""
    if not isinstance(classification, pd.DataFrame):
        classification = pd.Series(classification, name="Taxon").to_frame()
    if "Taxon" not in classification or classification.empty or not classification.index.is_unique:
        raise ValueError("The classification needs one row for each feature, and a column called Taxon.")
    table = classification.reindex(columns=TEXT_COLUMNS).astype(object)
    table = table.where(table.notna(), "").astype(str)
    for title in classification.columns.intersection(list(NUMBER_COLUMNS)):
        numbers = pd.to_numeric(classification[title], errors="coerce")
        numbers = numbers.where(numbers.between(*NUMBER_COLUMNS[title]))
        if numbers.notna().any():
            table[title] = numbers
    table.attrs = {}
    return table.rename(index=str)


def _rows_of(samples: Samples, table: pd.DataFrame) -> pd.DataFrame:
    features = pd.Index(samples.features).astype(str)
    missing = features.difference(table.index, sort=False)
    if len(missing):
        raise ValueError(
            f"{len(missing):,} of {len(features):,} features of the table have no call (first: {missing[0]!r:.60}). "
            "Give the table whose representative sequences were classified."
        )
    return table.loc[features]


def _read_rows(rows: list[tuple[str, str, str]]) -> list[WrittenCall]:
    """Read the rows that have no candidates first. They are not joined, so their names show which are real ones."""
    real_names = {name for label, _, candidates in rows if not candidates for name in split_ranks(label)}
    calls = []
    for label, reason, candidates in rows:
        call = read_call(label, reason, candidates, real_names)
        is_unassigned = bool(call.names) and call.names[0] in NO_CALL
        calls.append(call._replace(names=()) if is_unassigned else call)
    return calls
