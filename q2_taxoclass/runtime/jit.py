"""The decorator that compiles our kernels, and the notice that a first run gets."""

import logging
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import event

from q2_taxoclass.runtime.machine_code import code_name, source_checksum

logger = logging.getLogger(__name__)

# The kernels' `int`. numba's own keeps the width and the sign of its argument, and compiles a callee for each kind.
signed: Any = np.int64

NUMBA_CHANGED = (AttributeError, ImportError, TypeError)  # what a change in numba's private cache raises


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile on first use, release the GIL, and keep the machine code."""
    assert function.__closure__ is None, "The code of a closure would be kept without the values that it holds."
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = numba.njit(**options)(function)
    try:
        from q2_taxoclass.runtime.numba_cache import attach_cache

        attach_cache(compiled)
    except NUMBA_CHANGED:
        return _with_public_cache(function, options)
    return compiled


def _with_public_cache(function: Callable[..., Any], options: dict[str, Any]) -> Callable[..., Any]:
    """Compile a kernel into numba's own cache, which does not find the code of `taxoclass compile`."""
    # numba names its files after the function, so a name with the checksum in it can never find stale code.
    function.__qualname__ = f"{code_name(function)}_{source_checksum(function.__module__):08x}"
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # numba finds no folder that it can write to.
        return numba.njit(**options)(function)


def filling_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel that makes no arrays, and only fills those that it is given.

    It counts no references to them, so that slices cost nothing and it compiles sooner.
    """
    return kernel(function, _nrt=False)


def inner_kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a function that only kernels call, and that makes no arrays.

    It needs no wrapper for Python, which halves its time to compile, and counts no references to its arguments, which
    would cost a short function more than its work.
    """
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(error_model="numpy", **options)(function)


def inlined_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile an inner kernel into each of its callers, because passing its arguments would cost more than its work."""
    return inner_kernel(function, forceinline=True)


class _CompilationNotice(event.Listener):
    given = False

    def on_start(self, compilation: event.Event) -> None:
        if not self.given and compilation.data["dispatcher"].__module__.startswith("q2_taxoclass"):
            self.given = True
            logger.info("Compiling for this machine. This takes some seconds, and later runs reuse the result.")

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
