"""When a read counts as a chimera."""

from typing import NamedTuple


class ChimeraRule(NamedTuple):
    """A read is a chimera if two references, one for each end, have clearly fewer edits than the best single one.

    A model stores these numbers. They were chosen with benchmarks/long_reads.py, on the tuning eighth.
    """

    # Two references must save `gain` edits, plus `noise` times the square root of the edits that remain.
    gain: float = 5
    noise: float = 0.75
    # A novel organism gains by a mosaic too, but stays far from it. So two must also save `ratio` times those of the
    # remaining edits that are not sequencing errors. About half of long reads' errors are gaps.
    ratio: float = 1.5
    errors_per_gap: float = 2
    # Much remains in a chimera of three parents too, so a gain this large is enough by itself.
    sure_gain: float = 10
    sure_noise: float = 3
    within_genus: float = 3  # times as much must be saved, because species of one genus are often natural mosaics
