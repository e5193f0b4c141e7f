"""The screen of a model that q2-feature-classifier trained, which holds counts of hashed k-mers and no sequences."""

import threading
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.sequences import LETTERS, N_BUCKETS, OVERLONG, Sequences, ranges
from q2_taxoclass.locate.landmarks import Landmarks
from q2_taxoclass.locate.screen import choose_strand
from q2_taxoclass.locate.stretches import MIN_OVERLAP
from q2_taxoclass.runtime.arrays import Arrays, as_record, check_array, check_constants, defaults

SCALE = 1 << 16  # Log odds are integers, so that a sum does not depend on the rest of the batch.
C, G = LETTERS.index(b"C"), LETTERS.index(b"G")
GC_SHARES = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7)  # Chance is a random sequence of the read's own composition.
N_RANDOM = 1 << 20  # bases of such a sequence: over a hundred for each bucket


class PooledConstants(NamedTuple):
    """The model stores these. In benchmarks/screen.py they pass 99.9% of 16S, 98% of ITS and under 1% of junk."""

    stretch: float = 150  # windows over which a read's k-mers must be typical
    max_repetition: float = 4  # times that a k-mer of the read occurs in it, on average
    # A taxon of many sequences has nearly every bucket, and so proves nothing. It keeps only its commonest, this many
    # times the usual length. With whole genes, that loses a third as many short reads and passes less junk.
    commonest: float = 0.5
    # A read's log likelihood ratio must be above a floor and above a share of an exact match's. ITS needs less.
    min_ratio: float = 16
    min_share: float = 0.024
    min_share_if_conserved: float = 0.032
    conserved: float = 0.7  # the mean log odds of a reference's own k-mers: about 0.9 for V4, and under 0.5 for ITS
    min_overlap: float = MIN_OVERLAP
    overlong: float = OVERLONG


_building = threading.Lock()


class Presence(NamedTuple):
    """Which buckets each taxon has, as `presence_table` lays them out."""

    table: np.ndarray
    shares: np.ndarray
    usual_length: float  # the 95th percentile, over the taxa, of the longest reference
    needed_per_kmer: float


