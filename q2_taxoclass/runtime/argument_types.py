"""Remembering numba's types for the named tuples that kernels take.

At each call numba works out the type of a named tuple anew, in Python and field by field. That is about half of the
time for which a classification holds Python's lock, and so makes other threads wait.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

_known: dict[object, Any] = {}


def remembering(find_type: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Wrap the function that gives numba's type of a value."""

    def type_of(value: Any) -> Any:
        try:
            layout = _layout_of(value)
        except TypeError:
            return find_type(value)
        if layout not in _known:
            _known[layout] = find_type(value)
        return _known[layout]

    return type_of


def _layout_of(value: Any) -> object:
    """Return all that decides a value's type, or raise TypeError if it is of another kind than kernels take."""
    kind = type(value)
    if kind in (float, int, bool):
        return kind
    if isinstance(value, np.ndarray | np.generic):
        return kind, value.dtype, value.ndim, value.flags.num
    if isinstance(value, tuple):
        return kind, *map(_layout_of, value)
    raise TypeError(kind)
