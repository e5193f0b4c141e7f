"""Finding a sample's templates: the true sequences of which its reads are copies.

The reads are taken in batches that grow. Those that the templates so far explain are done with, and are never compared
with the whole reference. The others are classified, and those that are alike propose new templates.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from q2_taxoclass.abundance.classifying import Caller, Classified, in_batches
from q2_taxoclass.abundance.consensus import N_READS, Pool, consensus_of, members_of
from q2_taxoclass.abundance.errors import ErrorModel
from q2_taxoclass.abundance.matches import Matches
from q2_taxoclass.abundance.matching import Template, TemplateAligner, make_templates
from q2_taxoclass.abundance.origins import Origins, count_reads, find_origins
from q2_taxoclass.abundance.pools import pool_of, pools_of_lone_reads, pools_of_templates
from q2_taxoclass.abundance.reads import DistinctReads
from q2_taxoclass.abundance.selection import are_explained, supported_sizes
from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.runtime.progress import progress
from q2_taxoclass.runtime.threads import thread_map
from q2_taxoclass.search.index import Index

FIRST_BATCH = 512  # distinct reads. An organism with 2% of the sample has about ten among them.
GROWTH = 4  # Lone reads are matched again after each batch, which then costs only a third more than matching them once.
MAX_ROUNDS = 2  # of proposing templates and matching the lone reads to them, after each batch
# nats. A read that fits its template less well, as about one in twenty does, is first classified.
DOUBTFUL_SURPLUS = 1.5
READS_PER_TASK = 1024  # of one thread
POOLS_PER_TASK = 32

Item = TypeVar("Item")
Result = TypeVar("Result")


class Denoised(NamedTuple):
    templates: Sequences
    origins: Origins  # of each distinct read
    error_rate: float


def denoise(reads: DistinctReads, classified: Classified, caller: Caller, references: Index) -> Denoised:
    """Find the templates and each read's origin. Every lone read that is on target gets its call in `classified`."""
    search = TemplateSearch(reads, classified, references, caller.n_jobs)
    on_target = np.flatnonzero(reads.on_target)
    lone = on_target[:0]
    with progress("Matching", "distinct reads", len(on_target)) as advance:
        for batch in _growing_batches(on_target):
            unexplained = search.explain(batch)
            if len(unexplained):
                caller.classify_reads(reads, unexplained, classified)
                lone = search.add_templates(np.append(lone, unexplained))
            advance(len(batch))
    return Denoised(search.polished_templates(), search.origins, search.errors.rate)


def _growing_batches(reads: np.ndarray) -> Iterator[np.ndarray]:
    start = 0
    end = FIRST_BATCH
    while start < len(reads):
        yield reads[start:end]
        start = end
        end *= GROWTH