@dataclass
class PooledScreen:
    """Passes a read if some taxon has far more of its k-mers than chance would give it.

    The strand whose k-mers are commoner in the whole reference is tried first.
    """

    kmer_size: int
    log_odds: np.ndarray
    counts: Arrays  # those of naive Bayes, which the model file holds once, for the classifier
    constants: PooledConstants

    @classmethod
    def fit(cls, kmer_size: int, starts: np.ndarray, buckets: np.ndarray, counts: np.ndarray) -> "PooledScreen":
        """Learn from each taxon's row of counts. Every taxon has the same say, however many sequences it has."""
        pooled = np.zeros(N_BUCKETS)
        for row in (slice(start, end) for start, end in pairwise(starts) if end > start):
            pooled[buckets[row]] += counts[row] / counts[row].sum()
        chance = _chance_shares(kmer_size, 0.5)
        log_odds = np.log(0.95 * pooled / pooled.sum() / np.maximum(chance, 0.5 / N_BUCKETS) + 0.05)
        rows = {"starts": starts, "buckets": buckets, "counts": counts}
        return cls(kmer_size, (log_odds * SCALE).astype(np.int32), rows, defaults(PooledConstants))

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
        kmer_size = check_array(arrays, "sizes", np.int64, 1, 1, 65).item()
        return cls(
            kmer_size,
            check_array(arrays, "log_odds", np.int32, N_BUCKETS, -np.inf),
            {},
            check_constants(arrays, "constants", PooledConstants),
        )

    def inspect(self, reads: Sequences, orientation: str = "auto") -> tuple[np.ndarray, np.ndarray]:
        with _building:  # Otherwise every thread would build the table for its first batch.
            _ = self._presence
        every = np.arange(len(reads))
        forward, backward = (
            self._typicality(reads.take(every, np.full(len(reads), is_reverse))) for is_reverse in (False, True)
        )
        is_reverse, typicality = choose_strand(backward > forward, np.column_stack([forward, backward]), orientation)
        evidence, varied = np.full(len(reads), -np.inf), np.isfinite(typicality)
        evidence[varied] = self._evidence(reads.take(every[varied], is_reverse[varied]))
        if orientation not in ("same", "reverse-complement"):
            failed = every[varied & (evidence <= 0)]
            other = self._evidence(reads.take(failed, ~is_reverse[failed]))
            is_reverse[failed] ^= other > 0
            evidence[failed] = np.maximum(evidence[failed], other)
        return is_reverse, evidence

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
        from q2_taxoclass.locate.kernels.pooled_screen import presence_table

        starts, buckets, counts = (self.counts[name] for name in ("starts", "buckets", "counts"))
        firsts = starts[:-1][np.diff(starts) > 0]
        # A sequence of n k-mers adds about 1 / sqrt(n) to each of its buckets, so the smallest count of a taxon gives
        # the length of its longest sequence, and the k-mers that only an unusually long one has can be left out.
        usual_length = float(np.percentile(np.minimum.reduceat(counts, firsts).clip(1e-3) ** -2, 95))
        least = np.full(len(starts) - 1, (self.constants.overlong * usual_length) ** -0.5)
        n_kept = max(int(self.constants.commonest * usual_length), 1)
        for taxon in np.flatnonzero(np.diff(starts) > n_kept):
            least[taxon] = max(least[taxon], np.partition(counts[starts[taxon] : starts[taxon + 1]], -n_kept)[-n_kept])
        chance = np.column_stack([_chance_shares(self.kmer_size, gc) for gc in GC_SHARES])
        table, shares = presence_table(starts, buckets, counts, least, chance)
        log_odds = self.log_odds / SCALE
        conserved = _chance_shares(self.kmer_size, 0.5) @ (np.exp(log_odds) * log_odds) > self.constants.conserved
        exact = -np.log(np.median(shares[shares > 0]))  # what one k-mer of an exact match adds to the ratio
        return Presence(
            table,
            shares,
            usual_length,
            exact * (self.constants.min_share_if_conserved if conserved else self.constants.min_share),
        )

    def _evidence(self, reads: Sequences) -> np.ndarray:
        """Return each read's log likelihood ratio less what it needs. The search ends at a taxon that suffices."""
        from q2_taxoclass.core.kernels.hashing import hashed_kmers
        from q2_taxoclass.locate.kernels.pooled_screen import best_ratios

        table, shares, usual_length, needed_per_kmer = self._presence
        buckets, starts, _ = hashed_kmers(*reads.arrays, self.kmer_size)
        needed = np.maximum(self.constants.min_ratio, needed_per_kmer * np.minimum(np.diff(starts), usual_length))
        n_gc = np.diff(np.append(0, np.cumsum((reads.bases == C) | (reads.bases == G)))[reads.offsets])
        kinds = abs(n_gc[:, None] / reads.lengths.clip(1)[:, None] - GC_SHARES).argmin(axis=1)
        return best_ratios(buckets, starts, table, shares, kinds, needed) - needed

    def _typicality(self, reads: Sequences) -> np.ndarray:
        """Return the mean log odds of each read's best stretch, or minus infinity for a repetitive read."""
        from q2_taxoclass.core.kernels.hashing import hashed_kmers

        buckets, starts, norms = hashed_kmers(*reads.arrays, self.kmer_size)
        sums = np.concatenate([[0], np.cumsum(self.log_odds[buckets[: starts[-1]]], dtype=np.int64)])
        n_windows = np.diff(starts)
        width = np.minimum(n_windows, int(self.constants.stretch))
        owners, firsts = ranges(starts[:-1], starts[1:] - width + 1)
        best = np.maximum.reduceat(
            sums[firsts + width[owners]] - sums[firsts], np.searchsorted(owners, range(len(reads)))
        )
        # The squared norm over the number of windows is how often a window's k-mer occurs in the read, on average.
        repetitive = norms**2 > self.constants.max_repetition * n_windows * (
            1 + n_windows / min(4**self.kmer_size, N_BUCKETS)
        )
        return np.where(repetitive, -np.inf, best / np.maximum(width, 1))


@cache
def _chance_shares(kmer_size: int, gc: float) -> np.ndarray:
    """Return each bucket's share of a random sequence. Some buckets hold several k-mers, and some none."""
    from q2_taxoclass.core.kernels.hashing import hashed_kmers

    n_a = round(50 * (1 - gc))  # in 100 bases
    bases = np.repeat(np.array([1, 8, C, G], np.uint8), [n_a, n_a, 50 - n_a, 50 - n_a])
    bases = bases[np.random.default_rng(0).integers(len(bases), size=N_RANDOM, dtype=np.uint8)]
    buckets, starts, _ = hashed_kmers(bases, np.arange(0, len(bases) + 1, 1 << 14), kmer_size)
    return np.bincount(buckets[: starts[-1]], minlength=N_BUCKETS) / starts[-1]
