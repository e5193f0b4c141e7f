"""Reading a joblib pickle without running any of it.

Every name that the pickle asks for must be on a list, and even then it gets an inert stand-in, never the real thing.
"""

import math
import pickle
import re
from collections.abc import Collection, Iterator
from types import SimpleNamespace
from typing import IO, Any, NamedTuple

import numpy as np

from q2_taxoclass.core.sequences import N_BUCKETS, offsets_of
from q2_taxoclass.core.taxonomy import MAX_TAXA

ARRAY_WRAPPERS = {f"{package}joblib.numpy_pickle.NumpyArrayWrapper" for package in ("", "sklearn.externals.")}
NUMPY = {f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")}
NUMPY |= {"numpy.dtype", "numpy.ndarray", "numpy.float32", "numpy.float64", "_codecs.encode"}
CHUNK_BYTES = 1 << 21  # read at a time, so that a dense matrix of gigabytes is never in memory


class ForeignPickle(ValueError):
    """The pickle holds something that we do not open. The message is a phrase that names it."""


class SparseCounts(NamedTuple):
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray


class StandIn:
    """Records how a pickle would have built an object. An array's contents are in `state`."""

    name: str
    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any) -> "StandIn":
        instance = super().__new__(cls)
        instance.arguments = arguments
        return instance

    def __setstate__(self, state: Any) -> None:
        self.state = state


def load(file: IO[bytes], allowed: Collection[str]) -> Any:
    """Return the pickle's contents as plain data and StandIns."""

    class Array(StandIn):
        def __setstate__(self, state: Any) -> None:  # joblib writes an array's bytes right after its wrapper.
            self.state = _read_array(file, state)

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> type:
            path = f"{module}.{name}"
            if path not in {*allowed, *ARRAY_WRAPPERS, *NUMPY}:
                raise ForeignPickle(f"a pickled {path}")
            return type(name, (Array if path in ARRAY_WRAPPERS else StandIn,), {"name": path})

    # Without `peek` the unpickler cannot read ahead into an array.
    source: Any = SimpleNamespace(read=file.read, readline=file.readline, readinto=file.readinto)  # type: ignore[attr-defined]
    return Unpickler(source).load()


def _read_array(file: IO[bytes], wrapper: dict[str, Any]) -> Any:
    """Return a vector as a list, a matrix of counts as SparseCounts, and a matrix with negative values as None."""
    shape = wrapper["shape"]
    code = wrapper["dtype"].arguments[0]
    if not 0 <= shape[0] <= MAX_TAXA or not re.fullmatch(r"[fiOU]\d{1,4}", code):
        raise ForeignPickle(f"an array of shape {shape} and type {code}")
    if code.startswith("O"):  # An array of objects is a pickle of its own, whose state ends in the items.
        return list(load(file, ()).state[-1])
    if wrapper.get("numpy_array_alignment_bytes") is not None:
        n_padding_bytes = file.read(1)[0]
        file.read(n_padding_bytes)

    byte_order = wrapper["dtype"].state[1]
    dtype = np.dtype(byte_order + code)
    if len(shape) == 1:
        return [item for chunk in _chunks(file, shape, dtype) for item in chunk.tolist()]
    if shape[1:] != (N_BUCKETS,) or wrapper["order"] != "C":
        raise ForeignPickle(f"a model with {shape[1]:,} features, where the usual number is {N_BUCKETS:,}")
    return _read_counts(file, shape, dtype)


def _read_counts(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> SparseCounts | None:
    end = file.tell() + math.prod(shape) * dtype.itemsize
    sizes = []
    columns = []
    values = []
    for rows in _chunks(file, shape, dtype):
        if rows[0].min() < 0:  # These are log probabilities, which follow from the counts.
            file.seek(end)
            return None
        cells = np.flatnonzero(rows != 0)
        sizes.append(np.bincount(cells // N_BUCKETS, minlength=len(rows)))
        columns.append((cells % N_BUCKETS).astype(np.uint16))
        values.append(rows.ravel()[cells].astype(np.float32))
    return SparseCounts(offsets_of(np.concatenate(sizes)), np.concatenate(columns), np.concatenate(values))


def _chunks(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> Iterator[np.ndarray]:
    """Read an array some rows at a time."""
    row_bytes = math.prod(shape[1:]) * dtype.itemsize
    rows_per_chunk = max(CHUNK_BYTES // row_bytes, 1)
    for first in range(0, shape[0], rows_per_chunk):
        n_rows = min(rows_per_chunk, shape[0] - first)
        yield np.frombuffer(file.read(n_rows * row_bytes), dtype).reshape(n_rows, *shape[1:])