class TemplateSearch:
    """The templates that have been found so far, and the origins of the reads that have been seen."""

    def __init__(self, reads: DistinctReads, classified: Classified, references: Index, n_jobs: int) -> None:
        self.reads = reads
        self.classified = classified
        self.references = references
        self.n_jobs = n_jobs
        self.templates: list[Template] = []
        self.origins = Origins.lone(len(reads))
        self.errors = ErrorModel()
        self._voted: dict[bytes, bytes] = {}  # the consensus of each set of reads
        self._made: dict[bytes, Template] = {}  # from each consensus, which saves searching the reference again

    def explain(self, batch: np.ndarray) -> np.ndarray:
        """Find the origins of the reads that the templates so far explain well, and return the others."""
        if self.templates:
            sizes = self._sizes()
            for some, matches in self._match(batch, self.templates):
                edits = np.minimum(matches.edits[:, 0], matches.mosaic_edits)
                fitting = np.flatnonzero(self.errors.surplus(edits, self.errors.expected(matches)) < DOUBTFUL_SURPLUS)
                reads = some[fitting]
                self.origins.put(
                    reads, find_origins(matches.take(fitting), self.reads.copies[reads], sizes, self.errors)
                )
        return self._lone_among(batch)

    def add_templates(self, reads: np.ndarray) -> np.ndarray:
        """Add the templates that these lone reads show, and return the reads that are lone even then.

        Each round proposes all the new templates afresh, from the origins that the round before gave the reads.
        """
        accepted = self.templates
        accepted_sizes = self._sizes()
        copies = self.reads.copies[reads]
        tried: set[bytes] = set()
        pools = pools_of_lone_reads(reads, copies, self.classified)
        for n_rounds in range(MAX_ROUNDS):
            proposed, differences = self._propose(pools, accepted, accepted_sizes)
            is_new = not tried.issuperset(template.bases for template in proposed)
            # The first round is needed even so, since the reads' own nearest references have just become known.
            if not is_new and (n_rounds or not accepted):
                break
            tried.update(template.bases for template in proposed)

            matches = Matches.join([part for _, part in self._match(reads, accepted + proposed)])
            if not accepted:  # These reads are then a fair sample of all.
                self.errors = ErrorModel.fit(matches, self.reads.weights(reads))
            sizes = supported_sizes(matches, copies, accepted_sizes, differences, self.errors)
            # The origins of earlier reads have the numbers of the accepted templates, so none of those may go.
            sizes[: len(accepted)] = sizes[: len(accepted)].clip(min=1)
            kept = np.flatnonzero(sizes)
            candidates = accepted + proposed
            self.templates = [candidates[number] for number in kept]
            matches = matches.among(kept, len(sizes))
            origins = find_origins(matches, copies, sizes[kept], self.errors)
            self.origins.put(reads, origins)

            drafts = {number: self.templates[number] for number in range(len(accepted), len(kept))}
            lone = self._lone_among(reads)
            pools = pools_of_templates(reads, copies, matches, origins, self.errors, drafts)
            pools += pools_of_lone_reads(lone, self.reads.copies[lone], self.classified)
        return self._lone_among(reads)

    def polished_templates(self) -> Sequences:
        """Return each template as the consensus of the best of all its reads, or as it is if it has lost them all."""
        members = members_of(self.origins.copied, self.reads.copies, self.origins.divergences)
        pools = [pool_of(self.templates[number], own) for number, own in members.items()]
        polished = dict(zip(members, self._consensuses(pools), strict=True))
        return Sequences.pack([polished.get(number, draft.bases) for number, draft in enumerate(self.templates)])

    def _sizes(self) -> np.ndarray:
        return count_reads(self.origins.copied, self.reads.copies, len(self.templates))

    def _lone_among(self, reads: np.ndarray) -> np.ndarray:
        return reads[self.origins.templates[reads] < 0]

    def _match(self, reads: np.ndarray, templates: list[Template]) -> Iterator[tuple[np.ndarray, Matches]]:
        aligner = TemplateAligner(templates, self.references)

        def match(some: np.ndarray) -> tuple[np.ndarray, Matches]:
            return some, aligner.match(self.reads.take(some), self.classified.references[some])

        return thread_map(match, in_batches(reads, READS_PER_TASK, self.n_jobs), self.n_jobs)

    def _propose(
        self, pools: list[Pool], accepted: list[Template], accepted_sizes: np.ndarray
    ) -> tuple[list[Template], np.ndarray]:
        """Return the pools' templates that no earlier one explains, and their `own_differences`."""
        if not pools:
            return [], np.empty(0)
        sizes: dict[bytes, int] = {}
        for template, pool in zip(self._templates_of(pools), pools, strict=True):
            sizes[template.bases] = sizes.get(template.bases, 0) + int(self.reads.copies[pool.members].sum())
        by_size = sorted(sizes, key=lambda bases: -sizes[bases])
        proposed = [self._made[bases] for bases in by_size]

        to_earlier = TemplateAligner(accepted + proposed, self.references).match_to_earlier(len(accepted))
        all_sizes = np.append(accepted_sizes, [sizes[bases] for bases in by_size])
        kept = np.flatnonzero(~are_explained(to_earlier, all_sizes, self.errors))
        return [proposed[number] for number in kept], to_earlier.own_differences[kept]

    def _templates_of(self, pools: list[Pool]) -> list[Template]:
        consensuses = self._consensuses(pools)
        unseen = [bases for bases in dict.fromkeys(consensuses) if bases not in self._made]
        made = self._on_threads(
            lambda some: make_templates(Sequences.pack(some), self.references), unseen, READS_PER_TASK
        )
        for bases, template in zip(unseen, made, strict=True):
            self._made[bases] = self._made.setdefault(template.bases, template)
        return [self._made[bases] for bases in consensuses]

    def _consensuses(self, pools: list[Pool]) -> list[bytes]:
        keys = [np.sort(pool.members[:N_READS]).tobytes() for pool in pools]
        new = {key: pool for key, pool in zip(keys, pools, strict=True) if key not in self._voted}
        voted = self._on_threads(
            lambda some: [consensus_of(pool, self.reads, self.references) for pool in some],
            list(new.values()),
            POOLS_PER_TASK,
        )
        self._voted.update(zip(new, voted, strict=True))
        return [self._voted[key] for key in keys]

    def _on_threads(self, work: Callable[[list[Item]], list[Result]], items: list[Item], size: int) -> list[Result]:
        """Give `work` up to so many items at a time, and join its results."""
        tasks = [[items[i] for i in some] for some in in_batches(np.arange(len(items)), size, self.n_jobs)]
        return [result for part in thread_map(work, tasks, self.n_jobs) for result in part]
