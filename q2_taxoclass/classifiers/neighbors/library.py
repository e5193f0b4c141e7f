"""The reference sequences, and what a search of them says about a read."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.naive_bayes import ALPHA, KMER_SIZE, Likelihoods, count_kmers
from q2_taxoclass.core.arrays import Arrays
from q2_taxoclass.core.sequences import MAX_LENGTH, Sequences, offsets_of, owners_of

WIDTHS = np.array([0.7, 2.0, 6.0])  # edits
FULLY_INDEXED = 3e6  # bases; the index of a larger reference samples its k-mers
MIN_SAMPLED = 0.25
FAVOUR_RANGE = 30  # nats of prior that count as much as all of a read's seeds
BREAK, ANY_BASE = b"\0", b"\x0f"


class Evidence(NamedTuple):
    """Entry j, for j in range(offsets[i], offsets[i + 1]), compares read i with taxa[j]."""

    spans: np.ndarray  # for each read, the bases that were compared
    offsets: np.ndarray
    taxa: np.ndarray
    distances: np.ndarray  # edits to the taxon's nearest sequence
    densities: np.ndarray  # for each of WIDTHS, the logarithm of how many of its sequences are about as near as that
    log_likelihoods: np.ndarray  # under naive Bayes
    sizes: np.ndarray  # the taxon's number of sequences

    @property
    def reads(self) -> np.ndarray:
        return owners_of(self.offsets)

    @classmethod
    def join(cls, parts: list["Evidence"]) -> "Evidence":
        joined = cls(*map(np.concatenate, zip(*parts, strict=True)))
        return joined._replace(offsets=offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])))

    def least(self, values: np.ndarray) -> np.ndarray:
        """Return, for each entry, the least value among the entries of its read."""
        sizes = np.diff(self.offsets)
        return np.minimum.reduceat(values, self.offsets[:-1][sizes > 0]).repeat(sizes[sizes > 0])


def collect(sequences: Sequences, taxa: np.ndarray, n_taxa: int, n_jobs: int | str) -> Arrays:
    """Return the arrays of a Library: each taxon's distinct sequences and their copies, and its k-mer counts."""
    _, firsts, copies = np.unique(
        np.column_stack([taxa.astype(np.uint64), sequences.digests()]), axis=0, return_index=True, return_counts=True
    )
    distinct = sequences.take(firsts)
    arrays = {"taxa": taxa[firsts].astype(np.int32), "copies": copies.astype(np.int32), **vars(distinct)}
    return arrays | count_kmers(sequences, taxa, n_taxa, KMER_SIZE, n_jobs)


class Library:
    def __init__(self, arrays: Arrays) -> None:
        from q2_taxoclass.classifiers.kernels.search import build_index

        self.taxa, self.copies = arrays["taxa"], arrays["copies"]
        self.sizes = np.bincount(self.taxa, self.copies, len(arrays["starts"]) - 1)
        self.lengths = np.diff(arrays["offsets"])
        self.likelihoods = Likelihoods(arrays, ALPHA)
        sampled = np.clip(np.cbrt(FULLY_INDEXED / len(arrays["bases"])), MIN_SAMPLED, 1)
        self.index = build_index(arrays["bases"], arrays["offsets"], float(sampled))

    def search(self, reads: Sequences, log_prior: np.ndarray, hidden: np.ndarray | None = None) -> Evidence:
        """Compare each read with the taxa near it, except read i with those in range(*hidden[i])."""
        from q2_taxoclass.classifiers.kernels.search import nearest, pool_hits
        from q2_taxoclass.core.kernels.hashing import hashed_kmers

        # A sequence can matter from further away if it stands for much of the prior.
        worth = log_prior - np.log(self.sizes.clip(min=1))
        favour = (1 + (worth - worth.max()) / FAVOUR_RANGE).clip(min=0).astype(np.float32)[self.taxa]
        skipped = np.zeros((len(reads), 2), np.int64) if hidden is None else np.searchsorted(self.taxa, hidden)
        joined = reads if reads.bases.all() else Sequences.pack(self._join(read, favour) for read in reads)
        hits = nearest(*joined.arrays, self.index, favour, skipped)
        spans, offsets, taxa, *pooled = pool_hits(joined.lengths, *hits, self.lengths, self.taxa, self.copies, WIDTHS)
        log_likelihoods = self.likelihoods.of(hashed_kmers(*reads.arrays, KMER_SIZE), offsets, taxa)
        return Evidence(spans, offsets, taxa, pooled[0], pooled[1], log_likelihoods, self.sizes[taxa])

    def _join(self, read: bytes, favour: np.ndarray) -> bytes:
        """Fill the break in an unmerged pair with as many Ns as the reference nearest to both halves has there."""
        from q2_taxoclass.classifiers.kernels.search import nearest

        first, is_pair, second = read.partition(BREAK)
        if not is_pair:
            return read
        ends, hits = nearest(*Sequences.pack([first, second]).arrays, self.index, favour, np.zeros((2, 2), np.int64))
        left, right = np.split(hits, ends[1:2])
        _, i, j = np.intersect1d(left[:, 0], right[:, 0], return_indices=True)
        shift = 0 if not len(i) else int((right[j, 2] - left[i, 2])[(left[i, 1] + right[j, 1]).argmin()])
        if not 0 < shift < MAX_LENGTH - len(second):
            return max(first, second, key=len)
        return first.ljust(shift, ANY_BASE) + second[max(len(first) - shift, 0) :]
