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
from q2_taxoclass.search.hits import Hits

MIN_KNOWN_PROBABILITY = 0.1  # Below this, a sequence is clearly of no taxon that the reference has.
# The copies of a long gene in one genome differ by up to this share of their bases, and their consensus is none of
# them. So a template that is so near to a reference is not of a new species.
GENOME_DIVERGENCE = 0.006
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
    may_be_known: bool  # whether it may be of a taxon that the reference has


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
        self._classify(chosen, lambda some: self.scoring.score(reads.take(some)), results)

    def classify_templates(self, templates: Sequences, sizes: np.ndarray, error_rate: float) -> Classified:
        """`sizes` has the reads of each template."""
        most_errors = error_rate * np.maximum(kept_by_consensus(sizes), SYSTEMATIC_SHARE)

        def score(some: np.ndarray) -> Batch:
            batch = self.scoring.score(templates.take(some))
            return _as_known_species(batch, _are_near_a_reference(batch, most_errors[some]), self.scoring.taxonomy)

        results = Classified.blank(len(templates))
        self._classify(np.arange(len(templates)), score, results)
        return results

    def _classify(self, chosen: np.ndarray, score: Callable[[np.ndarray], Batch], results: Classified) -> None:
        def work(some: np.ndarray) -> tuple[np.ndarray, Classified]:
            return some, self._results_of(score(some))

        for some, found in thread_map(work, in_batches(chosen, self.scoring.reads_per_batch, self.n_jobs), self.n_jobs):
            for values, new_values in zip(results, found, strict=True):
                values[some] = new_values

    def _results_of(self, batch: Batch) -> Classified:
        taxonomy = self.scoring.taxonomy
        n_sequences = len(batch.located.on_target)
        results = Classified.blank(n_sequences)
        if batch.alignments:
            hits = _nearest_hits(batch.alignments.hits)
            aligned = np.flatnonzero(batch.located.on_target)[np.diff(batch.alignments.hits.offsets) > 0]
            results.identities[aligned] = hits.identity
            results.references["reference"][aligned] = hits.table["reference"]
            results.references["diagonal"][aligned] = hits.table["diagonal"]

        unaided = batch.unaided or batch.posterior
        results.best_taxa[:] = np.where(batch.is_chimera, -1, unaided.best(taxonomy))
        known = np.bincount(unaided.reads, np.where(unaided.nodes < len(taxonomy), unaided.mass, 0), n_sequences)

        calls = decide(batch, self.scoring, self.settings)
        columns = (calls.clades, calls.groups, calls.reasons, calls.candidates, known >= MIN_KNOWN_PROBABILITY)
        rows = zip(self.scoring.text.labels(calls), *(column.tolist() for column in columns), strict=True)
        results.calls[:] = np.fromiter(map(self._shared_call, rows), object, n_sequences)
        return results

    def _shared_call(self, fields: tuple[object, ...]) -> Call:
        call = self._calls.get(fields)
        if call is None:
            call = Call._make(fields)
            call = self._calls[fields] = call._replace(reason=Reason(call.reason))
        return call


def _are_near_a_reference(batch: Batch, most_errors: np.ndarray) -> np.ndarray:
    """Mark the templates that one genome's variation and their own errors could set so far from their reference."""
    assert batch.alignments
    hits = batch.alignments.hits
    has_hits = np.diff(hits.offsets) > 0
    aligned = np.flatnonzero(batch.located.on_target)[has_hits]
    lengths = batch.located.stretches.lengths[has_hits]
    errors = np.minimum(ERRORS_PER_GAP * hits.gaps[has_hits] / lengths, most_errors[aligned])
    divergences = 1 - _nearest_hits(hits).identity - errors
    is_near = np.zeros(len(most_errors), bool)
    is_near[aligned] = (divergences <= GENOME_DIVERGENCE) & (lengths >= LONG_SEQUENCE)
    return is_near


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


def _nearest_hits(hits: Hits) -> Hits:
    """Return the hits with only the one that scores best in the table, for each read that has any."""
    starts = hits.offsets[:-1][np.diff(hits.offsets) > 0]
    scores = hits.table["score"]
    best_scores = np.maximum.reduceat(scores, starts)
    best = np.flatnonzero(scores == best_scores.repeat(np.diff(starts, append=len(scores))))
    return hits._replace(table=hits.table[best[np.searchsorted(best, starts)]])


def in_batches(items: np.ndarray, size: int, n_threads: int) -> list[np.ndarray]:
    """Split items into batches of at most this size, and into at least one for each thread. None is empty."""
    n_batches = min(max(-(-len(items) // size), n_threads), len(items))
    return np.array_split(items, n_batches) if n_batches else []
