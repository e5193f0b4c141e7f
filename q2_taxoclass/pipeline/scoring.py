"""The path from reads to posteriors that all classifiers share: batch, locate, find the evidence, apply the prior."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np

from q2_taxoclass.core.call_text import CallText
from q2_taxoclass.core.calls import Reason
from q2_taxoclass.core.distinct import Numbering
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.prior import Prior
from q2_taxoclass.core.sequences import Ids, Records, Sequences, record_batches
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.locate.stretches import AnyScreen, Located, locate
from q2_taxoclass.pipeline.alignments import Alignments
from q2_taxoclass.pipeline.groups import MarkerGroups
from q2_taxoclass.pipeline.origins import shipped_origins
from q2_taxoclass.pipeline.outgroups import OutgroupFinder
from q2_taxoclass.pipeline.reasons import StopFinder
from q2_taxoclass.pipeline.rival_rule import RivalRule
from q2_taxoclass.pipeline.tempering import tempered
from q2_taxoclass.reference.library import Library
from q2_taxoclass.runtime.progress import progress
from q2_taxoclass.runtime.threads import thread_map

READS_PER_BATCH = 1024
CELLS_PER_BATCH = 1 << 24  # reads x taxa, which bounds a batch's memory even if no taxon can be ruled out

Evidence = TypeVar("Evidence")
Prepared = TypeVar("Prepared")  # a prior in the form that a scorer needs
Result = TypeVar("Result")


class Scorer(ABC, Generic[Evidence, Prepared]):
    """The steps that belong to a classifier. Threads share a scorer, so its methods change nothing.

    Whatever they return for a read must depend on that read alone.
    """

    empty_reason = Reason.NO_MATCH.text  # why a read may get an empty row; the text of one of the UNSCORED reasons
    refusal = ""  # If set, it is an error for most reads to get one, and this is the advice.
    weighs_new_taxa = False  # whether a prior can tell it how common the taxa are that the reference lacks
    limits_prior = False  # whether `posterior` itself keeps a prior to what a read leaves open

    @abstractmethod
    def prior(self, prior: Prior | None) -> Prepared:
        """Prepare a habitat, class weights or a checklist, or the lack of any."""

    @abstractmethod
    def evidence(self, reads: Located) -> tuple[Evidence, Alignments | None]:
        """Return what the reads that are on target say, and their alignments if this classifier makes any."""

    @abstractmethod
    def posterior(self, evidence: Evidence, prior: Prepared) -> Posterior: ...

    def reads_per_batch(self, usual: int, n_taxa: int) -> int:
        return min(usual, CELLS_PER_BATCH // n_taxa)


@runtime_checkable
class Aligning(Protocol):
    """A scorer that aligns reads to its reference sequences."""

    library: Library


class LogPriorScorer(Scorer[Evidence, np.ndarray]):
    """A scorer that adds the logarithm of each taxon's weight to its score."""

    def __init__(self, n_taxa: int) -> None:
        self.n_taxa = n_taxa

    def prior(self, prior: Prior | None) -> np.ndarray:
        return np.zeros(self.n_taxa) if prior is None else log_weights(prior.weights)


def log_weights(weights: np.ndarray) -> np.ndarray:
    return np.log(weights / weights.max())


class SequenceScorer(LogPriorScorer[Sequences]):
    """One that needs the prior to choose which taxa to score, so that its evidence is the reads themselves."""

    def evidence(self, reads: Located) -> tuple[Sequences, None]:
        return reads.stretches, None


class Batch(NamedTuple):
    """Some reads and what became of them. `alignments` are of those on target, and `posterior` has a row for all."""

    located: Located
    alignments: Alignments | None
    posterior: Posterior
    outgroups: np.ndarray  # the Reason of a read that is of a kind which the reference lacks, or 0. Its row is empty.
    find_unaided: Callable[[], Posterior] | None = None

    @property
    def unaided(self) -> Posterior | None:
        """The posterior without the habitat, weights or checklist, or None if there is none of them.

        It is worked out when it is first asked for, because some classifiers must score the reads again for it.
        """
        return self.find_unaided() if self.find_unaided else None

    @property
    def is_chimera(self) -> np.ndarray:
        is_chimera = np.zeros(len(self.located.on_target), bool)
        if self.alignments is not None:
            is_chimera[self.located.on_target] = self.alignments.chimeras.first >= 0
        return is_chimera & (self.outgroups == 0)


@dataclass
class Part(Generic[Result]):
    """Consecutive reads. Identical ones share a number, and `result` is of those from `first_new` on, if any."""

    ids: Ids
    numbers: np.ndarray
    first_new: int
    result: Result | None = None


