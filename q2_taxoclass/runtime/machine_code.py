"""Where the kernels' machine code is kept.

A first run compiles for its own processor, into a folder that numba chooses. `taxoclass compile` compiles for whole
families of processors, into the package, where any later run can read it.
"""

import contextlib
import functools
import os
import pickle
import re
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

FOLDER = Path(__file__).parents[1] / "compiled"
FAMILY_VARIABLE = "TAXOCLASS_COMPILING_FOR"  # It is set in the process that compiles for a family.
# LLVM's name for each family, the newest first, and what it needs beyond the next.
FAMILIES = {
    "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
    "x86-64-v3": "avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave",
    "x86-64-v2": "cx16 popcnt sahf sse3 sse4.1 sse4.2 ssse3",
}
UNREADABLE = (AttributeError, EOFError, ImportError, OSError, pickle.UnpicklingError)


@functools.cache
def usable_families() -> list[str]:
    """Return the families whose code this processor can run, the fastest first."""
    from llvmlite.binding import get_host_cpu_features

    usable = list[str]()
    with contextlib.suppress(RuntimeError):  # Some systems do not tell.
        features = get_host_cpu_features()
        for family, needed in reversed(FAMILIES.items()):
            if not all(map(features.get, needed.split())):
                break
            usable.insert(0, family)
    return usable or ["generic"]


class KernelCache(NullCache):
    """Machine code that cannot be saved, as on a full disk, or that cannot be loaded, is compiled again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = f"{function.__module__}.{function.__name__}.{sys.implementation.cache_tag}"
        # numba looks only at the kernel's own file, although its callees and its constants are compiled into it.
        self.stamp, self.family = _stamp(function.__module__), os.environ.get(FAMILY_VARIABLE)
        self.own: Any = None
        with contextlib.suppress(RuntimeError):  # numba finds no folder that it can write to.
            self.own = None if self.family else FunctionCache(function)
        if self.own:
            self.own._cache_file._source_stamp = self.stamp

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba's own method first imports all that its compiler may need, which is a third of a short run. Machine
        # code needs only the runtime, unless it hashes strings or calls BLAS, which no kernel may do.
        rtsys.initialize(context)
        try:
            if self.own and (compiled := self.own._load_overload(signature, context)):
                return compiled
        except UNREADABLE:
            self._forget()  # An earlier release's index may name a class that has moved since.
        for family in [self.family] if self.family else usable_families():
            with contextlib.suppress(*UNREADABLE):
                if stored := self._file(family).load(signature):
                    return CompileResult._rebuild(context, *stored)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self.family:
            self._file(self.family).save(signature, compiled._reduce())
        elif self.own:
            try:
                self.own.save_overload(signature, compiled)
            except OSError:
                # The index is written first, so it may now name the code that an earlier release left in that file.
                self._forget()

    def _file(self, family: str) -> Any:
        return IndexDataCacheFile(str(FOLDER / family), self.name, self.stamp)

    def _forget(self) -> None:
        with contextlib.suppress(OSError):
            os.remove(self.own._cache_file._index_path)


@functools.cache
def _stamp(module: str) -> int:
    """Return a checksum of a module's source, and of all our modules that it imports as it loads."""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    imported = re.findall(rb"^from (q2_taxoclass[\w.]*) import", source, re.MULTILINE)
    return zlib.crc32(repr([_stamp(name.decode()) for name in imported]).encode(), zlib.crc32(source))
