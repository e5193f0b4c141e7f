"""The screen of a model that q2-feature-classifier trained, which holds counts of hashed k-mers and no sequences."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.arrays import Arrays, check_array
from q2_taxoclass.core.landmarks import Landmarks
from q2_taxoclass.core.screen import choose_strand
from q2_taxoclass.core.sequences import N_BUCKETS, OUTSIZED, Sequences, offsets_of, ranges

SCALE = 1 << 16  # Log odds are integers, so that a sum does not depend on the rest of the batch.
STRETCH = 150  # windows
MAX_REPETITION = 4

# A read's log likelihood ratio must be above both. benchmarks/screen.py measures what passes.
MIN_RATIO = 18  # 99% of random reads of any length stay below this, against thousands of taxa.
MIN_SHARE = 0.03  # of an exact match's ratio; junk with the marker's base composition gains in proportion to it


class Presence(NamedTuple):
    """Which buckets each taxon has, as `presence_table` lays them out."""

    table: np.ndarray
    shares: np.ndarray
    usual_length: float  # the 95th percentile, over the taxa, of the longest reference
    gain: float  # what one k-mer of an exact match adds to the ratio


@dataclass
class PooledScreen:
    """Passes a read if some taxon has far more of its k-mers than chance would give it.

    The strand whose k-mers are commoner in the whole reference is tried first.
    """

    kmer_size: int
    log_odds: np.ndarray
    counts: Arrays  # those of naive Bayes, which the model file holds once, for the classifier

    @classmethod
    def fit(cls, kmer_size: int, starts: np.ndarray, buckets: np.ndarray, counts: np.ndarray) -> "PooledScreen":
        """Learn from each taxon's row of counts. Every taxon has the same say, however many sequences it has."""
        pooled = np.zeros(N_BUCKETS)
        for row in (slice(start, end) for start, end in pairwise(starts) if end > start):
            pooled[buckets[row]] += counts[row] / counts[row].sum()
        log_odds = np.log(0.95 * pooled / pooled.sum() / np.maximum(_chance_shares(kmer_size), 0.5 / N_BUCKETS) + 0.05)
        rows = {"starts": starts, "buckets": buckets, "counts": counts}
        return cls(kmer_size, (log_odds * SCALE).astype(np.int32), rows)

    @property
    def arrays(self) -> Arrays:
        return {"sizes": np.array([self.kmer_size], np.int64), "log_odds": self.log_odds}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "PooledScreen":
        """Return a screen without `counts`, which the classifier sets once it has checked them."""
        kmer_size = check_array(arrays, "sizes", np.int64, 1, 1, 65).item()
        return cls(kmer_size, check_array(arrays, "log_odds", np.int32, N_BUCKETS, -np.inf), {})

    def inspect(self, reads: Sequences, orientation: str = "auto") -> tuple[np.ndarray, np.ndarray]:
        every = np.arange(len(reads))
        forward, backward = (self._typicality(reads.take(every, np.full(len(reads), turn))) for turn in (False, True))
        turn, typicality = choose_strand(backward > forward, np.column_stack([forward, backward]), orientation)
        evidence, varied = np.full(len(reads), -np.inf), np.isfinite(typicality)
        evidence[varied] = self._evidence(reads.take(every[varied], turn[varied]))
        if orientation not in ("same", "reverse-complement"):
            failed = every[varied & (evidence <= 0)]
            other = self._evidence(reads.take(failed, ~turn[failed]))
            turn[failed] ^= other > 0
            evidence[failed] = np.maximum(evidence[failed], other)
        return turn, evidence

    @cached_property
    def landmarks(self) -> Landmarks:
        return Landmarks.none()  # Hashed counts do not say where a k-mer lies.

    @property
    def usual_length(self) -> int:
        return round(self._presence.usual_length)

    def middles(self, reads: Sequences) -> np.ndarray:
        from q2_taxoclass.core.kernels.hashing import hashed_kmers

        buckets, starts, _ = hashed_kmers(*reads.arrays, self.kmer_size)
        sums, width = np.append(0, np.cumsum(self.log_odds[buckets[: starts[-1]]], dtype=np.int64)), self.usual_length
        windows = (sums[start + width : end + 1] - sums[start : end + 1 - width] for start, end in pairwise(starts))
        return np.array([window.argmax() if len(window) else 0 for window in windows]) + width // 2

    @cached_property
    def _presence(self) -> Presence:
        from q2_taxoclass.core.kernels.pooled_screen import presence_table

        starts, buckets, counts = (self.counts[name] for name in ("starts", "buckets", "counts"))
        firsts = starts[:-1][np.diff(starts) > 0]
        # A sequence of n k-mers adds about 1 / sqrt(n) to each of its buckets, so the smallest count of a taxon gives
        # the length of its longest sequence, and the k-mers that only an outsized one has can be left out.
        usual_length = float(np.percentile(np.minimum.reduceat(counts, firsts).clip(1e-3) ** -2, 95))
        kept = counts >= (OUTSIZED * usual_length) ** -0.5
        starts = offsets_of(np.add.reduceat(kept, firsts, dtype=np.int64))
        table, shares = presence_table(starts, buckets[kept], _chance_shares(self.kmer_size))
        return Presence(table, shares, usual_length, -np.log(np.median(shares[shares > 0])))

    def _evidence(self, reads: Sequences) -> np.ndarray:
        """Return each read's log likelihood ratio less what it needs. The search ends at a taxon that suffices."""
        from q2_taxoclass.core.kernels.hashing import hashed_kmers
        from q2_taxoclass.core.kernels.pooled_screen import best_ratios

        table, shares, usual_length, gain = self._presence
        buckets, starts, _ = hashed_kmers(*reads.arrays, self.kmer_size)
        needed = np.maximum(MIN_RATIO, MIN_SHARE * gain * np.minimum(np.diff(starts), usual_length))
        return best_ratios(buckets, starts, table, shares, needed) - needed

    def _typicality(self, reads: Sequences) -> np.ndarray:
        """Return the mean log odds of each read's best stretch, or minus infinity for a repetitive read."""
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
        return np.where(repetitive, -np.inf, best / np.maximum(width, 1))


@cache
def _chance_shares(kmer_size: int) -> np.ndarray:
    """Return each bucket's share of a random sequence. Some buckets hold several k-mers, and some none."""
    from q2_taxoclass.core.kernels.hashing import hashed_kmers

    bases = (1 << np.random.default_rng(0).integers(4, size=1 << 21)).astype(np.uint8)
    buckets, starts, _ = hashed_kmers(bases, np.arange(0, len(bases) + 1, 1 << 14), kmer_size)
    return np.bincount(buckets[: starts[-1]], minlength=N_BUCKETS) / starts[-1]
