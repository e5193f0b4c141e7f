"""The screen: which strand of a read matches the reference, and whether either does.

It holds a set of long k-mers, just large enough to recognise every part of every reference sequence, and counts of
short words, which settle the doubtful cases. docs/methods/algorithms.md gives the test that it makes.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.sequences import MAX_LENGTH, OVERLONG, SHORT_MARKER, Sequences, rows_of
from q2_taxoclass.locate.landmarks import SAMPLED_BASES, Landmarks
from q2_taxoclass.locate.stretches import MIN_OVERLAP
from q2_taxoclass.runtime.arrays import Arrays, as_record, check_array, check_constants, defaults, require

KMER_SIZES = range(12, 16)
MAX_CHANCE = 1 / 96  # The k-mers grow longer until a random one is in the set at most this often.
WORD_SIZE = 7


class ScreenConstants(NamedTuple):
    """The model stores these. They were chosen on Greengenes and UNITE with benchmarks/screen.py."""

    hit_after_miss: float = 0.04  # how often, in a related read, a known k-mer follows an unknown one
    hit_after_hit: float = 0.85
    chance_extension: float = 0.3  # how often a chance hit goes on for another base
    word_pseudocount: float = 12
    word_leniency: float = 0.4
    # Where the evidence from k-mers is between these, the read's short words have a say, within the same bounds.
    least_doubtful: float = -5
    most_doubtful: float = 7
    word_weight: float = 0.25
    significance: float = 1  # nats that a read needs to pass
    min_overlap: float = MIN_OVERLAP
    overlong: float = OVERLONG


# Learning a reference. Evidence is in nats.
SURE_OF_STRAND = 12
WELL_KNOWN = 40  # With less evidence all of a sequence is learnt; with more, only the windows that are nearly unknown.
KNOWN_SHARE = 0.1
GLANCE = 300  # bases that usually suffice to tell the strand
PIECE_SPACING = 40
BATCH_SIZE = 512
MIN_FLANK = 12  # bases beyond the usual ends. A primer has more.


@dataclass
class Screen:
    kmer_size: int
    kmers: np.ndarray
    word_counts: np.ndarray
    usual_length: int  # the 95th percentile of the references' lengths
    landmarks: Landmarks = field(default_factory=Landmarks.none)
    constants: ScreenConstants = field(default_factory=lambda: defaults(ScreenConstants))

    @property
    def arrays(self) -> Arrays:
        sizes, constants = np.array([self.kmer_size, self.usual_length], np.int64), as_record(self.constants)
        arrays = {"sizes": sizes, "kmers": self.kmers, "word_counts": self.word_counts, "constants": constants}
        return arrays | self.landmarks.arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Screen":
        kmer_size, usual_length = check_array(arrays, "sizes", np.int64, 2, 1, MAX_LENGTH + 1).tolist()
        require(kmer_size in KMER_SIZES, "sizes")
        kmers = check_array(arrays, "kmers", np.uint32, below=4**kmer_size)
        words = check_array(arrays, "word_counts", np.uint32, 4**WORD_SIZE)
        constants = check_constants(arrays, "constants", ScreenConstants)
        return cls(kmer_size, kmers, words, usual_length, Landmarks.from_arrays(arrays), constants)

    def inspect(self, reads: Sequences, orientation: str = "auto") -> tuple[np.ndarray, np.ndarray]:
        is_reverse, evidence, _ = self._strands(reads)
        return choose_strand(is_reverse, evidence, orientation)

    def middles(self, reads: Sequences) -> np.ndarray:
        return self._strands(reads)[2][:, 0] + self.kmer_size // 2

    def _strands(self, reads: Sequences) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        from q2_taxoclass.locate.kernels.screen import strand_evidence

        # Biased composition makes chance hits likelier than the size of a small set suggests.
        constants, chance = self.constants, max(self._chance, MAX_CHANCE / 4)
        kin = np.array([constants.hit_after_miss, constants.hit_after_hit])
        junk = np.array([chance, constants.chance_extension + chance]).clip(max=0.9)
        gains = (1000 * np.log(np.stack([(1 - kin) / (1 - junk), kin / junk], axis=1))).astype(np.int64).ravel()
        return strand_evidence(*reads.arrays, self.kmer_size, self._members, gains, self._log_next_base, constants)

    @property
    def _chance(self) -> float:
        return len(self.kmers) / 4**self.kmer_size

    @cached_property
    def _members(self) -> np.ndarray:
        members = np.zeros(4**self.kmer_size // 8, np.uint8)
        np.add.at(members, self.kmers >> 3, np.uint8(1) << (self.kmers.astype(np.uint8) & 7))  # They are distinct.
        return members

    @cached_property
    def _log_next_base(self) -> np.ndarray:
        """log P(last base of a word | the others), each order of the chain smoothed by the order below."""
        probability = np.full((1, 4), 0.25)
        for size in range(1, WORD_SIZE + 1):
            counts = self.word_counts.reshape(-1, 4 ** (size - 1), 4).sum(axis=0, dtype=float)
            counts += self.constants.word_pseudocount * np.resize(probability, counts.shape)
            probability = counts / counts.sum(axis=1, keepdims=True)
        # A distant relative scores between a close one and a random read, so the zero moves toward the random read.
        log_probability = np.log(probability).ravel()
        return log_probability - self.constants.word_leniency * (log_probability.mean() + np.log(4))

    def _learn(self, sequences: Sequences, known_share: np.ndarray) -> None:
        from q2_taxoclass.locate.kernels.screen import learn

        members, n_known = self._members, len(self.kmers)
        self.kmers.resize(n_known + len(sequences.bases), refcheck=False)  # In place, since a copy would be slow.
        added = self.kmers[n_known:]
        # K-mers of two bases would let repeats pass, but a very short marker may have no others.
        least_kinds = 2 if self.usual_length < SHORT_MARKER else 3
        n_added = learn(
            *sequences.arrays, self.kmer_size, members, known_share, least_kinds, added, np.empty(MAX_LENGTH, np.int64)
        )
        self.kmers.resize(n_known + n_added, refcheck=False)


def choose_strand(is_reverse: np.ndarray, evidence: np.ndarray, orientation: str) -> tuple[np.ndarray, np.ndarray]:
    """Overrule `is_reverse` if the orientation is fixed, and pick the chosen strand's column of `evidence`."""
    if orientation in ("same", "reverse-complement"):
        is_reverse[:] = orientation == "reverse-complement"
    return is_reverse, np.where(is_reverse, evidence[:, 1], evidence[:, 0])


