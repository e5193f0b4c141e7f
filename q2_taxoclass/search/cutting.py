"""Cutting a reference to an amplicon: at the primer sites, or else by alignment to those that have them."""

from typing import NamedTuple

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
# The share of a template that a sequence must cover. The reads of a taxon that is left out would go to a relative, so
# even half of its amplicon is kept.
MIN_COVERAGE = 0.5
UNUSUAL_LENGTH = 2  # times the median, or a half. Such an amplicon may come from a chance site, so it is aligned.


class Cut(NamedTuple):
    """A reference that has been cut to its amplicons."""

    sources: np.ndarray  # the sequence that each amplicon is from
    amplicons: Sequences
    n_aligned: int  # of those sequences, which lack a primer site and were cut by alignment


def cut_to_amplicons(sequences: Sequences, pool: list[Primers], n_jobs: int | str) -> Cut:
    """Like `cut_to_amplicon`, for several pairs. A sequence is listed once for each different amplicon that it has."""
    cuts = [cut_to_amplicon(sequences, primers, n_jobs) for primers in pool]
    if len(cuts) == 1:
        return cuts[0]
    sources = np.concatenate([cut.sources for cut in cuts])
    amplicons = Sequences.join([cut.amplicons for cut in cuts])
    keys = np.column_stack([sources.astype(np.uint64), amplicons.digests()[:, 0]])
    _, firsts = np.unique(keys, axis=0, return_index=True)
    return Cut(sources[firsts], amplicons.take(firsts), max(cut.n_aligned for cut in cuts))


def cut_to_amplicon(sequences: Sequences, primers: Primers, n_jobs: int | str) -> Cut:
    """Cut each sequence at its primer sites, or if it lacks one, where it aligns to the amplicons of the others."""
    amplicons = _find_sites(sequences, primers, n_jobs)
    lengths = amplicons.ends - amplicons.starts
    usual_length = int(np.percentile(lengths[lengths > 0], 95)) if lengths.any() else 0
    has_sites = lengths >= least_bases(usual_length)
    n_with_sites = int(has_sites.sum())
    amplicons.ends[~has_sites] = 0

    sampled = np.random.default_rng(0).permutation(len(sequences))[:N_SAMPLED]
    primers.check(sequences.take(sampled), len(sequences), n_with_sites, "both", SURE_IDENTITY)

    median = np.median(lengths[has_sites])
    is_usual = has_sites & (median / UNUSUAL_LENGTH < lengths) & (lengths < median * UNUSUAL_LENGTH)
    if not is_usual.all():
        usual = np.flatnonzero(is_usual)
        templates = amplicons.cut(sequences, usual[:: 1 + len(usual) // N_TEMPLATES])
        _place_by_alignment(sequences, np.flatnonzero(~is_usual), templates, n_jobs, amplicons)
    sources = np.flatnonzero(amplicons.found)
    return Cut(sources, amplicons.cut(sequences, sources), len(sources) - n_with_sites)


def _find_sites(sequences: Sequences, primers: Primers, n_jobs: int | str) -> Amplicons:
    def find(batch: np.ndarray) -> Amplicons:
        return primers.find(sequences.take(batch), SURE_IDENTITY, each=True)

    parts = []
    with progress("Finding primers", "sequences", len(sequences)) as advance:
        for part in thread_map(find, _batches(np.arange(len(sequences))), n_jobs):
            parts.append(part)
            advance(len(part.starts))
    return Amplicons(*map(np.concatenate, zip(*parts, strict=True)))


def _place_by_alignment(
    sequences: Sequences, pending: np.ndarray, templates: Sequences, n_jobs: int | str, amplicons: Amplicons
) -> None:
    """Replace the amplicons of those pending sequences that align to the templates."""
    index = Index.build(templates, np.arange(len(templates)))
    batches = _batches(pending)
    with progress("Aligning sequences without primer sites", "sequences", len(pending)) as advance:
        parts = thread_map(lambda batch: _place(sequences.take(batch), index), batches, n_jobs)
        for batch, part in zip(batches, parts, strict=True):
            placed = batch[part.found]
            amplicons.starts[placed] = part.starts[part.found]
            amplicons.ends[placed] = part.ends[part.found]
            amplicons.is_reverse[placed] = part.is_reverse[part.found]
            advance(len(batch))


def _place(sequences: Sequences, templates: Index) -> Amplicons:
    """Return the stretch of each sequence that aligns to most of some templates, on either strand.

    Its ends are the medians over those templates, because one template's may be off by a gap near its primer site.
    """
    n_sequences = len(sequences)
    placed = Amplicons(np.zeros(n_sequences, np.int64), np.zeros(n_sequences, np.int64), np.zeros(n_sequences, bool))
    template_lengths = np.diff(templates.offsets)
    for is_reverse in False, True:
        pending = np.flatnonzero(~placed.found)
        hits = templates.search(sequences.take(pending, np.full(len(pending), is_reverse)), N_HITS)
        table = hits.table
        coverage = (table["reference_end"] - table["reference_start"]) / template_lengths[table["reference"]]
        is_good = (hits.identity >= MIN_IDENTITY) & (coverage >= MIN_COVERAGE)
        rows = pending[rows_of(hits.offsets)[is_good]]
        found = np.unique(rows)
        placed.starts[found] = _medians(table["read_start"][is_good], rows)
        placed.ends[found] = _medians(table["read_end"][is_good], rows)
        placed.is_reverse[found] = is_reverse
    return placed


def _medians(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the upper median of the values of each row that has any. The rows are in rising order."""
    _, firsts, counts = np.unique(rows, return_index=True, return_counts=True)
    in_order = values[np.lexsort((values, rows))]
    return in_order[firsts + counts // 2]


def _batches(indices: np.ndarray) -> list[np.ndarray]:
    return np.array_split(indices, 1 + len(indices) // BATCH_SIZE)
