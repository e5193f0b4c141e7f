"""Where the kernels' machine code is kept, and how we know that it was compiled from today's source.

A first run compiles for its own processor, into a folder that numba chooses. `taxoclass compile` compiles for whole
families of processors, into the package, where any later run can read it.
"""

import contextlib
import functools
import inspect
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parents[1] / "compiled"
FAMILY_VARIABLE = "TAXOCLASS_COMPILING_FOR"  # It is set in the process that compiles for a family.
# LLVM's name for each family, the newest first, and what it needs beyond the next.
FAMILIES = {
    "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
    "x86-64-v3": "avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave",
    "x86-64-v2": "cx16 popcnt sahf sse3 sse4.1 sse4.2 ssse3",
}
_IMPORT = re.compile(r"^from (q2_taxoclass[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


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


def code_name(function: Callable[..., Any]) -> str:
    """Return the name under which a kernel's code is kept. Code that checks bounds is kept apart from the usual."""
    from numba import config

    return f"{function.__name__}_checking_bounds" if config.BOUNDSCHECK else function.__name__


@functools.cache
def source_checksum(module: str) -> int:
    """Return a checksum of a module's source, and of all our modules that it imports as it loads.

    numba looks only at a kernel's own file, although the kernel's callees and constants are compiled into it.
    """
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    imported = [source_checksum(name) for name in _imported_modules(source.decode())]
    return zlib.crc32(repr(imported).encode(), zlib.crc32(source))


def _imported_modules(source: str) -> Iterator[str]:
    for module, names in _IMPORT.findall(source):
        yield module
        for name in re.findall(r"\w+", names):
            imported = vars(sys.modules[module]).get(name)
            if inspect.ismodule(imported):
                yield imported.__name__
