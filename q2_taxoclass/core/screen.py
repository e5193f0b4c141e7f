"""The screen: which strand of a read matches the reference, and whether either does.

It holds a set of long k-mers, just large enough to recognise every part of every reference sequence, and counts of
short words, which settle the doubtful cases. docs/algorithms.md gives the test that it makes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from q2_taxoclass.core.arrays import Arrays, check_array, require
from q2_taxoclass.core.sequences import MAX_LENGTH, Sequences

KMER_SIZES = range(12, 16)
MAX_CHANCE = 1 / 96  # The k-mers grow longer until a random one is in the set at most this often.
KIN_RATES = (0.04, 0.85)  # how often, in a related read, a hit follows a miss, and a hit follows a hit
CHANCE_EXTENSION = 0.3  # how often a chance hit goes on for another base
WORD_SIZE = 7
WORD_PSEUDOCOUNT = 12
WORD_LENIENCY = 0.4
TRIMMED_WIDTH = 1.1  # times the usual length of a reference

# Learning a reference. Evidence is in nats.
SURE_OF_STRAND = 12
WELL_KNOWN = 40  # With less evidence all of a sequence is learnt; with more, only the windows that are nearly unknown.
KNOWN_SHARE = 0.1
GLANCE = 300  # bases that usually suffice to tell the strand
PIECE_SPACING = 40
BATCH_SIZE = 512
WORD_SAMPLE = 10_000  # sequences


@dataclass
class Screen:
    kmer_size: int
    kmers: np.ndarray
    word_counts: np.ndarray
    usual_length: int  # the 95th percentile of the references' lengths
    longest: int

    @property
    def arrays(self) -> Arrays:
        sizes = np.array([self.kmer_size, self.usual_length, self.longest], np.int64)
        return {"sizes": sizes, "kmers": self.kmers, "word_counts": self.word_counts}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Screen":
        kmer_size, *lengths = check_array(arrays, "sizes", np.int64, 3, 1, MAX_LENGTH + 1).tolist()
        require(kmer_size in KMER_SIZES, "sizes")
        kmers = check_array(arrays, "kmers", np.uint32, below=4**kmer_size)
        return cls(kmer_size, kmers, check_array(arrays, "word_counts", np.uint32, 4**WORD_SIZE), *lengths)

    def inspect(self, reads: Sequences, orientation: str = "auto") -> tuple[np.ndarray, np.ndarray]:
        """Return which reads to turn, and each one's evidence once turned: positive if it is like the reference."""
        turn, evidence, _ = self._strands(reads)
        return choose_strand(turn, evidence, orientation)

    def trim(self, reads: Sequences) -> Sequences:
        """Cut reads that are far longer than the references, such as whole genes, down to the part that matches."""
        overlong = np.flatnonzero(reads.lengths > max(2 * self.usual_length, self.longest))
        if not len(overlong):
            return reads
        width = int(TRIMMED_WIDTH * self.usual_length)
        middles = self._strands(reads.take(overlong))[2][:, 0] + self.kmer_size // 2
        pieces = list(reads)
        for i, start in zip(overlong, np.maximum(middles - width // 2, 0), strict=True):
            pieces[i] = pieces[i][start : start + width]
        return Sequences.pack(pieces)

    def _strands(self, reads: Sequences) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        from q2_taxoclass.core.kernels.screen import strand_evidence

        # Biased composition makes chance hits likelier than the size of a small set suggests.
        chance = max(self._chance, MAX_CHANCE / 4)
        kin, junk = np.array(KIN_RATES), np.array([chance, CHANCE_EXTENSION + chance]).clip(max=0.9)
        gains = (1000 * np.log(np.stack([(1 - kin) / (1 - junk), kin / junk], axis=1))).astype(np.int64).ravel()
        return strand_evidence(*reads.arrays, self.kmer_size, self._members, gains, self._log_next_base)

    @property
    def _chance(self) -> float:
        return len(self.kmers) / 4**self.kmer_size

    @cached_property
    def _members(self) -> np.ndarray:
        members = np.zeros(4**self.kmer_size // 8, np.uint8)
        np.add.at(members, self.kmers >> 3, (1 << (self.kmers & 7)).astype(np.uint8))  # The k-mers are distinct.
        return members

    @cached_property
    def _log_next_base(self) -> np.ndarray:
        """log P(last base of a word | the others), each order of the chain smoothed by the order below."""
        probability = np.full((1, 4), 0.25)
        for size in range(1, WORD_SIZE + 1):
            counts = self.word_counts.reshape(-1, 4 ** (size - 1), 4).sum(axis=0, dtype=float)
            counts += WORD_PSEUDOCOUNT * np.resize(probability, counts.shape)
            probability = counts / counts.sum(axis=1, keepdims=True)
        # A distant relative scores between a close one and a random read, so the zero moves toward the random read.
        log_probability = np.log(probability).ravel()
        return log_probability - WORD_LENIENCY * (log_probability.mean() + np.log(4))

    def _learn(self, sequences: Sequences, known_share: np.ndarray) -> None:
        from q2_taxoclass.core.kernels.screen import learn

        added = np.empty(len(sequences.bases), np.uint32)
        n_added = learn(*sequences.arrays, self.kmer_size, self._members, known_share, added)
        self.kmers = np.concatenate([self.kmers, added[:n_added]])


def choose_strand(turn: np.ndarray, evidence: np.ndarray, orientation: str) -> tuple[np.ndarray, np.ndarray]:
    """Overrule `turn` if the orientation is fixed, and pick the chosen strand's column of `evidence`."""
    if orientation in ("same", "reverse-complement"):
        turn[:] = orientation == "reverse-complement"
    return turn, np.where(turn, evidence[:, 1], evidence[:, 0])


def fit_screen(references: Sequences) -> tuple[Screen, np.ndarray]:
    """Return the screen of a reference, and which of its sequences must be turned to lie on the majority's strand."""
    from q2_taxoclass.core.kernels.screen import count_words

    usual_length, longest = np.percentile(references.lengths, [95, 100]).astype(int).tolist()
    word_counts = np.zeros(4**WORD_SIZE, np.uint32)
    for kmer_size in KMER_SIZES:
        screen = Screen(kmer_size, np.empty(0, np.uint32), word_counts, usual_length, longest)
        turn = _grow(screen, references, MAX_CHANCE if kmer_size < KMER_SIZES[-1] else 1)
        if turn is not None:
            break
    assert turn is not None
    kmers = screen.kmers
    if turn.mean() > 0.5:
        kmers, turn = _reverse_complements(kmers, kmer_size), ~turn
    sample = np.arange(0, len(references), 1 + len(references) // WORD_SAMPLE)
    count_words(*references.take(sample, turn[sample], usual_length).arrays, WORD_SIZE, word_counts)
    return Screen(kmer_size, np.sort(kmers), word_counts, usual_length, longest), turn


def _grow(screen: Screen, references: Sequences, max_chance: float) -> np.ndarray | None:
    """Teach an empty screen the references, each on the strand that fits those before it. None if it gets too full."""
    lengths = references.lengths
    # An outsized amplicon holds other regions, whose reads would all be drawn to its one taxon.
    outsized = lengths > 1.5 * screen.usual_length
    turn = np.zeros(len(references), bool)
    pending = np.argsort(abs(lengths - np.median(lengths)), kind="stable")
    screen._learn(references.take(pending[:1]), np.ones(1))
    # Strangers wait for the last sweep: one that got in on the wrong strand would turn its relatives with it.
    for cut, last_sweep in (GLANCE, False), (None, False), (None, True):
        strangers = [pending[:0]]
        mostly_turned = turn.sum() > (len(references) - len(pending)) / 2
        for batch in np.array_split(pending, 1 + len(pending) // BATCH_SIZE):
            backward, evidence = screen.inspect(references.take(batch, cut=cut))
            known = evidence > SURE_OF_STRAND
            turn[batch] = np.where(known, backward, last_sweep and mostly_turned)
            strangers.append(batch[~known])
            taught = (known | last_sweep) & ~outsized[batch]
            lessons = references.take(batch[taught], turn[batch[taught]])
            screen._learn(lessons, np.where(evidence[taught] > WELL_KNOWN, KNOWN_SHARE, 1))
            if screen._chance > max_chance:
                return None
        pending = np.concatenate(strangers)
    # Of an outsized stranger only scattered pieces are learnt: enough to know near copies, and no more.
    oddities = pending[outsized[pending]]
    pieces = references.take(oddities, turn[oddities])
    pieces.bases[np.arange(len(pieces.bases)) % PIECE_SPACING > screen.kmer_size + 2] = 0
    screen._learn(pieces, np.ones(len(pieces)))
    return turn


def _reverse_complements(kmers: np.ndarray, k: int) -> np.ndarray:
    turned = np.zeros_like(kmers)
    for i in range(k):
        turned = turned << 2 | (~kmers >> 2 * i & 3)
    return turned
