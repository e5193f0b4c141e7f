"""Comparing two copies of a marker that one read holds."""

import numpy as np

from q2_taxoclass.runtime.jit import filling_kernel, signed

SUBSTITUTION, INSERTION, DELETION = range(3)
UNREACHED = -(1 << 30)
MAX_LAG = 100  # bases. A path so far behind the leading one is given up, which saves most of the time.

# The alignment that gets furthest along a diagonal with a given number of edits
PATH = np.dtype(
    [
        ("n_aligned", np.int32),  # bases of the part
        ("n_substitutions", np.int32),
        ("n_gaps", np.int32),
        ("open_gap", np.int32),  # INSERTION or DELETION if it ends in one
    ]
)


def count_differences(part: np.ndarray, whole: np.ndarray) -> tuple[int, int]:
    """Align all of `part` to any stretch of `whole` with the fewest edits. Return its substitutions and its gaps.

    This is Ukkonen's method, which follows the path that gets furthest on each diagonal, an edit at a time.
    """
    paths = np.zeros((2, len(part) + len(whole) + 3), PATH)
    paths["n_aligned"] = UNREACHED
    return _count_differences(part, whole, paths)


@filling_kernel
def _count_differences(part: np.ndarray, whole: np.ndarray, paths: np.ndarray) -> tuple[int, int]:
    """Column c of `paths` is the diagonal on which base i of the part meets base i + c - first_start of the whole."""
    first_start = len(part) + 1
    first = first_start  # The paths of these columns are still followed.
    last = first_start + len(whole)
    furthest = 0
    for n_edits in range(len(part) + 1):
        earlier = paths[(n_edits + 1) % 2]
        latest = paths[n_edits % 2]
        for column in range(first, last + 1):
            diagonal = column - first_start
            # One more edit extends a path on this diagonal or on one beside it. A gap wins a tie.
            edit = INSERTION
            source = column + 1
            start = earlier[source].n_aligned + 1
            if earlier[column - 1].n_aligned > start:
                edit = DELETION
                source = column - 1
                start = earlier[source].n_aligned
            if earlier[column].n_aligned + 1 > start:
                edit = SUBSTITUTION
                source = column
                start = earlier[source].n_aligned + 1
            start = min(start, len(whole) - diagonal) if n_edits else 0

            end = start
            while end < len(part) and end + diagonal < len(whole) and part[end] == whole[end + diagonal]:
                end += 1
            path = latest[column]
            path.n_aligned = end
            furthest = max(furthest, end)
            if n_edits:
                before = earlier[source]
                path.n_substitutions = before.n_substitutions + int(edit == SUBSTITUTION)
                path.n_gaps = before.n_gaps + int(edit != SUBSTITUTION and edit != before.open_gap)
                path.open_gap = edit if end == start else SUBSTITUTION
            if end == len(part):
                return signed(path.n_substitutions), signed(path.n_gaps)
        while first < last and latest[first].n_aligned < furthest - MAX_LAG:
            first += 1
        while first < last and latest[last].n_aligned < furthest - MAX_LAG:
            last -= 1
        first -= 1
        last = min(last + 1, first_start + len(whole))
    return len(part), 0  # Not reached: so many edits align any part.