@dataclass(frozen=True)
class Scoring:
    """A fitted classifier with its prior chosen, ready to score reads."""

    taxonomy: Taxonomy
    screen: AnyScreen
    scorer: Scorer
    rival_rule: RivalRule
    prior: Prior | None
    repairs: list[str]  # how the weights or the checklist that were given for this run were matched

    @property
    def prior_source(self) -> str:
        """'habitat', 'weights' or 'checklist', or blank if there is none of them."""
        return self.prior.source if self.prior else ""

    @property
    def weights(self) -> np.ndarray | None:
        """The share of a sample that each taxon is expected to have."""
        return self.prior.weights if self.prior else None

    @cached_property
    def prepared_prior(self) -> Any:
        return self.scorer.prior(self.prior)

    @cached_property
    def default_prior(self) -> Any:
        return self.scorer.prior(None)

    @cached_property
    def stop_finder(self) -> StopFinder:
        return StopFinder(self.taxonomy, self.rival_rule)

    @cached_property
    def groups(self) -> MarkerGroups:
        """The groups of species that the marker cannot tell apart. Only a classifier that aligns can find them."""
        library = self.scorer.library if isinstance(self.scorer, Aligning) else None
        return MarkerGroups(self.taxonomy, self.weights, library, self._ties_of)

    def _ties_of(self, references: Sequences) -> Iterator[tuple[int, ...]]:
        """Yield the species that tie for each of these sequences without any prior, or the one that it gets."""
        for start in range(0, len(references), self.reads_per_batch):
            end = min(start + self.reads_per_batch, len(references))
            located = locate(references.take(np.arange(start, end)), self.screen, "same")
            evidence, _ = self.scorer.evidence(located)
            yield from self.stop_finder.tied_ends(self._unaided(evidence, located))

    @cached_property
    def outgroup_finder(self) -> OutgroupFinder | None:
        """It is None unless the classifier aligns reads to a reference of 16S genes."""
        if not isinstance(self.scorer, Aligning):
            return None
        finder = OutgroupFinder(self.scorer.library, shipped_origins())
        return finder if finder.is_16s else None

    @cached_property
    def text(self) -> CallText:
        return CallText(self.taxonomy)

    @property
    def reads_per_batch(self) -> int:
        return self.scorer.reads_per_batch(READS_PER_BATCH, len(self.taxonomy))

    def score(self, reads: Sequences, orientation: str = "auto") -> Batch:
        located = locate(reads, self.screen, orientation)
        evidence, alignments = self.scorer.evidence(located)
        find_unaided = cache(partial(self._unaided, evidence, located))
        posterior = self.scorer.posterior(evidence, self.prepared_prior).spread(located.on_target)
        # Neighbors limits every prior itself. The other classifiers are tempered here, unless the prior is a complete
        # table of weights, which they apply by Bayes' rule alone, as q2-feature-classifier and the paper do.
        if self.prior and not self.prior.is_complete and not self.scorer.limits_prior:
            posterior = tempered(posterior, find_unaided(), self.prior.rule)
        outgroups = np.zeros(len(reads), np.uint8)
        if alignments and self.outgroup_finder:
            outgroups = self.outgroup_finder.find(reads, located, alignments.hits, posterior, orientation)
        return Batch(
            located, alignments, posterior.emptied(outgroups > 0), outgroups, find_unaided if self.prior else None
        )

    def _unaided(self, evidence: Any, located: Located) -> Posterior:
        return self.scorer.posterior(evidence, self.default_prior).spread(located.on_target)

    def run(
        self,
        reduce: Callable[[Batch], Result],
        batches: Iterable[Records],
        n_jobs: int | str,
        n_remembered: float = 0,
        orientation: str = "auto",
    ) -> Iterator[Part[Result]]:
        """Score batches of reads on threads, and yield what `reduce` keeps of each, in order.

        A read that is identical to an earlier one is not scored again. The numbers start again from 0 once so many
        distinct reads are remembered, and without any, every read is scored.
        """

        def work(task: tuple[Part[Result], Sequences]) -> Part[Result]:
            part, reads = task
            part.result = reduce(self.score(reads, orientation)) if len(reads) else None
            return part

        with progress("Classifying", "reads") as advance:
            for part in thread_map(work, _new_reads(batches, n_remembered), n_jobs):
                advance(len(part.ids))
                yield part

    def map(self, reduce: Callable[[Batch], Result], reads: Any, n_jobs: int | str) -> Iterator[Result]:
        """Like `run`, for a list, mapping or file of reads that are all scored."""
        parts = self.run(reduce, record_batches(reads, self.reads_per_batch), n_jobs)
        return (part.result for part in parts if part.result is not None)

    def posteriors(self, reads: Any, n_jobs: int | str) -> Iterator[tuple[slice, Posterior]]:
        """Yield each batch's positions among the reads, and its posterior."""
        end = 0
        for posterior in self.map(lambda batch: batch.posterior, reads, n_jobs):
            start = end
            end += posterior.n_reads
            yield slice(start, end), posterior

    def best_taxa(self, reads: Any, n_jobs: int | str) -> np.ndarray:
        """Return the best taxon of each read, or -1."""
        best = self.map(lambda batch: batch.posterior.best(self.taxonomy), reads, n_jobs)
        return np.concatenate([np.empty(0, int), *best])


def _new_reads(batches: Iterable[Records], n_remembered: float) -> Iterator[tuple[Part[Any], Sequences]]:
    """Yield each batch's part, still without its result, and those of its reads that have not been seen before."""
    numbering = Numbering()
    for ids, reads in batches:
        if not n_remembered:
            yield Part(ids, np.arange(len(ids)), first_new=0), reads
            continue
        if len(numbering) >= n_remembered:
            numbering = Numbering()
        first_new = len(numbering)
        numbers, is_new = numbering.add(reads)
        yield Part(ids, numbers, first_new), reads.take(np.flatnonzero(is_new))
