"""A second process that compiles the kernels of a first classification, while this one reads and fits the reference.

numba compiles a kernel for the types of its arguments. `first_kernels.jsonl`, which `scripts/first_kernels.py` writes,
describes those for each kernel, in the order in which they are to be compiled. A line that is out of date costs only
time, since any kernel that is not ready when it is called is compiled then.
"""

import atexit
import contextlib
import gc
import json
import os
import pkgutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from q2_taxoclass.runtime.threads import count_threads

FIRST_KERNELS = Path(__file__).with_name("first_kernels.jsonl")


def start_second_compiler(n_jobs: int | str) -> None:
    """Start the process, if more than one core may be used. It ends when it is done, or when this one ends."""
    if count_threads(n_jobs) == 1:
        return
    with contextlib.suppress(OSError):
        process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=Path(__file__).parents[2],  # so that it imports this very package, and nothing from the user's folder
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        atexit.register(_stop, process)


def _stop(process: subprocess.Popen) -> None:
    process.kill()
    process.communicate()


def wait_for_parent_to_end() -> None:
    """In a process whose standard input is a pipe from its parent, return once that closes, however the parent ends."""
    os.read(sys.stdin.fileno(), 1)


def first_kernels() -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Yield each kernel of the list, with numba's types of its arguments."""
    from numba import typeof

    for line in FIRST_KERNELS.read_text().splitlines():
        name, *arguments = json.loads(line)
        yield pkgutil.resolve_name(name), tuple(typeof(_example_of(argument)) for argument in arguments)


def _example_of(description: Any) -> Any:
    """Return a value of the type that `describe` gave."""
    match description:
        case ["array", dtype, n_dimensions, is_writable]:
            array = np.empty([0] * n_dimensions, np.dtype(dtype))
            array.flags.writeable = is_writable
            return array
        case ["tuple", "", *items]:
            return tuple(map(_example_of, items))
        case ["tuple", class_name, *items]:
            return pkgutil.resolve_name(class_name)(*map(_example_of, items))
        case number_type:
            return np.dtype(number_type).type(0)


def describe(numba_type: Any) -> Any:
    """Describe the type of a kernel's argument in JSON, which unlike a pickle serves every release of numba."""
    from numba import types
    from numba.np.numpy_support import as_dtype

    if isinstance(numba_type, types.Array):
        return ["array", _describe_dtype(as_dtype(numba_type.dtype)), numba_type.ndim, numba_type.mutable]
    if isinstance(numba_type, types.BaseTuple):
        named = getattr(numba_type, "instance_class", None)
        class_name = f"{named.__module__}:{named.__name__}" if named else ""
        return ["tuple", class_name, *map(describe, numba_type.types)]
    return as_dtype(numba_type).name


def _describe_dtype(dtype: np.dtype) -> Any:
    """Return what `np.dtype` takes to make it again."""
    if dtype.names is None or dtype.fields is None:
        return f"{dtype.shape}{dtype.base.name}" if dtype.shape else dtype.name
    return {
        "names": dtype.names,
        "formats": [_describe_dtype(dtype[name]) for name in dtype.names],
        "offsets": [dtype.fields[name][1] for name in dtype.names],
        "itemsize": dtype.itemsize,
        "aligned": dtype.isalignedstruct,
    }


def _exit_with_parent() -> None:
    wait_for_parent_to_end()
    os._exit(1)


if __name__ == "__main__":
    gc.disable()  # Compiling makes many objects, and this process is short.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    for _kernel, _types in first_kernels():
        _kernel.compile(_types)
