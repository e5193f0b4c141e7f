"""The path from reads to posteriors that all classifiers share: batch, locate, find the evidence, apply the prior."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.locate.stretches import AnyScreen, Located, locate
from q2_taxoclass.runtime.progress import progress
from q2_taxoclass.runtime.threads import thread_map

READS_PER_BATCH = 1024
CELLS_PER_BATCH = 1 << 24  # reads x taxa, which bounds a batch's memory even if no taxon can be ruled out

Result = TypeVar("Result")


class Distances(NamedTuple):
    """Taxon taxa[i] is excess[i] edits further from read reads[i] than the nearest is."""

    reads: np.ndarray
    taxa: np.ndarray
    excess: np.ndarray
    divergences: np.ndarray  # for each read, its edits per base to the nearest
    gap_rates: np.ndarray  # and its gaps per base


class Scorer(Protocol):
    """The steps that belong to a classifier. Threads share a scorer, so its methods change nothing.

    Whatever they return for a read must depend on that read alone.
    """

    empty_reason: str = "no match"  # why a read may get an empty row
    refusal: str = ""  # If set, it is an error for most reads to get one, and this is the advice.
    batch_factor: int = 1  # times READS_PER_BATCH, for a scorer that is so quick that its cost per batch shows

    def evidence(self, reads: Located) -> Any:
        """Return what the other methods need to know of the reads that are on target. It cannot see the prior."""
        return reads.stretches

    def posterior(self, evidence: Any, prior: Any) -> Posterior:
        """Apply the prior, which is the logarithm of each taxon's weight unless the classifier makes its own."""

    def details(self, evidence: Any) -> dict[str, list]:
        """Return further columns of the result table, with one value per read."""
        return {}

    def chimeras(self, evidence: Any) -> np.ndarray | bool:
        """Mark the reads whose two ends are of different taxa."""
        return False

    def distances(self, evidence: Any) -> Distances | None:
        return None

    def sharing_ties(self, prior: Any) -> Any:
        """Return a prior under which species that a read cannot tell apart differ only by their class weights."""
        return prior

    def reads_per_batch(self, n_taxa: int) -> int:
        return CELLS_PER_BATCH // n_taxa


@dataclass(frozen=True)
class Batch:
    """Some reads and what became of them. `evidence` is of those on target, and `posterior` has a row for all."""

    located: Located
    evidence: Any
    posterior: Posterior


@dataclass(frozen=True)
class Scoring:
    """A fitted classifier with its prior chosen, ready to score reads."""

    taxonomy: Taxonomy
    screen: AnyScreen
    scorer: Scorer
    prior: Any

    def sharing_ties(self) -> "Scoring":
        return replace(self, prior=self.scorer.sharing_ties(self.prior))

    @property
    def reads_per_batch(self) -> int:
        return min(READS_PER_BATCH * self.scorer.batch_factor, self.scorer.reads_per_batch(len(self.taxonomy)))

    def score(self, reads: Sequences, orientation: str = "auto") -> Batch:
        located = locate(reads, self.screen, orientation)
        evidence = self.scorer.evidence(located)
        return Batch(located, evidence, self.scorer.posterior(evidence, self.prior).spread(located.on_target))

    def map(
        self, reduce: Callable[[Batch], Result], reads: Iterable[bytes], n_jobs: int | str, orientation: str = "auto"
    ) -> Iterator[Result]:
        """Score a stream of encoded reads on threads, and yield what `reduce` keeps of each batch, in order."""

        def work(batch: Sequences) -> tuple[int, Result]:
            return len(batch), reduce(self.score(batch, orientation))

        batches = _batches(iter(reads), self.reads_per_batch)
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

    def best_taxa(self, reads: Iterable[bytes], n_jobs: int | str) -> np.ndarray:
        """Return the best taxon of each read, or -1."""
        best = self.map(lambda batch: batch.posterior.best(self.taxonomy), reads, n_jobs)
        return np.concatenate([np.empty(0, int), *best])

    def best_labels(self, reads: Iterable[bytes], n_jobs: int | str) -> np.ndarray:
        return self.taxonomy.labels[self.best_taxa(reads, n_jobs)]


def _batches(reads: Iterator[bytes], size: int) -> Iterator[Sequences]:
    while batch := Sequences.pack(islice(reads, size)):
        yield batch
