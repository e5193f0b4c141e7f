"""Classifying a sample's templates and reads as `classify` does, and what is kept of each call."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from q2_taxoclass.abundance.errors import kept_by_consensus
from q2_taxoclass.abundance.matching import no_placements
from q2_taxoclass.abundance.reads import DistinctReads
from q2_taxoclass.core.calls import Group, Reason
from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.pipeline.decision import decide
from q2_taxoclass.pipeline.groups import LONG_SEQUENCE
from q2_taxoclass.pipeline.scoring import Batch, Scoring
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.runtime.threads import thread_map

# The copies of a long gene in one genome commonly differ by this share of their bases, and their consensus is none of
# them. So a template that is so near to a reference is not of a new species.
GENOME_DIVERGENCE = 0.006
SPECIES_DIVERGENCE = 0.013  # Whole 16S genes that are further apart are of different species.
# A long sequence may be of a known species at this probability, since errors or an unusual copy of the gene lower it. A
# short one has neither excuse.
LEAST_KNOWN_IF_LONG = 0.1
LEAST_KNOWN_IF_SHORT = 0.5
# A template's gaps show how many errors it still has, since about half of them are gaps. Even that of many reads may
# keep this share of their errors, which most of them have in the same places.
ERRORS_PER_GAP = 2
SYSTEMATIC_SHARE = 0.1


class Call(NamedTuple):
    """One value of `Calls`, without its confidence, so that the many reads which have the same share it."""

    label: str
    clade: int
    group: Group | None
    reason: Reason
    candidates: tuple[int, ...]
    may_be_known: bool  # whether it may be of a species that the reference has
    is_long: bool  # whether it is a long sequence that was aligned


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
        self._calls: dict[tuple[object, ...], Call] = {}

    def classify_reads(self, reads: DistinctReads, chosen: np.ndarray, results: Classified) -> None:
        """Classify the chosen reads, and write to their places in `results`."""

        def classify(some: np.ndarray) -> Classified:
            return self._results_of(self.scoring.score(reads.take(some)), np.zeros(len(some), bool))

        self._run(classify, chosen, results)

    def classify_templates(self, templates: Sequences, sizes: np.ndarray, error_rate: float) -> Classified:
        """`sizes` has the reads of each template."""
        most_errors = error_rate * np.maximum(kept_by_consensus(sizes), SYSTEMATIC_SHARE)

        def classify(some: np.ndarray) -> Classified:
            batch = self.scoring.score(templates.take(some))
            divergences = _divergences_of_long(batch, most_errors[some])
            batch = _as_known_species(batch, divergences <= GENOME_DIVERGENCE, self.scoring.taxonomy)
            return self._results_of(batch, divergences <= SPECIES_DIVERGENCE)

        results = Classified.blank(len(templates))
        self._run(classify, np.arange(len(templates)), results)
        return results

    def _run(self, classify: Callable[[np.ndarray], Classified], chosen: np.ndarray, results: Classified) -> None:
        batches = in_batches(chosen, self.scoring.reads_per_batch, self.n_jobs)
        for some, found in zip(batches, thread_map(classify, batches, self.n_jobs), strict=True):
            for values, new_values in zip(results, found, strict=True):
                values[some] = new_values

    def _results_of(self, batch: Batch, is_near: np.ndarray) -> Classified:
        """`is_near` marks the sequences that may be of a known species whatever their posterior says."""
        taxonomy = self.scoring.taxonomy
        n_sequences = len(is_near)
        results = Classified.blank(n_sequences)
        is_long = np.zeros(n_sequences, bool)
        if batch.alignments:
            nearest = _Nearest.of(batch)
            results.identities[nearest.sequences] = nearest.identities
            results.references["reference"][nearest.sequences] = nearest.hits["reference"]
            results.references["diagonal"][nearest.sequences] = nearest.hits["diagonal"]
            is_long[nearest.sequences] = nearest.lengths >= LONG_SEQUENCE

        unaided = batch.unaided or batch.posterior
        results.best_taxa[:] = np.where(batch.is_chimera, -1, unaided.best(taxonomy))
        known = np.bincount(unaided.reads, np.where(unaided.nodes < len(taxonomy), unaided.mass, 0), n_sequences)
        may_be_known = is_near | (known >= np.where(is_long, LEAST_KNOWN_IF_LONG, LEAST_KNOWN_IF_SHORT))

        calls = decide(batch, self.scoring, self.settings)
        labels = self.scoring.text.labels(calls)
        columns = labels, calls.clades, calls.groups, calls.reasons, calls.candidates, may_be_known, is_long
        rows = zip(*(column.tolist() for column in columns), strict=True)
        results.calls[:] = np.fromiter(map(self._shared_call, rows), object, n_sequences)
        return results

    def _shared_call(self, fields: tuple[object, ...]) -> Call:
        call = self._calls.get(fields)
        if call is None:
            call = Call._make(fields)
            call = self._calls[fields] = call._replace(reason=Reason(call.reason))
        return call


class _Nearest(NamedTuple):
    """The best hit of each of a batch's sequences that has any."""

    sequences: np.ndarray  # their places in the batch
    hits: np.ndarray  # HIT
    identities: np.ndarray
    lengths: np.ndarray
    gaps: np.ndarray

    @classmethod
    def of(cls, batch: Batch) -> "_Nearest":
        assert batch.alignments
        hits = batch.alignments.hits
        n_hits = np.diff(hits.offsets)
        has_hits = n_hits > 0
        starts = hits.offsets[:-1][has_hits]
        scores = hits.table["score"]
        best = np.flatnonzero(scores == np.maximum.reduceat(scores, starts).repeat(n_hits[has_hits]))
        table = hits.table[best[np.searchsorted(best, starts)]]
        return cls(
            sequences=np.flatnonzero(batch.located.on_target)[has_hits],
            hits=table,
            identities=hits._replace(table=table).identity,
            lengths=batch.located.stretches.lengths[has_hits],
            gaps=hits.gaps[has_hits],
        )