def fit_screen(references: Sequences) -> tuple[Screen, np.ndarray]:
    """Return the screen of a reference, and which of its sequences must be reversed to lie on the majority's strand.

    The order of the sequences changes neither.
    """
    from q2_taxoclass.locate.kernels.screen import count_words

    usual_length, order = int(np.percentile(references.lengths, 95)), references.canonical_order()[0]
    word_counts = np.zeros(4**WORD_SIZE, np.uint32)
    for kmer_size in KMER_SIZES:
        screen = Screen(kmer_size, np.empty(0, np.uint32), word_counts, usual_length)
        is_reverse = _grow(screen, references, order, MAX_CHANCE if kmer_size < KMER_SIZES[-1] else 1)
        if is_reverse is not None:
            break
    assert is_reverse is not None
    kmers = screen.kmers
    if is_reverse.mean() > 0.5:
        kmers, is_reverse = _reverse_complements(kmers, kmer_size), ~is_reverse
    max_length = int(OVERLONG * usual_length)
    ordinary = order[references.lengths[order] <= max_length]
    sample = ordinary[:: 1 + len(ordinary) * usual_length // SAMPLED_BASES]
    sampled = references.take(sample, is_reverse[sample])
    landmarks = Landmarks.fit(sampled, max_length)
    # If only some references keep their primers, a primer dimer must not pass for one of them.
    flanks, is_flank = _flank_kmers(sampled, landmarks.overhangs(sampled, max_length), kmer_size)
    sampled.bases[is_flank] = 0
    count_words(*sampled.arrays, WORD_SIZE, word_counts, np.empty(MAX_LENGTH, np.int64))
    kmers = np.setdiff1d(kmers, flanks, assume_unique=True)
    return Screen(kmer_size, np.sort(kmers), word_counts, usual_length, landmarks), is_reverse


def _flank_kmers(references: Sequences, overhangs: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the k-mers that occur mostly beyond the usual ends of the references, and mark the bases in them."""
    from q2_taxoclass.core.kernels.sequences import write_kmers

    kmers, owners = np.full(len(references.bases), -1), rows_of(references.offsets)
    write_kmers(references.bases, k, kmers)
    before, after = np.where(overhangs >= MIN_FLANK, overhangs, -k).T
    starts, ends, positions = references.offsets[:-1] + before, references.offsets[1:] - after, np.arange(len(kmers))
    flanks, counts = np.unique(kmers[(positions < starts[owners]) | (positions + k > ends[owners])], return_counts=True)
    totals = np.unique(kmers[np.isin(kmers, flanks)], return_counts=True)[1]
    flanks = flanks[(2 * counts > totals) & (flanks >= 0)]
    return flanks.astype(np.uint32), np.convolve(np.isin(kmers, flanks), np.ones(k, bool))[: len(kmers)]


def _grow(screen: Screen, references: Sequences, order: np.ndarray, max_chance: float) -> np.ndarray | None:
    """Teach an empty screen the references, each on the strand that fits those before it. None if it gets too full."""
    lengths = references.lengths
    # An unusually long amplicon holds other regions, whose reads would all be drawn to its one taxon.
    is_overlong = lengths > OVERLONG * screen.usual_length
    is_reverse = np.zeros(len(references), bool)
    pending = np.random.default_rng(0).permutation(order)  # Each batch then has relatives in the earlier ones.
    pending = pending[np.argsort(abs(lengths - np.median(lengths))[pending], kind="stable")]
    screen._learn(references.take(pending[:1]), np.ones(1))
    # References that match none of the earlier ones are oriented last: one added on the wrong strand would flip its
    # relatives.
    for cut, last_sweep in (GLANCE, False), (None, False), (None, True):
        unmatched = [pending[:0]]
        mostly_reverse = is_reverse.sum() > (len(references) - len(pending)) / 2
        for batch in np.array_split(pending, 1 + len(pending) // BATCH_SIZE):
            backward, evidence = screen.inspect(references.take(batch, cut=cut))
            known = evidence > SURE_OF_STRAND
            is_reverse[batch] = np.where(known, backward, last_sweep and mostly_reverse)
            unmatched.append(batch[~known])
            added = (known | last_sweep) & ~is_overlong[batch]
            oriented = references.take(batch[added], is_reverse[batch[added]])
            screen._learn(oriented, np.where(evidence[added] > WELL_KNOWN, KNOWN_SHARE, 1))
            if screen._chance > max_chance:
                return None
        pending = np.concatenate(unmatched)
    # If it has no relatives, such a long reference adds a few k-mers in every PIECE_SPACING bases. That lets its
    # near copies pass, and not reads that are merely related to its other regions.
    isolated = pending[is_overlong[pending]]
    pieces = references.take(isolated, is_reverse[isolated])
    pieces.bases[np.arange(len(pieces.bases)) % PIECE_SPACING > screen.kmer_size + 2] = 0
    screen._learn(pieces, np.ones(len(pieces)))
    return is_reverse


def _reverse_complements(kmers: np.ndarray, k: int) -> np.ndarray:
    complements = np.zeros_like(kmers)
    for i in range(k):
        complements = complements << 2 | (~kmers >> 2 * i & 3)
    return complements
