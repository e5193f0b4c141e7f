"""Classifying a sample's templates and reads as `classify` does, and what is kept of each call."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from q2_taxoclass.abundance.errors import kept_by_consensus
from q2_taxoclass.abundance.matching import no_placements
from q2_taxoclass.abundance.reads import DistinctReads
from q2_taxoclass.abundance.species import NearestHits, as_known_species, open_species
from q2_taxoclass.core.calls import Group, Reason
from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.pipeline.decision import decide
from q2_taxoclass.pipeline.scoring import Batch, Scoring
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.runtime.threads import thread_map

# Even the consensus of many reads may keep this share of their errors, which most of them have in the same places.
SYSTEMATIC_SHARE = 0.1


class Call(NamedTuple):
    """One value of `Calls`, without its confidence, so that the many reads which have the same share it."""

    label: str
    clade: int
    group: Group | None
    reason: Reason
    candidates: tuple[int, ...]
    open_to: tuple[int, ...]  # the species among which the rest of the sample may decide


class Classified(NamedTuple):
    """Each array has a value for each sequence. The last two are blank for a classifier that does not align."""

    calls: np.ndarray  # object: a Call
    best_taxa: np.ndarray  # by the sequence alone, without any habitat. It is -1 for junk and chimeras.
    identities: np.ndarray
    references: np.ndarray  # PLACEMENT: its nearest reference

    @classmethod
    def blank(cls, n_sequences: int) -> "Classified":
        return cls(
            calls=np.full(n_sequences, None, object),
            best_taxa=np.full(n_sequences, -1, np.int32),
            identities=np.full(n_sequences, np.nan, np.float32),
            references=no_placements(n_sequences),
        )


class Caller:
    """Classifies the sequences of one sample."""

    def __init__(self, scoring: Scoring, settings: ClassifySettings, n_jobs: int) -> None:
        self.scoring = scoring
        self.settings = settings
        self.n_jobs = n_jobs
        self._calls: dict[tuple[Any, ...], Call] = {}

    def classify_reads(self, reads: DistinctReads, chosen: np.ndarray, results: Classified) -> None:
        """Classify the chosen reads, and write to their places in `results`."""

        def classify(some: np.ndarray) -> Classified:
            batch = self.scoring.score(reads.take(some))
            nearest = NearestHits.of(batch)
            return self._results_of(batch, nearest, nearest.divergences(most_errors=0))

        self._run(classify, chosen, results)

    def classify_templates(self, templates: Sequences, sizes: np.ndarray, error_rate: float) -> Classified:
        """`sizes` has the reads of each template."""
        most_errors = error_rate * np.maximum(kept_by_consensus(sizes), SYSTEMATIC_SHARE)

        def classify(some: np.ndarray) -> Classified:
            batch = self.scoring.score(templates.take(some))
            nearest = NearestHits.of(batch)
            divergences = nearest.divergences(most_errors[some])
            return self._results_of(as_known_species(batch, divergences, self.scoring.taxonomy), nearest, divergences)

        results = Classified.blank(len(templates))
        self._run(classify, np.arange(len(templates)), results)
        return results

    def _run(self, classify: Callable[[np.ndarray], Classified], chosen: np.ndarray, results: Classified) -> None:
        batches = in_batches(chosen, self.scoring.reads_per_batch, self.n_jobs)
        for some, found in zip(batches, thread_map(classify, batches, self.n_jobs), strict=True):
            for values, new_values in zip(results, found, strict=True):
                values[some] = new_values

    def _results_of(self, batch: Batch, nearest: NearestHits, divergences: np.ndarray) -> Classified:
        calls = decide(batch, self.scoring, self.settings)
        unaided = batch.unaided or batch.posterior
        labels = self.scoring.text.labels(calls)
        open_to = open_species(calls, unaided, divergences, self.scoring)
        columns = labels, calls.clades, calls.groups, calls.reasons, calls.candidates, open_to
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return Classified(
            calls=np.fromiter(map(self._shared_call, rows), object, len(labels)),
            best_taxa=np.where(batch.is_chimera, -1, unaided.best(self.scoring.taxonomy)),
            identities=nearest.identities,
            references=nearest.references,
        )

    def _shared_call(self, fields: tuple[Any, ...]) -> Call:
        if fields not in self._calls:
            call = Call._make(fields)
            self._calls[fields] = call._replace(reason=Reason(call.reason))
        return self._calls[fields]


def in_batches(items: np.ndarray, size: int, n_threads: int) -> list[np.ndarray]:
    """Split items into batches of at most this size, and into at least one for each thread. None is empty."""
    n_batches = min(max(-(-len(items) // size), n_threads), len(items))
    return np.array_split(items, n_batches) if n_batches else []
