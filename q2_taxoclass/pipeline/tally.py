"""Counting the reads that got no name, to tell when a classifier does not suit a whole file."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from q2_taxoclass.core.taxonomy import UNASSIGNED
from q2_taxoclass.pipeline.decision import NO_STRAND
from q2_taxoclass.pipeline.scoring import Scorer

logger = logging.getLogger(__name__)


@dataclass
class Tally:
    n_reads: int = 0
    n_off_target: int = 0
    n_empty: int = 0  # reads that were on target and got no posterior

    def add(self, calls: Any) -> "Tally":
        """Count some rows from the result table's columns."""
        is_off_target = calls["Strand"] == NO_STRAND
        self.n_reads += len(is_off_target)
        self.n_off_target += int(np.count_nonzero(is_off_target))
        is_certain = ~is_off_target & (abs(calls["Confidence"]) == 1)
        self.n_empty += int(np.count_nonzero(calls["Taxon"][is_certain] == UNASSIGNED))
        return self

    @property
    def is_mostly_empty(self) -> bool:
        return self.n_empty > (self.n_reads - self.n_off_target) / 2

    def refuse_if_mostly_empty(self, scorer: Scorer) -> None:
        """Raise ValueError if most reads got no posterior, and this scorer is of no use for such reads."""
        if scorer.refusal and self.is_mostly_empty:
            raise ValueError(f"{self.n_empty:,} of {self.n_reads:,} reads are {scorer.empty_reason}. {scorer.refusal}")

    def warn_if_mostly_off_target(self) -> None:
        if self.n_off_target > self.n_reads / 2:
            logger.warning(
                f"Most reads ({self.n_off_target:,} of {self.n_reads:,}) are unlike the reference or too short, and "
                "are Unassigned. Check that the classifier was fitted on the same marker and region."
            )
