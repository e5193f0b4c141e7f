"""The decorator that compiles our kernels, and the notice that a first run gets."""

import contextlib
import functools
import logging
import os
import pickle
import re
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

logger = logging.getLogger(__name__)

# The kernels' `int`. numba's own keeps the width and the sign of its argument, and compiles a callee for each kind.
signed: Any = np.int64


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile on first use, release the GIL, and keep the machine code wherever numba finds a writable folder."""
    options |= {"no_cfunc_wrapper": True}
    compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with contextlib.suppress(RuntimeError):  # No such folder: each process compiles for itself.
        compiled._cache = _OptionalCache(function)  # what enable_caching() does, with numba's own class
    return compiled


def filling_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel that makes no arrays, and only fills those that it is given.

    It counts no references to them, so that slices cost nothing and it compiles sooner.
    """
    return kernel(function, _nrt=False)


class _OptionalCache(FunctionCache):
    """Machine code that cannot be saved, as on a full disk, or that cannot be loaded, is compiled again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # numba looks only at the kernel's own file, although its callees and its constants are compiled into it.
        self._cache_file._source_stamp = _stamp(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # numba's own method first imports all that its compiler may need, which is a third of a short run. Machine
            # code needs only the runtime, unless it hashes strings or calls BLAS, which no kernel may do.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except (AttributeError, EOFError, ImportError, pickle.UnpicklingError):
            self._forget()  # An earlier release's index may name a class that has moved since.
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError:
            # The index is written first, so it may now name the code that an earlier release left in that file.
            self._forget()

    def _forget(self) -> None:
        with contextlib.suppress(OSError):
            os.remove(self._cache_file._index_path)


@functools.cache
def _stamp(module: str) -> int:
    """Return a checksum of a module's source, and of all our modules that it imports as it loads."""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    imported = re.findall(rb"^from (q2_taxoclass[\w.]*) import", source, re.MULTILINE)
    return zlib.crc32(repr([_stamp(name.decode()) for name in imported]).encode(), zlib.crc32(source))


class _CompilationNotice(event.Listener):
    given = False

    def on_start(self, compilation: event.Event) -> None:
        if not self.given and compilation.data["dispatcher"].__module__.startswith("q2_taxoclass"):
            self.given = True
            logger.info("Compiling for this machine. This takes some seconds, and later runs reuse the result.")

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())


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
