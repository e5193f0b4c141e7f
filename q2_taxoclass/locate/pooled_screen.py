"""The screen of a model that q2-feature-classifier trained, which holds counts of hashed k-mers and no sequences.

A k-mer is hashed into a bucket, and a window is one place of a k-mer in a read.
"""

import threading
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.sequences import LETTERS, N_BUCKETS, Sequences, ranges
from q2_taxoclass.locate.constants import PooledConstants
from q2_taxoclass.locate.landmarks import Landmarks
from q2_taxoclass.locate.screen import choose_strand
from q2_taxoclass.runtime.arrays import Arrays, as_record, check_array, check_constants, defaults

UNITS_PER_NAT = 1 << 16  # Log odds are whole numbers, so that a sum does not depend on the rest of the batch.
A, C, G, T = map(LETTERS.index, b"ACGT")
GC_SHARES = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7)  # Chance is a random sequence of the read's own composition.
N_RANDOM = 1 << 20  # bases of such a sequence: over a hundred for each bucket

_building = threading.Lock()


class Presence(NamedTuple):
    """Which buckets each taxon has. `presence_table` explains the first two."""

    table: np.ndarray
    shares: np.ndarray
    usual_length: float  # the 95th percentile, over the taxa, of the longest reference
    needed_per_kmer: float  # of a read's log likelihood ratio


