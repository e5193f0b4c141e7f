"""Counting the k-mers that a read shares with the genes of each origin."""

import numpy as np
from numpy import uint64

from q2_taxoclass.core.kernels.sequences import TWO_BIT, write_kmers
from q2_taxoclass.runtime.jit import filling_kernel
from q2_taxoclass.runtime.vectors import prefetch

KMER_SIZE = 12  # The outgroups hold about one in twenty of all such k-mers.


@filling_kernel
def mark_kmers(
    bases: np.ndarray, offsets: np.ndarray, origins: np.ndarray, kmers: np.ndarray, table: np.ndarray
) -> None:
    """Set the bit of each gene's origin in table[k-mer], for all its k-mers. `kmers` has room for those of one gene."""
    for gene, origin in enumerate(origins):
        n_kmers = write_kmers(bases[offsets[gene] : offsets[gene + 1]], KMER_SIZE, kmers)
        for kmer in kmers[:n_kmers]:
            if kmer >= 0:
                table[kmer] |= 1 << origin


@filling_kernel
def count_shared(
    bases: np.ndarray, offsets: np.ndarray, step: int, table: np.ndarray, kmers: np.ndarray, counts: np.ndarray
) -> None:
    """Set counts[read, origin] to the k-mers of that origin, of those that start at every `step` bases of the read.

    `kmers` has room for those of one read.
    """
    for read in range(len(counts)):
        n_kmers = 0
        for start in range(offsets[read], offsets[read + 1] - KMER_SIZE + 1, step):
            kmer = 0
            for i in range(KMER_SIZE):
                kmer = kmer << 2 | TWO_BIT[bases[uint64(start + i)]]  # An ambiguous base makes it negative.
            prefetch(table, kmer)
            kmers[uint64(n_kmers)] = kmer
            n_kmers += int(kmer >= 0)
        for origin in range(counts.shape[1]):
            n_shared = 0
            for kmer in kmers[:n_kmers]:
                n_shared += table[uint64(kmer)] >> origin & 1
            counts[read, origin] = n_shared
