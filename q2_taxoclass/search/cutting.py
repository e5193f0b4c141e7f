"""Cutting a reference to an amplicon: at the primer sites, or else by alignment to those that have them."""

import numpy as np

from q2_taxoclass.core.sequences import Sequences, least_bases, rows_of
from q2_taxoclass.runtime.progress import progress
from q2_taxoclass.runtime.threads import thread_map
from q2_taxoclass.search.index import Index
from q2_taxoclass.search.primers import N_SAMPLED, SURE_IDENTITY, Amplicons, Primers

BATCH_SIZE = 1024
N_TEMPLATES = 20_000  # amplicons that the other sequences are aligned to. Their index takes a second to build.
N_HITS = 16
MIN_IDENTITY = 0.7  # Unrelated sequences align at under 0.6.
# Of the template. A taxon that is left out hands its reads to a relative, so even half of its amplicon is kept.
MIN_COVERAGE = 0.5
UNUSUAL_LENGTH = 2  # times the median, or a half. Such an amplicon may come from a chance site, so it is aligned.


def cut_to_amplicons(sequences: Sequences, pool: list[Primers], n_jobs: int | str) -> tuple[np.ndarray, Sequences, int]:
    """Like `cut_to_amplicon`, for several pairs. A sequence is listed once for each different amplicon that it has."""
    if len(pool) == 1:
        return cut_to_amplicon(sequences, pool[0], n_jobs)
    kept, parts, n_aligned = zip(*(cut_to_amplicon(sequences, primers, n_jobs) for primers in pool), strict=True)
    sources, amplicons = np.concatenate(kept), Sequences.join(parts)
    firsts = np.unique(np.c_[sources.astype(np.uint64), amplicons.digests()[:, 0]], axis=0, return_index=True)[1]
    return sources[firsts], amplicons.take(firsts), max(n_aligned)


def cut_to_amplicon(sequences: Sequences, primers: Primers, n_jobs: int | str) -> tuple[np.ndarray, Sequences, int]:
    """Return which sequences hold the amplicon, their amplicons, and how many were cut by alignment."""
    every = np.arange(len(sequences))
    with progress("Finding primers", "sequences", len(sequences)) as advance:
        parts = []
        for part in thread_map(
            lambda batch: primers.find(sequences.take(batch), SURE_IDENTITY, each=True), _batches(every), n_jobs
        ):
            parts.append(part)
            advance(len(part.starts))
    amplicons = Amplicons(*map(np.concatenate, zip(*parts, strict=True)))
    lengths = amplicons.ends - amplicons.starts
    with_sites = lengths >= least_bases(int(np.percentile(lengths[lengths > 0], 95)) if lengths.any() else 0)
    sample = sequences.take(np.random.default_rng(0).permutation(every)[:N_SAMPLED])
    primers.check(sample, len(sequences), int(with_sites.sum()), "both", SURE_IDENTITY)

    median = np.median(lengths[with_sites])
    usual = with_sites & (median / UNUSUAL_LENGTH < lengths) & (lengths < median * UNUSUAL_LENGTH)
    amplicons.ends[~with_sites] = 0
    templates, pending = amplicons.cut(sequences, every[usual][:: 1 + usual.sum() // N_TEMPLATES]), every[~usual]
    if len(pending):
        index = Index.build(templates, np.arange(len(templates)))
        batches = _batches(pending)
        with progress("Aligning sequences without primer sites", "sequences", len(pending)) as advance:
            placed = thread_map(lambda batch: _place(sequences.take(batch), index), batches, n_jobs)
            for batch, part in zip(batches, placed, strict=True):
                for column, values in zip(amplicons, part, strict=True):
                    column[batch[part.found]] = values[part.found]
                advance(len(batch))
    kept = every[amplicons.found]
    return kept, amplicons.cut(sequences, kept), len(kept) - int(with_sites.sum())


def _place(sequences: Sequences, templates: Index) -> Amplicons:
    """Return the stretch of each sequence that aligns to most of some templates, on either strand.

    Its ends are the medians over those templates, because one template's may be off by a gap near its primer site.
    """
    n = len(sequences)
    placed = Amplicons(np.zeros(n, np.int64), np.zeros(n, np.int64), np.zeros(n, bool))
    for is_reverse in False, True:
        pending = np.flatnonzero(~placed.found)
        hits = templates.search(sequences.take(pending, np.full(len(pending), is_reverse)), N_HITS)
        table, identity = hits.table, hits.identity
        coverage = (table["reference_end"] - table["reference_start"]) / np.diff(templates.offsets)[table["reference"]]
        good = np.flatnonzero((identity >= MIN_IDENTITY) & (coverage >= MIN_COVERAGE))
        owners = pending[rows_of(hits.offsets)[good]]
        found, firsts, n_good = np.unique(owners, return_index=True, return_counts=True)
        for column, name in (placed.starts, "read_start"), (placed.ends, "read_end"):
            positions = table[name][good]
            column[found] = positions[np.lexsort((positions, owners))][firsts + n_good // 2]
        placed.is_reverse[found] = is_reverse
    return placed


def _batches(indices: np.ndarray) -> list[np.ndarray]:
    return np.array_split(indices, 1 + len(indices) // BATCH_SIZE)
