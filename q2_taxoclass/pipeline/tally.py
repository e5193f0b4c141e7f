"""Counting the reads that got no name, to tell when a classifier does not suit a whole file."""

import logging

import numpy as np

from q2_taxoclass.core.calls import SCREENED_OUT, UNSCORED, Reason
from q2_taxoclass.pipeline.scoring import Scorer

logger = logging.getLogger(__name__)


class Tally:
    """The number of reads that have each Reason."""

    def __init__(self) -> None:
        self.counts = np.zeros(len(Reason), np.int64)

    def add(self, reasons: np.ndarray) -> None:
        self.counts += np.bincount(reasons, minlength=len(Reason))

    @property
    def n_reads(self) -> int:
        return int(self.counts.sum())

    @property
    def n_screened_out(self) -> int:
        return int(self.counts[list(SCREENED_OUT)].sum())

    @property
    def n_unscored(self) -> int:
        return int(self.counts[list(UNSCORED)].sum())

    @property
    def is_mostly_unscored(self) -> bool:
        """Whether the classifier had no opinion on most of the reads that passed the screen."""
        return self.n_unscored > (self.n_reads - self.n_screened_out) / 2

    def refuse_if_mostly_unscored(self, scorer: Scorer) -> None:
        """Raise ValueError if most reads got no posterior, and this scorer is of no use for such reads."""
        if scorer.refusal and self.is_mostly_unscored:
            raise ValueError(
                f"{self.n_unscored:,} of {self.n_reads:,} reads are {scorer.empty_reason}. {scorer.refusal}"
            )

    def warn_if_mostly_screened_out(self) -> None:
        if self.n_screened_out > self.n_reads / 2:
            logger.warning(
                f"Most reads ({self.n_screened_out:,} of {self.n_reads:,}) are unlike the reference or too short, and "
                "are Unassigned. Check that the classifier was fitted on the same marker and region."
            )
