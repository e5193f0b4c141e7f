"""The screen of a model that q2-feature-classifier trained, which holds counts of hashed k-mers and no sequences."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from q2_taxoclass.core.arrays import Arrays, check_array
from q2_taxoclass.core.screen import choose_strand
from q2_taxoclass.core.sequences import N_BUCKETS, Sequences, ranges

SCALE = 1 << 16  # Log odds are integers, so that a sum does not depend on the rest of the batch.
STRETCH = 150  # windows
STRICTNESS = 0.5  # where the threshold lies, from a random read (0) to the reference's least typical taxa (1)
MAX_REPETITION = 4


@dataclass
class PooledScreen:
    """Scores a read by how much commoner its k-mers are in the whole reference than by chance."""

    kmer_size: int
    threshold: int
    log_odds: np.ndarray

    @classmethod
    def fit(cls, kmer_size: int, starts: np.ndarray, buckets: np.ndarray, counts: np.ndarray) -> "PooledScreen":
        """Learn from each taxon's row of counts. Every taxon has the same say, however many sequences it has."""
        rows = [slice(start, end) for start, end in pairwise(starts) if end > start]
        pooled = np.zeros(N_BUCKETS)
        for row in rows:
            pooled[buckets[row]] += counts[row] / counts[row].sum()
        chance = _chance_shares(kmer_size)
        log_odds = np.log(0.95 * pooled / pooled.sum() / np.maximum(chance, 0.5 / N_BUCKETS) + 0.05)
        random, spread = chance @ log_odds, np.sqrt(np.cov(log_odds, aweights=chance))
        least_typical = np.percentile([np.average(log_odds[buckets[row]], weights=counts[row]) for row in rows], 0.1)
        # If some taxa look no more typical than a random read, as with ITS, then nothing can be screened this way.
        margin = least_typical - random
        threshold = random + STRICTNESS * margin if margin > spread / 2 else log_odds.min() - 1
        return cls(kmer_size, int(threshold * SCALE), (log_odds * SCALE).astype(np.int32))

    @property
    def arrays(self) -> Arrays:
        sizes, threshold = np.array([self.kmer_size], np.int64), np.array([self.threshold], np.int64)
        return {"sizes": sizes, "threshold": threshold, "log_odds": self.log_odds}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "PooledScreen":
        kmer_size = check_array(arrays, "sizes", np.int64, 1, 1, 65).item()
        threshold = check_array(arrays, "threshold", np.int64, 1, -np.inf).item()
        return cls(kmer_size, threshold, check_array(arrays, "log_odds", np.int32, N_BUCKETS, -np.inf))

    def inspect(self, reads: Sequences, orientation: str = "auto") -> tuple[np.ndarray, np.ndarray]:
        turned = reads.take(np.arange(len(reads)), np.ones(len(reads), bool))
        evidence = np.column_stack([self._evidence(reads), self._evidence(turned)])
        return choose_strand(evidence[:, 1] > evidence[:, 0], evidence, orientation)

    def trim(self, reads: Sequences) -> Sequences:
        return reads

    def _evidence(self, reads: Sequences) -> np.ndarray:
        """Return the mean log odds of each read's best stretch, less the threshold."""
        from q2_taxoclass.core.kernels.hashing import hashed_kmers

        buckets, starts, norms = hashed_kmers(*reads.arrays, self.kmer_size)
        sums = np.concatenate([[0], np.cumsum(self.log_odds[buckets[: starts[-1]]], dtype=np.int64)])
        n_windows = np.diff(starts)
        width = np.minimum(n_windows, STRETCH)
        owners, firsts = ranges(starts[:-1], starts[1:] - width + 1)
        best = np.maximum.reduceat(
            sums[firsts + width[owners]] - sums[firsts], np.searchsorted(owners, range(len(reads)))
        )
        # The squared norm over the number of windows is how often a window's k-mer occurs in the read, on average.
        repetitive = norms**2 > MAX_REPETITION * n_windows * (1 + n_windows / min(4**self.kmer_size, N_BUCKETS))
        return np.where(repetitive, -np.inf, best / np.maximum(width, 1) - self.threshold)


def _chance_shares(kmer_size: int) -> np.ndarray:
    """Return each bucket's share of a random sequence. Some buckets hold several k-mers, and some none."""
    from q2_taxoclass.core.kernels.hashing import hashed_kmers

    bases = (1 << np.random.default_rng(0).integers(4, size=1 << 21)).astype(np.uint8)
    buckets, starts, _ = hashed_kmers(bases, np.arange(0, len(bases) + 1, 1 << 14), kmer_size)
    return np.bincount(buckets[: starts[-1]], minlength=N_BUCKETS) / starts[-1]
