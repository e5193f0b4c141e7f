"""The result table."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from q2_taxoclass.core.calls import Calls
from q2_taxoclass.core.sequences import Ids

ID_COLUMN = "Feature ID"

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Table:
    """The whole table or some consecutive rows of it, with one row per read."""

    ids: Ids
    columns: Columns
    calls: Calls | None = None  # from which the columns were written, in the rows that `classify_reads` yields

    @classmethod
    def join(cls, parts: list["Table"]) -> "Table":
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
        return cls(list(chain.from_iterable(part.ids for part in parts)), columns)
