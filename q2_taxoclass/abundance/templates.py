"""A sample's own abundant sequences. They name the noisy reads that match them, and are its chimeras' parents."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.abundance.consensus import N_READS, consensus_of
from q2_taxoclass.abundance.evidence import Evidence, nats_per_edit
from q2_taxoclass.abundance.mixture import ERRORS_PER_GAP, Mixture
from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.pipeline.scoring import Scoring
from q2_taxoclass.runtime.threads import thread_map
from q2_taxoclass.search.hits import Hidden
from q2_taxoclass.search.index import Index

MIN_READS, MAX_TEMPLATES = 4, 400
N_HITS = 16
MIN_EDITS = 3  # A read that is nearer to a reference is no chimera, and needs no template to name it.
VARIATION = 0.005  # edits per base, within which the 16S genes of one genome are one template
SECOND = (
    0.012  # substitutions per base by which a taxon's furthest reads must exceed its nearest to be another organism
)
NOISE_PER_GAP = 30  # times the error rate
PARENT_FOLD = 1.5  # A parent has at least so many times the reads of its chimera.
# A mosaic of templates must save so many edits for each join, plus so many times the root of its remaining edits.
JOIN_COST, JOIN_NOISE = 3, 0.5
SPREAD = 3.5  # times the root of its expected errors, by which a read may exceed them and still be of a template


class Fit(NamedTuple):
    """How each of some reads matches the templates."""

    templates: np.ndarray  # the nearest, or -1
    edits: np.ndarray  # to it
    gaps: np.ndarray
    mosaic_edits: np.ndarray  # to the best mosaic of several, if that is worth its joins, and else infinity


class Templates(NamedTuple):
    sequences: Sequences
    of_reads: np.ndarray  # for each distinct read, its template, or -1
    is_chimera: np.ndarray


def find_templates(
    evidence: Evidence, mixture: Mixture, copies: np.ndarray, scoring: Scoring, n_jobs: int
) -> Templates:
    reads, n_reads = evidence.reads, len(copies)
    found = Templates(Sequences.pack([]), np.full(n_reads, -1), np.zeros(n_reads, bool))
    doubtful = np.flatnonzero((reads.rows >= 0) & (reads.divergences * reads.lengths >= MIN_EDITS))
    if not len(doubtful):
        return found
    members, sizes = _candidates(evidence, mixture, copies, scoring.taxonomy.n_ranks)
    if not members:
        return found
    sequences, sizes, own_errors = _distinct(
        consensuses(evidence, members, copies, n_jobs), sizes, scoring, mixture.error_rate
    )
    if not len(sequences):
        return found
    index = Index.build(sequences, np.arange(len(sequences)))
    parts = thread_map(lambda batch: _fit(index, batch[1]), evidence.stretches(doubtful), n_jobs)
    fit = Fit(*map(np.concatenate, zip(*parts, strict=True)))

    lengths, nearest = reads.lengths[doubtful], (reads.divergences * reads.lengths)[doubtful]
    # The reads of an abundant template need not be quite as near to it as to the taxon that they would get otherwise.
    slack = np.log(sizes[fit.templates]) / nats_per_edit(reads.divergences[doubtful]) + own_errors[fit.templates]
    otherwise = nearest + mixture.excess[reads.rows[doubtful]] + slack
    expected = np.maximum(_errors_per_gap(fit.edits, fit.gaps) * fit.gaps, mixture.error_rate * lengths)
    limits = expected + SPREAD * np.sqrt(expected) + VARIATION * lengths
    # Errors must explain the rest of a chimera, unless no single reference comes near its mosaic.
    is_clear = fit.mosaic_edits <= nearest - 2 * (JOIN_COST + JOIN_NOISE * np.sqrt(nearest))
    found.is_chimera[doubtful] = is_clear | (fit.mosaic_edits <= np.minimum(otherwise, limits + JOIN_COST))
    is_matched = (fit.edits <= np.minimum(otherwise, limits)) & ~found.is_chimera[doubtful]
    found.of_reads[doubtful[is_matched]] = fit.templates[is_matched]
    return found._replace(sequences=sequences)


def consensuses(evidence: Evidence, members: list[np.ndarray], copies: np.ndarray, n_jobs: int) -> Sequences:
    """Return the consensus of each list of distinct reads."""
    wanted = np.unique(np.concatenate(members))
    stretches = {
        read: bases
        for some, batch in evidence.stretches(wanted)
        for read, bases in zip(some.tolist(), batch, strict=True)
    }
    return Sequences.pack(
        thread_map(
            lambda some: consensus_of([stretches[read] for read in some.tolist()], copies[some]), members, n_jobs
        )
    )


def noise_per_gap(error_rate: float) -> float:
    """The consensus of very noisy reads keeps some errors, and its gaps show how many."""
    return min(error_rate * NOISE_PER_GAP, ERRORS_PER_GAP)


def _errors_per_gap(edits: np.ndarray, gaps: np.ndarray) -> float:
    """Reads differ in quality, and their gaps show it. The better half of them say how many errors go with each."""
    ratios = edits[has_gaps] / gaps[has_gaps] if (has_gaps := (gaps > 0) & np.isfinite(edits)).any() else [0]
    return float(np.quantile(ratios, 0.4))


def _candidates(
    evidence: Evidence, mixture: Mixture, copies: np.ndarray, n_ranks: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the reads of each likely template, and how many reads it stands for, the most abundant first.

    The reads of a taxon give one from those that match it best, and another if the worst are much further.
    """
    reads, used = evidence.reads, np.flatnonzero(evidence.reads.rows >= 0)
    rows, divergences, gap_rates = reads.rows[used], reads.divergences[used], reads.gap_rates[used]
    surplus = divergences - _errors_per_gap(divergences, gap_rates) * gap_rates * (
        2 * np.count_nonzero(gap_rates) > len(used)
    )
    keys = mixture.likeliest[rows] * np.int64(n_ranks + 1) + evidence.known_depths[rows] * (
        mixture.error_rate < VARIATION
    )
    order = np.lexsort((surplus + divergences, -copies[used], keys))
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    sizes, ends, candidates = np.add.reduceat(copies[used[order]], starts), np.append(starts[1:], len(order)), []
    for group in np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes >= MIN_READS), MAX_TEMPLATES)]:
        own = order[starts[group] : ends[group]]
        best = own[: min(max(len(own) // 2, 2 * MIN_READS), N_READS)]
        level = np.median(surplus[best])
        far = own[surplus[own] > level + SECOND]
        if len(far) >= MIN_READS and 2 * len(far) < len(own) + len(best):
            far = far[np.argsort(abs(surplus[far] - np.median(surplus[far])) + divergences[far], kind="stable")]
            candidates.append((copies[used[far]].sum(), used[far[:N_READS]]))
        candidates.append((sizes[group] - copies[used[far]].sum() / 2, used[best]))
    candidates.sort(key=lambda candidate: -candidate[0])
    return [members for _, members in candidates], np.array([size for size, _ in candidates])


def _distinct(
    sequences: Sequences, sizes: np.ndarray, scoring: Scoring, error_rate: float
) -> tuple[Sequences, np.ndarray, np.ndarray]:
    """Drop the candidates that are junk, nearly the same as a more abundant one, or a chimera of more abundant ones.

    Return the others, their sizes, and about how many errors each has.
    """
    every, index = np.arange(len(sequences)), Index.build(sequences, np.arange(len(sequences)))
    spans, ends = np.column_stack([every, every]).astype(np.int32), np.full(len(every), len(every))
    twins = _fit(index, sequences, Hidden(spans, every, ends, False))
    parents = _fit(index, sequences, Hidden(spans, np.searchsorted(-sizes, -PARENT_FOLD * sizes, "right"), ends, False))
    batch, lengths = scoring.score(sequences), sequences.lengths
    nearest, gap_rates = np.zeros((2, len(every)))
    if batch.alignments and batch.alignments.distances:
        nearest[batch.located.on_target], gap_rates[batch.located.on_target] = batch.alignments.distances()[-2:]
    per_gap = noise_per_gap(error_rate)
    apart, noise = twins.edits - per_gap * twins.gaps, per_gap * parents.gaps
    # A twin stays if it is a reference's own sequence, since two species of one sample may differ by a few bases.
    is_twin = (apart <= VARIATION * lengths) & ((apart < MIN_EDITS) | (nearest * lengths >= MIN_EDITS))
    is_mosaic = parents.mosaic_edits <= np.minimum(nearest * lengths + JOIN_COST, (parents.edits + noise) / 2)
    kept = np.flatnonzero(batch.located.on_target & ~batch.is_chimera & ~is_twin & ~is_mosaic)
    return sequences.take(kept), sizes[kept], (per_gap * gap_rates * lengths)[kept]


def _fit(index: Index, reads: Sequences, hidden: Hidden | None = None) -> Fit:
    from q2_taxoclass.abundance.kernels.mosaics import fit_mosaics

    hits, n_reads = index.search(reads, N_HITS, compare=True, hidden=hidden), len(reads)
    fit = Fit(np.full(n_reads, -1), np.full(n_reads, np.inf), hits.gaps.astype(float), np.full(n_reads, np.inf))
    fit_mosaics(hits, reads.lengths, fit, *np.empty((2, np.diff(hits.offsets).max(initial=0))))
    return fit
