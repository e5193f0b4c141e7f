"""Our cache of machine code. This is the only module that uses the private parts of numba's cache.

Unlike numba's own, it finds the code of `taxoclass compile`, survives a full disk, and loads a kernel without first
importing the compiler, which would be a third of a short run. If numba lacks a name that is used here, importing this
module or calling `attach_cache` raises one of `jit.NUMBA_CHANGED`, and the kernel gets numba's public cache instead.
"""

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from q2_taxoclass.runtime import machine_code
from q2_taxoclass.runtime.argument_types import remembering

# These are looked up now, so that a change in numba shows before any kernel relies on them.
_reduce = CompileResult._reduce
_rebuild = CompileResult._rebuild
_start_runtime = rtsys.initialize
_load_entry = IndexDataCacheFile.load
_save_entry = IndexDataCacheFile.save
_clear_index = IndexDataCacheFile.flush


def attach_cache(dispatcher: Any) -> None:
    """Make a kernel keep its machine code in a KernelCache, and remember the types of its arguments."""
    overridden = ("load_overload", "save_overload")
    if not isinstance(dispatcher._cache, NullCache) or not all(hasattr(NullCache, name) for name in overridden):
        raise TypeError("numba no longer calls a cache as we expect.")
    dispatcher._cache = KernelCache(dispatcher.py_func, dispatcher.targetctx.codegen().magic_tuple())
    if hasattr(dispatcher, "typeof_pyval"):  # numba asks it for the type of each argument that is not a plain one.
        dispatcher.typeof_pyval = remembering(dispatcher.typeof_pyval)


class CodeFolder:
    """The machine code that one folder holds for one kernel and one kind of processor."""

    def __init__(self, path: Path, function: Callable[..., Any], processor: object) -> None:
        self.path = path
        self.checksum = machine_code.source_checksum(function.__module__)
        self.variant = (function.__code__.co_firstlineno, processor)
        name = f"{function.__module__}.{machine_code.code_name(function)}.{sys.implementation.cache_tag}"
        self.files = IndexDataCacheFile(str(path), name, self.checksum)

    def load(self, signature: Any, context: Any) -> Any:
        """Return the compiled kernel, or None if the folder has none that is current and can be read."""
        key = (signature, self.variant)
        # A damaged pickle can raise anything, and an earlier release's may name a class that has moved since.
        with contextlib.suppress(Exception):
            label, code = _load_entry(self.files, key)
            # numba writes its index before the code, so after a crash the index may point to what was there before.
            if label == (self.checksum, key):
                # Machine code needs only the runtime, unless it hashes strings or calls BLAS, which no kernel may do.
                _start_runtime(context)
                return _rebuild(context, *code)
        return None

    def save(self, signature: Any, compiled: Any) -> None:
        key = (signature, self.variant)
        entry = ((self.checksum, key), _reduce(compiled))
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            _save_entry(self.files, key, entry)
        except Exception:  # The index may be one that cannot be read.
            _clear_index(self.files)
            _save_entry(self.files, key, entry)


class KernelCache(NullCache):
    """Machine code that cannot be saved, as on a full disk, or that cannot be loaded, is compiled again."""

    def __init__(self, function: Callable[..., Any], processor: object) -> None:
        family = os.environ.get(machine_code.FAMILY_VARIABLE)
        families = [family] if family else machine_code.usable_families()
        self.is_compiling_ahead = bool(family)
        self.readable = [CodeFolder(machine_code.FOLDER / name, function, name) for name in families]
        self.writable = self.readable[0] if family else _own_folder(function, processor)
        if self.writable and not family:
            self.readable.insert(0, self.writable)

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in self.readable:
            if compiled := folder.load(signature, context):
                return compiled
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            if self.writable:
                self.writable.save(signature, compiled)
        except Exception:
            if self.is_compiling_ahead:  # Saving is that command's whole purpose.
                raise


def _own_folder(function: Callable[..., Any], processor: object) -> CodeFolder | None:
    """Return the folder in which numba would keep the code for this processor, or None if it can write to none."""
    try:
        path = FunctionCache(function).cache_path
    except RuntimeError:
        return None
    return CodeFolder(Path(path), function, processor)
