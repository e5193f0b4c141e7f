"""A model's plain arrays, and the checks that make them safe to hand to kernels, which check no bounds."""

from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

Arrays = dict[str, np.ndarray]
Constants = TypeVar("Constants", bound=NamedTuple)


class DamagedModel(ValueError):
    """The contents of a model file do not fit together."""


def require(condition: object, name: str) -> None:
    if not condition:
        raise DamagedModel(f"{name!r} does not fit the rest of the model")


def check_array(
    arrays: Arrays, name: str, dtype: DTypeLike, length: int | None = None, low: float = 0, below: float = np.inf
) -> np.ndarray:
    """Return a one-dimensional array, having checked its type, its length and that low <= values < below."""
    array = arrays[name]
    require(array.dtype == dtype and array.ndim == 1 and length in (None, len(array)), name)
    if not len(array):
        return array
    # A large model takes a tenth of a second to read through, so limits that the type itself sets are not checked.
    is_whole = array.dtype.kind in "iu"
    least_possible = np.iinfo(dtype).min if is_whole else -np.inf
    most_possible = np.iinfo(dtype).max if is_whole else np.inf
    require(least_possible >= low or array.min() >= low, name)
    require(most_possible < below or array.max() < below, name)
    return array


def as_record(constants: Any) -> np.ndarray:
    """Return a named tuple of numbers as an array of one record, which stores each under its name."""
    return np.array([tuple(constants)], [(name, "<f8") for name in constants._fields])


def check_constants(arrays: Arrays, name: str, kind: type[Constants]) -> Constants:
    """Return the named tuple of floats that `as_record` stored, having checked that it has exactly these names."""
    record = arrays[name]
    require(len(record) == 1 and sorted(record.dtype.names or ()) == sorted(kind._fields), name)
    columns = {field: record[field] for field in kind._fields}
    return kind._make(check_array(columns, field, np.float64, 1, -1e6, 1e6).item() for field in kind._fields)


def defaults(kind: type[Constants]) -> Constants:
    """Return today's constants as floats, so that a kernel is compiled once for these and for stored ones."""
    return kind._make(map(float, kind._field_defaults.values()))


def check_offsets(arrays: Arrays, name: str, n_rows: int | None, n_entries: int) -> np.ndarray:
    """Return int64 offsets, having checked that they cut `n_entries` into `n_rows` consecutive runs."""
    offsets = check_array(arrays, name, np.int64, None if n_rows is None else n_rows + 1)
    require(len(offsets) and offsets[0] == 0 and offsets[-1] == n_entries and (np.diff(offsets) >= 0).all(), name)
    return offsets
