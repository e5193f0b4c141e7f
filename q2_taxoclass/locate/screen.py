"""The screen: which strand of a read matches the reference, and whether either does.

It holds a set of long k-mers, just large enough to recognise every part of every reference sequence, and counts of
short words, which settle the doubtful cases. docs/methods/algorithms.md gives the test that it makes.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from q2_taxoclass.core.sequences import MAX_LENGTH, OVERLONG, SHORT_MARKER, Sequences, rows_of
from q2_taxoclass.locate.constants import MAX_CHANCE, ScreenConstants
from q2_taxoclass.locate.landmarks import SAMPLED_BASES, Landmarks
from q2_taxoclass.runtime.arrays import Arrays, as_record, check_array, check_constants, defaults, require

if TYPE_CHECKING:
    from q2_taxoclass.locate.kernels.screen import Strands

KMER_SIZES = range(12, 16)
WORD_SIZE = 7

# Learning a reference. Evidence is in nats.
SURE_OF_STRAND = 12
WELL_KNOWN = 40  # With less evidence all of a sequence is learnt; with more, only the windows that are nearly unknown.
KNOWN_SHARE = 0.1  # of a window's k-mers, under which it is nearly unknown
ENOUGH_FOR_STRAND = 300  # bases that usually suffice to tell the strand
PIECE_SPACING = 40  # bases between the pieces that are learnt of an overlong reference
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
        return {
            "sizes": np.array([self.kmer_size, self.usual_length], np.int64),
            "kmers": self.kmers,
            "word_counts": self.word_counts,
            "constants": as_record(self.constants),
            **self.landmarks.arrays,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Screen":
        kmer_size, usual_length = check_array(arrays, "sizes", np.int64, 2, 1, MAX_LENGTH + 1).tolist()
        require(kmer_size in KMER_SIZES, "sizes")
        return cls(
            kmer_size=kmer_size,
            kmers=check_array(arrays, "kmers", np.uint32, below=4**kmer_size),
            word_counts=check_array(arrays, "word_counts", np.uint32, 4**WORD_SIZE),
            usual_length=usual_length,
            landmarks=Landmarks.from_arrays(arrays),
            constants=check_constants(arrays, "constants", ScreenConstants),
        )

    def inspect(self, reads: Sequences, orientation: str = "auto") -> tuple[np.ndarray, np.ndarray]:
        """Return which reads are on the other strand, and their evidence, which is positive if they are on target.

        The middle of a read usually settles both, and the evidence is then that of the middle.
        """
        # As much is cut from one end as from the other, so that a read's two strands have the same middle.
        n_cut = (reads.lengths - int(self.constants.middle_bases)).clip(min=0) // 2
        strands = self._compare_strands(reads.slices(n_cut, reads.lengths - n_cut))
        is_reverse, evidence = choose_strand(strands.is_reverse, strands.evidence, orientation)
        of_other_strand = np.where(is_reverse, strands.evidence[:, 0], strands.evidence[:, 1])
        unclear = np.flatnonzero(evidence < of_other_strand.clip(min=0) + self.constants.clear_lead)
        is_reverse[unclear], evidence[unclear] = self.inspect_whole(reads.take(unclear), orientation)
        return is_reverse, evidence

    def inspect_whole(self, reads: Sequences, orientation: str = "auto") -> tuple[np.ndarray, np.ndarray]:
        """Like `inspect`, with the evidence of all of each read."""
        strands = self._compare_strands(reads)
        return choose_strand(strands.is_reverse, strands.evidence, orientation)

    def middles(self, reads: Sequences) -> np.ndarray:
        """Return the middle of each read's stretch that is most like the reference, on the strand as given."""
        return self._compare_strands(reads).middles[:, 0] + self.kmer_size // 2

    def _compare_strands(self, reads: Sequences) -> "Strands":
        from q2_taxoclass.locate.kernels.screen import UNITS_PER_NAT, ScreenTables, compare_strands

        gains = (UNITS_PER_NAT * self._log_odds_of_steps()).astype(np.int64).ravel()
        tables = ScreenTables(self.kmer_size, self._members, gains, self._log_next_base, self.constants)
        return compare_strands(reads, tables)

    def _log_odds_of_steps(self) -> np.ndarray:
        """Return the log odds of kinship against junk, for a miss and a hit (columns) after a miss and a hit (rows)."""
        constants = self.constants
        chance = max(self._chance, constants.least_chance)
        hit_if_related = np.array([constants.hit_after_miss, constants.hit_after_hit])
        hit_if_junk = np.array([chance, constants.chance_extension + chance]).clip(max=0.9)
        return np.log(np.column_stack([(1 - hit_if_related) / (1 - hit_if_junk), hit_if_related / hit_if_junk]))

    @property
    def _chance(self) -> float:
        """The probability that a random k-mer is in the set."""
        return len(self.kmers) / 4**self.kmer_size

    @cached_property
    def _members(self) -> np.ndarray:
        from q2_taxoclass.runtime.vectors import aligned_zeros

        members = aligned_zeros((4**self.kmer_size // 8,), np.uint8)
        bits = np.uint8(1) << (self.kmers.astype(np.uint8) & 7)
        np.add.at(members, self.kmers >> 3, bits)  # The k-mers are distinct, so adding sets their bits.
        return members

    @cached_property
    def _log_next_base(self) -> np.ndarray:
        """log P(last base of a word | the others), each order of the chain smoothed by the order below."""
        probability = np.full((1, 4), 0.25)
        for size in range(1, WORD_SIZE + 1):
            counts = self.word_counts.reshape(-1, 4 ** (size - 1), 4).sum(axis=0, dtype=float)
            counts += self.constants.word_pseudocount * np.resize(probability, counts.shape)
            probability = counts / counts.sum(axis=1, keepdims=True)
        log_probability = np.log(probability).ravel()
        score_of_random_base = log_probability.mean() + np.log(4)
        return log_probability - self.constants.word_leniency * score_of_random_base

    def _learn(self, sequences: Sequences, known_share: np.ndarray) -> None:
        """Add the k-mers of each window of sequence i of which under known_share[i] are in the set."""
        from q2_taxoclass.locate.kernels.screen import learn

        members = self._members
        n_known = len(self.kmers)
        self.kmers.resize(n_known + len(sequences.bases), refcheck=False)  # In place, since a copy would be slow.
        added = self.kmers[n_known:]
        # K-mers of two bases would let repeats pass, but a very short marker may have no others.
        least_kinds = 2 if self.usual_length < SHORT_MARKER else 3
        room = np.empty(MAX_LENGTH, np.int64)
        n_added = learn(*sequences.arrays, self.kmer_size, members, known_share, least_kinds, added, room)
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
    usual_length = int(np.percentile(references.lengths, 95))
    max_length = int(OVERLONG * usual_length)
    order = references.canonical_order()[0]
    kmer_size, kmers, is_reverse = _learn_kmers(references, order, usual_length)
    if is_reverse.mean() > 0.5:
        kmers = _reverse_complements(kmers, kmer_size)
        is_reverse = ~is_reverse

    ordinary = order[references.lengths[order] <= max_length]
    sampled = ordinary[:: 1 + len(ordinary) * usual_length // SAMPLED_BASES]
    sample = references.take(sampled, is_reverse[sampled])
    landmarks = Landmarks.fit(sample, max_length)

    # If only some references keep their primers, a primer dimer must not pass for one of them.
    flanks, is_in_flank = _flank_kmers(sample, landmarks.overhangs(sample, max_length), kmer_size)
    kmers = np.setdiff1d(kmers, flanks, assume_unique=True)
    sample.bases[is_in_flank] = 0
    return Screen(kmer_size, np.sort(kmers), _count_words(sample), usual_length, landmarks), is_reverse


def _learn_kmers(references: Sequences, order: np.ndarray, usual_length: int) -> tuple[int, np.ndarray, np.ndarray]:
    """Return the least k at which chance hits are rare enough, the k-mers, and which references were reversed."""
    no_words = np.zeros(4**WORD_SIZE, np.uint32)
    for kmer_size in KMER_SIZES:
        screen = Screen(kmer_size, np.empty(0, np.uint32), no_words, usual_length)
        max_chance = MAX_CHANCE if kmer_size < KMER_SIZES[-1] else 1
        is_reverse = _teach(screen, references, order, max_chance)
        if is_reverse is not None:
            return kmer_size, screen.kmers, is_reverse
    raise AssertionError("The longest k-mers have no limit.")


def _teach(screen: Screen, references: Sequences, order: np.ndarray, max_chance: float) -> np.ndarray | None:
    """Teach an empty screen the references, each on the strand that fits those before it.

    Return which of them were reversed, or None as soon as the screen is too full.
    """
    lengths = references.lengths
    # An unusually long amplicon holds other regions, whose reads would all be drawn to its one taxon.
    is_overlong = lengths > OVERLONG * screen.usual_length
    is_reverse = np.zeros(len(references), bool)
    # Those of the most usual length come first, and otherwise at random, so that a batch has relatives in earlier ones.
    pending = np.random.default_rng(0).permutation(order)
    pending = pending[np.argsort(abs(lengths - np.median(lengths))[pending], kind="stable")]
    screen._learn(references.take(pending[:1]), np.ones(1))

    # The first sweep looks at the start of each reference, and the second at the whole of those that are left. Those
    # that match none are added in the third, since one added on the wrong strand would flip its relatives.
    for sweep in range(3):
        cut = ENOUGH_FOR_STRAND if sweep == 0 else None
        is_last_sweep = sweep == 2
        is_mostly_reverse = is_reverse.sum() > (len(references) - len(pending)) / 2
        unmatched = [pending[:0]]
        for batch in np.array_split(pending, 1 + len(pending) // BATCH_SIZE):
            seems_reverse, evidence = screen.inspect_whole(references.take(batch, cut=cut))
            is_matched = evidence > SURE_OF_STRAND
            is_reverse[batch] = np.where(is_matched, seems_reverse, is_last_sweep and is_mostly_reverse)
            unmatched.append(batch[~is_matched])

            is_added = (is_matched | is_last_sweep) & ~is_overlong[batch]
            added = batch[is_added]
            known_share = np.where(evidence[is_added] > WELL_KNOWN, KNOWN_SHARE, 1)
            screen._learn(references.take(added, is_reverse[added]), known_share)
            if screen._chance > max_chance:
                return None
        pending = np.concatenate(unmatched)

    # An overlong reference that has no relatives adds a few k-mers in every PIECE_SPACING bases. That lets its near
    # copies pass, and not reads that are merely related to its other regions.
    isolated = pending[is_overlong[pending]]
    pieces = references.take(isolated, is_reverse[isolated])
    pieces.bases[np.arange(len(pieces.bases)) % PIECE_SPACING > screen.kmer_size + 2] = 0
    screen._learn(pieces, np.ones(len(pieces)))
    return is_reverse


def _flank_kmers(references: Sequences, overhangs: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the k-mers that occur mostly beyond the usual ends of the references, and mark the bases in them."""
    from q2_taxoclass.core.kernels.sequences import write_kmers

    kmers = np.full(len(references.bases), -1)
    write_kmers(references.bases, k, kmers)
    n_before, n_after = np.where(overhangs >= MIN_FLANK, overhangs, -k).T  # With -k, no k-mer lies beyond that end.
    rows = rows_of(references.offsets)
    starts = (references.offsets[:-1] + n_before)[rows]
    ends = (references.offsets[1:] - n_after)[rows]
    positions = np.arange(len(kmers))
    is_beyond = (positions < starts) | (positions + k > ends)

    suspects, n_beyond = np.unique(kmers[is_beyond], return_counts=True)
    _, n_anywhere = np.unique(kmers[np.isin(kmers, suspects)], return_counts=True)
    flanks = suspects[(2 * n_beyond > n_anywhere) & (suspects >= 0)]
    is_in_flank = np.convolve(np.isin(kmers, flanks), np.ones(k, bool))[: len(kmers)]
    return flanks.astype(np.uint32), is_in_flank


def _count_words(sequences: Sequences) -> np.ndarray:
    from q2_taxoclass.core.kernels.sequences import write_kmers

    words = np.full(len(sequences.bases), -1)
    write_kmers(sequences.bases, WORD_SIZE, words)
    ends = sequences.offsets[1:][rows_of(sequences.offsets)]
    is_counted = (words >= 0) & (np.arange(len(words)) + WORD_SIZE <= ends)
    return np.bincount(words[is_counted], minlength=4**WORD_SIZE).astype(np.uint32)


def _reverse_complements(kmers: np.ndarray, k: int) -> np.ndarray:
    complements = np.zeros_like(kmers)
    for i in range(k):
        complements = (complements << 2) | ((~kmers >> 2 * i) & 3)
    return complements
