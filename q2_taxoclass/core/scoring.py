"""The path from reads to posteriors that all classifiers share: batch, screen, turn, score."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Protocol, TypeVar

import numpy as np

from q2_taxoclass.core.pooled_screen import PooledScreen
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.progress import progress
from q2_taxoclass.core.screen import Screen
from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.core.threads import thread_map

READS_PER_BATCH = 1024
CELLS_PER_BATCH = 1 << 24  # reads x taxa, which bounds a batch's memory even if no taxon can be ruled out

Result = TypeVar("Result")


class Scorer(Protocol):
    """The one step that belongs to a classifier. Threads share a scorer, so its methods change nothing."""

    silence: str = "no match"  # why a read may get an empty row
    refusal: str = ""  # If set, it is an error for most reads to get one, and this is the advice.

    def posterior(self, reads: Sequences, log_prior: np.ndarray) -> Posterior:
        """Score screened reads, which are on the reference's strand. A row must depend on its own read alone."""

    def details(self, reads: Sequences) -> dict[str, list]:
        """Return further columns of the result table, with one value per read."""
        return {}


@dataclass(frozen=True)
class Batch:
    """Some reads and what became of them. `scored` holds those that passed the screen, on the reference's strand."""

    posterior: Posterior
    long_enough: np.ndarray
    on_target: np.ndarray
    turned: np.ndarray
    scored: Sequences


@dataclass(frozen=True)
class Scoring:
    """A fitted classifier with its prior chosen, ready to score reads."""

    taxonomy: Taxonomy
    screen: Screen | PooledScreen
    scorer: Scorer
    log_prior: np.ndarray

    def score(self, reads: Sequences, orientation: str = "auto") -> Batch:
        long_enough = reads.long_enough()
        turned, evidence = self.screen.inspect(reads, orientation)
        on_target = long_enough & (evidence > 0)
        scored = self.screen.trim(reads.take(np.flatnonzero(on_target), turned[on_target]))
        posterior = self.scorer.posterior(scored, self.log_prior).spread(on_target)
        return Batch(posterior, long_enough, on_target, turned, scored)

    def map(
        self, reduce: Callable[[Batch], Result], reads: Iterable[bytes], n_jobs: int | str, orientation: str = "auto"
    ) -> Iterator[Result]:
        """Score a stream of encoded reads on threads, and yield what `reduce` keeps of each batch, in order."""

        def work(batch: Sequences) -> tuple[int, Result]:
            return len(batch), reduce(self.score(batch, orientation))

        batches = _batches(iter(reads), min(READS_PER_BATCH, CELLS_PER_BATCH // len(self.taxonomy)))
        with progress("Classifying", "distinct reads") as advance:
            for n_reads, result in thread_map(work, batches, n_jobs):
                advance(n_reads)
                yield result

    def posteriors(self, reads: Iterable[bytes], n_jobs: int | str) -> Iterator[tuple[slice, Posterior]]:
        """Yield each batch's positions among the reads, and its posterior."""
        end = 0
        for posterior in self.map(lambda batch: batch.posterior, reads, n_jobs):
            start, end = end, end + len(posterior.offsets) - 1
            yield slice(start, end), posterior

    def best_labels(self, reads: Iterable[bytes], n_jobs: int | str) -> np.ndarray:
        """Return the most probable lineage of each read."""
        best = self.map(lambda batch: batch.posterior.best()[0], reads, n_jobs)
        return self.taxonomy.labels[np.concatenate([np.empty(0, int), *best])]


def _batches(reads: Iterator[bytes], size: int) -> Iterator[Sequences]:
    while batch := Sequences.pack(islice(reads, size)):
        yield batch
