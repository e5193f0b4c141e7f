"""Locating reads: the step that gives every classifier a read's strand, and the stretch that the reference covers."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from q2_taxoclass.core.sequences import Sequences, least_bases
from q2_taxoclass.locate.constants import LANDMARK_REACH, UNKNOWN, LandmarkConstants
from q2_taxoclass.locate.landmarks import Landmarks
from q2_taxoclass.runtime.arrays import Arrays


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


class Extents(NamedTuple):
    """Where each read's stretch starts and ends, and the `shifts` of Located."""

    starts: np.ndarray
    ends: np.ndarray
    shifts: np.ndarray


def locate(reads: Sequences, screen: AnyScreen, orientation: str = "auto") -> Located:
    """Screen reads, put them on the reference's strand, and cut off what lies beyond the references' ends.

    A read of two ligated amplicons gives both, joined like an unmerged pair. One with several copies of
    the same gene gives one of them.
    """
    reads = reads.with_breaks().without_dark_tails()
    long_enough = reads.long_enough(least_bases(screen.usual_length))
    is_reverse, evidence = screen.inspect(reads, orientation)
    on_target = long_enough & (evidence > 0)

    oriented = reads.take(np.flatnonzero(on_target), is_reverse[on_target])
    extents = _find_extents(oriented, screen)
    overlaps = ~_barely_overlap(oriented, extents, screen)
    if not overlaps.all():
        on_target[on_target] = overlaps
        oriented = oriented.take(np.flatnonzero(overlaps))
        extents = Extents(*(column[overlaps] for column in extents))

    stretches = _with_second_amplicons(oriented, extents, screen)
    return Located(long_enough, on_target, is_reverse, stretches, extents.shifts)


def _find_extents(reads: Sequences, screen: AnyScreen) -> Extents:
    lengths = reads.lengths
    usual_length = screen.usual_length
    marked_starts, marked_ends = screen.landmarks.ends(reads, _max_length(screen)).T
    has_start = marked_starts != UNKNOWN
    has_end = marked_ends != UNKNOWN
    starts = marked_starts.clip(min=0)
    ends = np.where(has_end, marked_ends.clip(max=lengths), lengths)

    # Where landmarks leave far too much, the missing end is put at the usual length from the other. If both are
    # missing, the stretch is put around the part that is most like the reference.
    is_overlong = ends - starts > _max_length(screen)
    unmarked = np.flatnonzero(is_overlong & ~has_start & ~has_end)
    if len(unmarked):
        middles = screen.middles(reads.take(unmarked))
        starts[unmarked] = (middles - usual_length // 2).clip(0, lengths[unmarked] - usual_length)
    has_only_end = has_end & ~has_start
    ends = np.where(is_overlong & ~has_only_end, starts + usual_length, ends)
    end_only = np.flatnonzero(is_overlong & has_only_end)
    if len(end_only):
        starts[end_only] = _starts_before(ends[end_only], reads.take(end_only), screen)

    # A read of the reference's own extent stays whole, so that naive Bayes gives the stock plugin's call.
    tolerance = screen.landmarks.tolerance
    is_cut = np.maximum(starts, lengths - ends) > tolerance
    starts_late = has_start & (marked_starts < -tolerance)
    return Extents(
        np.where(is_cut, starts, 0), np.where(is_cut, ends, lengths), np.where(starts_late, marked_starts, 0)
    )


def _starts_before(ends: np.ndarray, reads: Sequences, screen: AnyScreen) -> np.ndarray:
    """Return where the stretches with these ends start: the usual length before, or where an earlier copy ends.

    The search places a read by its first seeds, so the end of another copy of the gene would put it in the wrong place.
    """
    starts = ends - screen.usual_length
    middles = ends - screen.usual_length // 2
    look_from = (starts - LANDMARK_REACH).clip(min=0)
    _, earlier_ends = screen.landmarks.ends(reads.slices(look_from, middles), _max_length(screen)).T
    return np.where(earlier_ends == UNKNOWN, starts, np.clip(look_from + earlier_ends, starts, middles))


def _barely_overlap(reads: Sequences, extents: Extents, screen: AnyScreen) -> np.ndarray:
    """Mark the reads of a neighbouring region, which share with the references little more than a conserved end."""
    min_overlap = min(screen.constants.min_overlap, screen.usual_length / 3)
    return extents.ends - extents.starts < np.minimum(reads.lengths / 2, min_overlap)


def _with_second_amplicons(reads: Sequences, extents: Extents, screen: AnyScreen) -> Sequences:
    """Return the reads' stretches. If the rest of a read holds a different copy of the marker, that is joined to it."""
    stretches = reads.slices(extents.starts, extents.ends)
    n_before = extents.starts
    n_after = reads.lengths - extents.ends
    suspects = np.flatnonzero(2 * np.maximum(n_before, n_after) > screen.usual_length)
    if not len(suspects):
        return stretches

    has_more_before = n_before > n_after
    rest_starts = np.where(has_more_before, 0, extents.ends)
    rest_ends = np.where(has_more_before, extents.starts, reads.lengths)
    found, copies = _copies_in(reads.slices(rest_starts, rest_ends).take(suspects), screen)
    fused = suspects[found]
    pairs = zip(stretches.take(fused), copies, strict=True)
    different = np.flatnonzero([_differ(one, other, screen.landmarks.constants) for one, other in pairs])
    return stretches.joined(fused[different], copies.take(different)) if len(different) else stretches


def _copies_in(rests: Sequences, screen: AnyScreen) -> tuple[np.ndarray, Sequences]:
    """Return which of these parts of reads hold the marker with one of its ends, and their stretches."""
    is_reverse, evidence = screen.inspect(rests)
    passing = np.flatnonzero(evidence > 0)
    rests = rests.take(passing, is_reverse[passing])
    has_landmarks = (screen.landmarks.ends(rests, _max_length(screen)) != UNKNOWN).any(axis=1)
    extents = _find_extents(rests, screen)
    copies = np.flatnonzero(has_landmarks & ~_barely_overlap(rests, extents, screen))
    return passing[copies], rests.slices(extents.starts, extents.ends).take(copies)


def _differ(one: bytes, other: bytes, constants: LandmarkConstants) -> bool:
    """Tell whether two copies have more substitutions between them than sequencing errors give, by their gaps."""
    from q2_taxoclass.locate.kernels.copies import count_differences

    shorter, longer = (np.frombuffer(codes, np.uint8) for codes in sorted([one, other], key=len))
    middle = shorter[len(shorter) // 8 : -len(shorter) // 8]  # Their ends may have been cut at different places.
    n_substitutions, n_gaps = count_differences(middle, longer)
    expected = constants.substitutions_per_gap * n_gaps + constants.same_gene * len(middle)
    return n_substitutions > min(expected, constants.most_noise * len(middle))


def _max_length(screen: AnyScreen) -> int:
    return int(screen.constants.overlong * screen.usual_length)
