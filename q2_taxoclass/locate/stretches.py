"""Locating reads: the step that gives every classifier a read's strand, and the stretch that the reference covers."""

import re
from typing import Any, NamedTuple, Protocol

import edlib
import numpy as np

from q2_taxoclass.core.sequences import Sequences, least_bases
from q2_taxoclass.locate.landmarks import UNKNOWN, Landmarks
from q2_taxoclass.runtime.arrays import Arrays

MIN_OVERLAP = 100  # bases. Reads of the spacer after 16S begin with some 50 bases of the gene.
# Two noisy copies of one gene have about one substitution for each gap, and seldom MOST_NOISE for each base.
SUBSTITUTIONS_PER_GAP, SAME_GENE, MOST_NOISE = 1.3, 0.01, 0.07


class AnyScreen(Protocol):
    """What a model knows of its reference as a whole."""

    @property
    def arrays(self) -> Arrays: ...

    @property
    def constants(self) -> Any:
        """A named tuple that has `min_overlap` and `overlong`."""

    @property
    def landmarks(self) -> Landmarks: ...

    @property
    def usual_length(self) -> int:
        """The 95th percentile of the references' lengths."""

    def inspect(self, reads: Sequences, orientation: str = "auto") -> tuple[np.ndarray, np.ndarray]:
        """Return which reads are on the other strand, and their evidence, which is positive if they are on target."""

    def middles(self, reads: Sequences) -> np.ndarray:
        """Return the middle of each read's stretch that is most like the reference, on the strand as given."""


class Located(NamedTuple):
    """The first three have a value for each read. The others have one for each read that is on target."""

    long_enough: np.ndarray
    on_target: np.ndarray
    is_reverse: np.ndarray
    stretches: Sequences  # on the reference's strand
    shifts: np.ndarray  # the references' first base falls on this base of the stretch, or so far before it if negative


def locate(reads: Sequences, screen: AnyScreen, orientation: str = "auto") -> Located:
    """Screen reads, put them on the reference's strand, and cut off what lies beyond the references' ends.

    A read of two ligated amplicons gives both, joined like an unmerged pair. One with several copies of
    the same gene gives one of them.
    """
    reads = reads.with_breaks().without_dark_tails()
    long_enough = reads.long_enough(least_bases(screen.usual_length))
    is_reverse, evidence = screen.inspect(reads, orientation)
    on_target = long_enough & (evidence > 0)
    whole = reads.take(np.flatnonzero(on_target), is_reverse[on_target])
    starts, ends, shifts = _stretches(whole, screen)
    if (is_elsewhere := _barely_overlap(whole, starts, ends, screen)).any():
        on_target[on_target], kept = ~is_elsewhere, np.flatnonzero(~is_elsewhere)
        whole, starts, ends, shifts = whole.take(kept), starts[kept], ends[kept], shifts[kept]
    stretches = whole.slices(starts, ends)

    before, after = starts, whole.lengths - ends
    suspects = np.flatnonzero(2 * np.maximum(before, after) > screen.usual_length)
    if len(suspects):
        rest = whole.slices(np.where(before > after, 0, ends), np.where(before > after, starts, whole.lengths))
        backward, evidence = screen.inspect(rest := rest.take(suspects))
        rest, suspects = rest.take(np.flatnonzero(evidence > 0), backward[evidence > 0]), suspects[evidence > 0]
        is_copy = (screen.landmarks.ends(rest, _max_length(screen)) != UNKNOWN).any(axis=1)
        starts, ends, _ = _stretches(rest, screen)
        is_copy &= ~_barely_overlap(rest, starts, ends, screen)
        copies, suspects = rest.slices(starts, ends).take(np.flatnonzero(is_copy)), suspects[is_copy]
        if len(others := np.flatnonzero(list(map(_differ, stretches.take(suspects), copies)))):
            stretches = stretches.joined(suspects[others], copies.take(others))
    return Located(long_enough, on_target, is_reverse, stretches, shifts)


def _differ(one: bytes, other: bytes) -> bool:
    """Tell whether two copies have more substitutions between them than sequencing errors give, by their gaps."""
    shorter, longer = sorted([one, other], key=len)
    middle = shorter[len(shorter) // 8 : -len(shorter) // 8]  # Their ends may have been cut at different places.
    steps = re.findall(r"(\d+)([XID])", edlib.align(middle, longer, "HW", "path")["cigar"])
    n_substitutions, n_gaps = sum(int(n) for n, kind in steps if kind == "X"), sum(kind != "X" for _, kind in steps)
    return n_substitutions > min(SUBSTITUTIONS_PER_GAP * n_gaps + SAME_GENE * len(middle), MOST_NOISE * len(middle))


def _barely_overlap(reads: Sequences, starts: np.ndarray, ends: np.ndarray, screen: AnyScreen) -> np.ndarray:
    """Mark the reads of a neighbouring region, which share with the references little more than a conserved end."""
    return ends - starts < np.minimum(reads.lengths / 2, min(screen.constants.min_overlap, screen.usual_length / 3))


def _max_length(screen: AnyScreen) -> int:
    return int(screen.constants.overlong * screen.usual_length)


def _stretches(reads: Sequences, screen: AnyScreen) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return where each read's stretch starts and ends, and the `shifts` of Located."""
    lengths, tolerance, usual = reads.lengths, screen.landmarks.tolerance, screen.usual_length
    first, last = screen.landmarks.ends(reads, _max_length(screen)).T
    starts, ends = first.clip(min=0), np.where(last == UNKNOWN, lengths, last.clip(max=lengths))

    # Where landmarks leave far too much, the missing end is put at the usual length from the other.
    overlong = ends - starts > _max_length(screen)
    unmarked = np.flatnonzero(overlong & (first == UNKNOWN) & (last == UNKNOWN))
    if len(unmarked):
        starts[unmarked] = (screen.middles(reads.take(unmarked)) - usual // 2).clip(0, lengths[unmarked] - usual)
    starts = np.where(overlong & (first == UNKNOWN) & (last != UNKNOWN), ends - usual, starts)
    ends = np.where(overlong, starts + usual, ends)

    # A read of the reference's own extent stays whole, so that naive Bayes gives the stock plugin's call.
    is_cut = np.maximum(starts, lengths - ends) > tolerance
    shifts = np.where((first != UNKNOWN) & (first < -tolerance), first, 0)
    return starts * is_cut, np.where(is_cut, ends, lengths), shifts
