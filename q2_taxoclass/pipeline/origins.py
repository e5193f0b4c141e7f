"""Telling whether a 16S read comes from a bacterium, an archaeon, a chloroplast or a mitochondrion."""

from functools import cache, cached_property

import numpy as np

from q2_taxoclass.core.sequences import Sequences, encode, ranges
from q2_taxoclass.data.outgroups import Origin, Outgroups, read_outgroups
from q2_taxoclass.search.hits import Hidden, Hits
from q2_taxoclass.search.index import Index

INDEX_STEP = 4  # One k-mer in so many is indexed, since the index is built in every run that needs it.
N_HITS = 8  # genes that are aligned to a read. Only the nearest counts.


class KnownOrigins:
    """Genes whose origin is known, ready to be compared with reads: roughly by k-mers, or by alignment."""

    def __init__(self, outgroups: Outgroups) -> None:
        from q2_taxoclass.pipeline.kernels.origins import KMER_SIZE, mark_kmers

        self.genes = Sequences.pack(map(encode, outgroups.sequences))
        self.origins = np.array(outgroups.origins, np.int32)
        self.kmer_size = KMER_SIZE
        self._table = np.zeros(4**KMER_SIZE, np.uint8)
        mark_kmers(*self.genes.arrays, self.origins, np.empty(self.genes.lengths.max(), np.int64), self._table)

    def shared_kmers(self, reads: Sequences, step: int = 1) -> np.ndarray:
        """Return float[n_reads, n_origins]: the share of each read's k-mers, one in `step`, that each origin has."""
        from q2_taxoclass.pipeline.kernels.origins import count_shared

        counts = np.zeros((len(reads), len(Origin)), np.int32)
        count_shared(*reads.arrays, step, self._table, counts)
        n_kmers = (reads.lengths - self.kmer_size) // step + 1
        return counts / n_kmers.clip(min=1)[:, None]

    def nearest(self, reads: Sequences, origins: np.ndarray, is_inverted: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the origin of each read's nearest gene and their similarity, or -1 and 0.

        A read does not see the genes of its value in `origins`. If `is_inverted`, it sees only those.
        """
        spans = np.column_stack([self.origins, self.origins])
        starts = origins.astype(np.int64)
        hits = self._index.search(reads, N_HITS, hidden=Hidden(spans, starts, starts + 1, is_inverted))
        genes, similarity = nearest_references(hits, np.arange(len(reads)), reads.lengths)
        return np.where(genes >= 0, self.origins[genes], -1), similarity

    @cached_property
    def _index(self) -> Index:
        return Index.build(self.genes, np.arange(len(self.genes)), step=INDEX_STEP)


@cache
def shipped_origins() -> KnownOrigins:
    return KnownOrigins(read_outgroups())


def nearest_references(hits: Hits, reads: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the nearest reference of each of these reads or -1, and their similarity.

    The similarity is the share of all the read's bases that match, so a hit that covers little of it is not near.
    """
    rows, entries = ranges(hits.offsets[reads], hits.offsets[reads + 1])
    n_matches = hits.table["read_end"][entries] - hits.table["read_start"][entries] - hits.table["distance"][entries]
    most = np.zeros(len(reads), n_matches.dtype)
    np.maximum.at(most, rows, n_matches)
    is_nearest = n_matches == most[rows]
    references = np.full(len(reads), -1, np.int32)
    np.maximum.at(references, rows[is_nearest], hits.table["reference"][entries[is_nearest]])
    return references, most / lengths.clip(min=1)
