"""Working through the rows of a reference in batches, on several threads."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from q2_taxoclass.runtime.progress import progress
from q2_taxoclass.runtime.threads import thread_map

BATCH_SIZE = 512

Columns = TypeVar("Columns")  # an array with an item for each row, or a named tuple of such


def in_batches(work: Callable[[np.ndarray], Columns], n_rows: int, n_jobs: int | str, task: str) -> Columns:
    """Call `work` with the numbers of some rows at a time, and return its results for all the rows."""
    batches = np.array_split(np.arange(n_rows), 1 + n_rows // BATCH_SIZE)
    parts = []
    with progress(task, "sequences", n_rows) as advance:
        for batch, part in zip(batches, thread_map(work, batches, n_jobs), strict=True):
            parts.append(part)
            advance(len(batch))
    return concatenated(parts)


def concatenated(parts: Sequence[Any]) -> Any:
    """Join arrays end to end, or named tuples of arrays field by field."""
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return parts[0]._make(concatenated(field) for field in zip(*parts, strict=True))
