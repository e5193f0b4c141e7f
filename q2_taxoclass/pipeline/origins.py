"""Telling whether a 16S read comes from a bacterium, an archaeon, a chloroplast or a mitochondrion."""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.sequences import Sequences, encode, ranges
from q2_taxoclass.data.outgroups import Origin, Outgroups, read_outgroups
from q2_taxoclass.search.hits import Hidden, Hits
from q2_taxoclass.search.index import Index

INDEX_STEP = 4  # One k-mer in so many is indexed, since the index is built in every run that needs it.
N_HITS = 8  # genes that are aligned to a read. Only the nearest counts.


class NearestHits(NamedTuple):
    """For each of some reads"""

    rows: np.ndarray  # the row of its nearest hit in the hits' table, or -1
    similarity: np.ndarray  # the share of all its bases that match, so a hit that covers little of it is not near


class NearestGenes(NamedTuple):
    """For each of some reads. A read without any hit has the origin -1, and zeros otherwise."""

    origins: np.ndarray
    similarity: np.ndarray
    starts: np.ndarray  # where the read lies on that gene, as shares of the gene's length
    ends: np.ndarray


class KnownOrigins:
    """Genes whose origin is known, ready to be compared with reads: roughly by k-mers, or by alignment."""

    def __init__(self, outgroups: Outgroups) -> None:
        from q2_taxoclass.pipeline.kernels.origins import KMER_SIZE, mark_kmers
        from q2_taxoclass.runtime.vectors import aligned_zeros

        self.genes = Sequences.pack(map(encode, outgroups.sequences))
        self.origins = np.array(outgroups.origins, np.int32)
        self.kmer_size = KMER_SIZE
        self._table = aligned_zeros((4**KMER_SIZE,), np.uint8)
        mark_kmers(*self.genes.arrays, self.origins, np.empty(self.genes.lengths.max(), np.int64), self._table)

    def shared_kmers(self, reads: Sequences, step: int = 1) -> np.ndarray:
        """Return float[n_reads, n_origins]: the share of each read's k-mers, one in `step`, that each origin has."""
        from q2_taxoclass.pipeline.kernels.origins import count_shared

        counts = np.zeros((len(reads), len(Origin)), np.int32)
        count_shared(*reads.arrays, step, self._table, np.empty(reads.lengths.max(initial=0), np.int64), counts)
        n_kmers = (reads.lengths - self.kmer_size) // step + 1
        return counts / n_kmers.clip(min=1)[:, None]

    def nearest(self, reads: Sequences, origins: np.ndarray, is_inverted: bool) -> NearestGenes:
        """Align reads to the genes that are not of their value in `origins`, or if `is_inverted` to those that are."""
        spans = np.column_stack([self.origins, self.origins])
        origins = origins.astype(np.int64)
        hits = self._index.search(reads, N_HITS, hidden=Hidden(spans, origins, origins + 1, is_inverted))
        rows, similarity = nearest_hits(hits, np.arange(len(reads)), reads.lengths)

        nearest = NearestGenes(np.full(len(reads), -1), similarity, np.zeros(len(reads)), np.zeros(len(reads)))
        has_hit = rows >= 0
        found = hits.table[rows[has_hit]]
        lengths = self.genes.lengths[found["reference"]]
        nearest.origins[has_hit] = self.origins[found["reference"]]
        nearest.starts[has_hit] = found["reference_start"] / lengths
        nearest.ends[has_hit] = found["reference_end"] / lengths
        return nearest

    @cached_property
    def _index(self) -> Index:
        return Index.build(self.genes, np.arange(len(self.genes)), step=INDEX_STEP)


@cache
def shipped_origins() -> KnownOrigins:
    return KnownOrigins(read_outgroups())


def nearest_hits(hits: Hits, reads: np.ndarray, lengths: np.ndarray) -> NearestHits:
    """Find the hit with most matching bases for each of these reads, which have these lengths."""
    rows, entries = ranges(hits.offsets[reads], hits.offsets[reads + 1])
    n_matches = hits.table["read_end"][entries] - hits.table["read_start"][entries] - hits.table["distance"][entries]
    most = np.zeros(len(reads), n_matches.dtype)
    np.maximum.at(most, rows, n_matches)
    is_nearest = n_matches == most[rows]
    nearest = np.full(len(reads), -1)
    np.maximum.at(nearest, rows[is_nearest], entries[is_nearest])
    return NearestHits(nearest, most / lengths.clip(min=1))