def _divergences_of_long(batch: Batch, most_errors: np.ndarray) -> np.ndarray:
    """Return how far each long template is from the reference, without its own errors. Any other gets infinity."""
    nearest = _Nearest.of(batch)
    errors = np.minimum(ERRORS_PER_GAP * nearest.gaps / nearest.lengths, most_errors[nearest.sequences])
    divergences = np.full(len(most_errors), np.inf)
    divergences[nearest.sequences] = np.where(nearest.lengths >= LONG_SEQUENCE, 1 - nearest.identities - errors, np.inf)
    return divergences


def _as_known_species(batch: Batch, is_known: np.ndarray, taxonomy: Taxonomy) -> Batch:
    """Give the probability that some sequences are of a new species to the known species of the same genus."""
    genera = taxonomy.ancestors(Rank.SUBGENUS)
    is_genus = np.isin(np.arange(len(genera)), genera[taxonomy.ranks == Rank.SPECIES])

    def without_new_species(posterior: Posterior) -> Posterior:
        reads, nodes = posterior.reads, posterior.nodes
        is_new = is_known[reads] & (nodes >= len(taxonomy)) & is_genus[nodes]
        _, genus_of = np.unique(reads * (len(genera) + 1) + genera[nodes], return_inverse=True)
        totals = np.bincount(genus_of, posterior.mass)[genus_of]
        known = np.bincount(genus_of, np.where(is_new, 0, posterior.mass))[genus_of]
        kept = np.flatnonzero(~is_new | (known == 0))
        scales = np.divide(totals, known, out=np.ones(len(known)), where=known > 0)
        return posterior.merged(reads[kept], nodes[kept], (posterior.mass * scales)[kept])

    batch = batch._replace(posterior=without_new_species(batch.posterior))
    if batch.unaided:
        unaided = without_new_species(batch.unaided)
        batch = batch._replace(find_unaided=lambda: unaided)
    return batch


def in_batches(items: np.ndarray, size: int, n_threads: int) -> list[np.ndarray]:
    """Split items into batches of at most this size, and into at least one for each thread. None is empty."""
    n_batches = min(max(-(-len(items) // size), n_threads), len(items))
    return np.array_split(items, n_batches) if n_batches else []