@dataclass
class PooledScreen:
    """Passes a read if some taxon has far more of its k-mers than chance would give it.

    The strand whose k-mers are commoner in the whole reference is tried first.
    """

    kmer_size: int
    log_odds: np.ndarray  # of each bucket, for the whole reference against a random sequence
    counts: Arrays  # those of naive Bayes, which the model file holds once, for the classifier
    constants: PooledConstants

    @classmethod
    def fit(cls, kmer_size: int, starts: np.ndarray, buckets: np.ndarray, counts: np.ndarray) -> "PooledScreen":
        """Learn from each taxon's row of counts. Every taxon has the same say, however many sequences it has."""
        pooled = np.zeros(N_BUCKETS)
        for start, end in pairwise(starts):
            if end > start:
                pooled[buckets[start:end]] += counts[start:end] / counts[start:end].sum()
        chance = np.maximum(_chance_shares(kmer_size, 0.5), 0.5 / N_BUCKETS)
        # One k-mer in twenty is taken to be random, so that one which the reference lacks costs only so much.
        log_odds = np.log(0.95 * pooled / pooled.sum() / chance + 0.05)
        rows = {"starts": starts, "buckets": buckets, "counts": counts}
        return cls(kmer_size, (log_odds * UNITS_PER_NAT).astype(np.int32), rows, defaults(PooledConstants))

    @property
    def arrays(self) -> Arrays:
        return {
            "sizes": np.array([self.kmer_size], np.int64),
            "log_odds": self.log_odds,
            "constants": as_record(self.constants),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "PooledScreen":
        """Return a screen without `counts`, which the classifier sets once it has checked them."""
        return cls(
            kmer_size=check_array(arrays, "sizes", np.int64, 1, 1, 65).item(),
            log_odds=check_array(arrays, "log_odds", np.int32, N_BUCKETS, -np.inf),
            counts={},
            constants=check_constants(arrays, "constants", PooledConstants),
        )

    def inspect(self, reads: Sequences, orientation: str = "auto") -> tuple[np.ndarray, np.ndarray]:
        """Return which reads are on the other strand, and their evidence, which is positive if they are on target."""
        with _building:  # Otherwise every thread would build the table for its first batch.
            _ = self._presence
        forward = self._typicality(reads)
        backward = self._typicality(reads.take(np.arange(len(reads)), np.ones(len(reads), bool)))
        is_reverse, typicality = choose_strand(backward > forward, np.column_stack([forward, backward]), orientation)

        evidence = np.full(len(reads), -np.inf)
        varied = np.flatnonzero(np.isfinite(typicality))
        evidence[varied] = self._evidence(reads.take(varied, is_reverse[varied]))
        if orientation not in ("same", "reverse-complement"):
            failed = varied[evidence[varied] <= 0]
            of_other_strand = self._evidence(reads.take(failed, ~is_reverse[failed]))
            is_reverse[failed] ^= of_other_strand > 0
            evidence[failed] = np.maximum(evidence[failed], of_other_strand)
        return is_reverse, evidence

    @cached_property
    def landmarks(self) -> Landmarks:
        return Landmarks.none()  # Hashed counts do not say where a k-mer lies.

    @property
    def usual_length(self) -> int:
        return round(self._presence.usual_length)

    def middles(self, reads: Sequences) -> np.ndarray:
        """Return the middle of each read's stretch that is most like the reference, on the strand as given."""
        from q2_taxoclass.core.kernels.hashing import hashed_kmers

        buckets, starts, _ = hashed_kmers(*reads.arrays, self.kmer_size)
        running_sums = self._running_sums(buckets[: starts[-1]])
        width = self.usual_length
        firsts = []
        for start, end in pairwise(starts):
            sums = running_sums[start + width : end + 1] - running_sums[start : end + 1 - width]
            firsts.append(sums.argmax() if len(sums) else 0)
        return np.array(firsts) + width // 2

    def _running_sums(self, buckets: np.ndarray) -> np.ndarray:
        """Return the sum of the log odds before each window, and then that of all."""
        return np.append(0, np.cumsum(self.log_odds[buckets], dtype=np.int64))

    @cached_property
    def _presence(self) -> Presence:
        from q2_taxoclass.locate.kernels.pooled_screen import presence_table

        starts, buckets, counts = (self.counts[name] for name in ("starts", "buckets", "counts"))
        # A sequence of n k-mers adds about 1 / sqrt(n) to each of its buckets, so the smallest count of a taxon gives
        # the length of its longest sequence.
        smallest_counts = np.minimum.reduceat(counts, starts[:-1][np.diff(starts) > 0])
        usual_length = float(np.percentile(smallest_counts.clip(1e-3) ** -2, 95))
        least_counts = self._least_counts(starts, counts, usual_length)
        chance = np.column_stack([_chance_shares(self.kmer_size, gc) for gc in GC_SHARES])
        table, shares = presence_table(starts, buckets, counts, least_counts, chance)

        log_odds = self.log_odds / UNITS_PER_NAT
        mean_log_odds = _chance_shares(self.kmer_size, 0.5) @ (np.exp(log_odds) * log_odds)
        is_conserved = mean_log_odds > self.constants.conserved
        min_share = self.constants.min_share_if_conserved if is_conserved else self.constants.min_share
        ratio_per_exact_kmer = -np.log(np.median(shares[shares > 0]))
        return Presence(table, shares, usual_length, ratio_per_exact_kmer * min_share)

    def _least_counts(self, starts: np.ndarray, counts: np.ndarray, usual_length: float) -> np.ndarray:
        """Return the count that a bucket of each taxon needs.

        That leaves out the k-mers that only an overlong sequence has, and all but the commonest of a large taxon.
        """
        least_counts = np.full(len(starts) - 1, (self.constants.overlong * usual_length) ** -0.5)
        n_kept = max(int(self.constants.commonest * usual_length), 1)
        for taxon in np.flatnonzero(np.diff(starts) > n_kept):
            row = counts[starts[taxon] : starts[taxon + 1]]
            least_counts[taxon] = max(least_counts[taxon], np.partition(row, -n_kept)[-n_kept])
        return least_counts

    def _evidence(self, reads: Sequences) -> np.ndarray:
        """Return each read's log likelihood ratio less what it needs. The search ends at a taxon that suffices."""
        from q2_taxoclass.core.kernels.hashing import hashed_kmers
        from q2_taxoclass.locate.kernels.pooled_screen import best_ratios

        presence = self._presence
        buckets, starts, _ = hashed_kmers(*reads.arrays, self.kmer_size)
        n_kmers = np.minimum(np.diff(starts), presence.usual_length)
        needed = np.maximum(self.constants.min_ratio, presence.needed_per_kmer * n_kmers)
        return best_ratios(buckets, starts, presence.table, presence.shares, _compositions(reads), needed) - needed

    def _typicality(self, reads: Sequences) -> np.ndarray:
        """Return the mean log odds of each read's best stretch, or minus infinity for a repetitive read."""
        from q2_taxoclass.core.kernels.hashing import hashed_kmers

        buckets, starts, norms = hashed_kmers(*reads.arrays, self.kmer_size)
        running_sums = self._running_sums(buckets[: starts[-1]])
        n_windows = np.diff(starts)
        widths = np.minimum(n_windows, int(self.constants.stretch))
        rows, firsts = ranges(starts[:-1], starts[1:] - widths + 1)
        sums = running_sums[firsts + widths[rows]] - running_sums[firsts]
        best_sums = np.maximum.reduceat(sums, np.searchsorted(rows, range(len(reads))))

        # The squared norm over the number of windows is how often a window's k-mer occurs in the read, on average.
        repetition_by_chance = 1 + n_windows / min(4**self.kmer_size, N_BUCKETS)
        is_repetitive = norms**2 > self.constants.max_repetition * n_windows * repetition_by_chance
        return np.where(is_repetitive, -np.inf, best_sums / np.maximum(widths, 1))


def _compositions(reads: Sequences) -> np.ndarray:
    """Return which of GC_SHARES is nearest to each read's."""
    n_gc_before = np.append(0, np.cumsum((reads.bases == C) | (reads.bases == G)))
    gc_shares = np.diff(n_gc_before[reads.offsets]) / reads.lengths.clip(1)
    return abs(gc_shares[:, None] - GC_SHARES).argmin(axis=1)


@cache
def _chance_shares(kmer_size: int, gc: float) -> np.ndarray:
    """Return each bucket's share of a random sequence. Some buckets hold several k-mers, and some none."""
    from q2_taxoclass.core.kernels.hashing import hashed_kmers

    n_a = round(50 * (1 - gc))
    hundred_bases = np.repeat(np.array([A, T, C, G], np.uint8), [n_a, n_a, 50 - n_a, 50 - n_a])
    bases = hundred_bases[np.random.default_rng(0).integers(100, size=N_RANDOM, dtype=np.uint8)]
    buckets, starts, _ = hashed_kmers(bases, np.arange(0, len(bases) + 1, 1 << 14), kmer_size)
    return np.bincount(buckets[: starts[-1]], minlength=N_BUCKETS) / starts[-1]
