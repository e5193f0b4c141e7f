"""The cache of machine code, and `taxoclass compile`."""

import os
import pickle
import resource
import runpy
import signal
import subprocess
import sys
import time
from collections import namedtuple

import numba
import numpy as np
import psutil
import pytest
from helpers import BASE_READS, fitted, run

from q2_taxoclass import classify
from q2_taxoclass.runtime import jit, machine_code, numba_cache
from q2_taxoclass.runtime.argument_types import remembering
from q2_taxoclass.runtime.machine_code import FAMILY_VARIABLE, usable_families
from q2_taxoclass.runtime.second_compiler import first_kernels


@pytest.fixture
def new_kernel(tmp_path, monkeypatch):
    """Give a function that imports a kernel as a new run would. Its callee, in another file, returns `value`."""
    outer = tmp_path / "outer.py"
    outer.write_text(
        "from q2_taxoclass.runtime.jit import kernel\nfrom q2_taxoclass_probe import inner\n"
        "outer = kernel(lambda: inner())\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(machine_code, "FOLDER", tmp_path / "compiled")

    def import_kernel(value):
        (tmp_path / "q2_taxoclass_probe.py").write_text(
            f"from q2_taxoclass.runtime.jit import inner_kernel\ninner = inner_kernel(lambda: {value})\n"
        )
        sys.modules.pop("q2_taxoclass_probe", None)
        machine_code.source_checksum.cache_clear()
        return runpy.run_path(str(outer))["outer"]

    yield import_kernel
    sys.modules.pop("q2_taxoclass_probe", None)


def outcome(kernel):
    """Return what a kernel returns, and whether it had to be compiled."""
    return kernel(), "compiled" if kernel.stats.cache_misses else "loaded"


def change_numba(name, monkeypatch):
    """Make it seem to our code, though not to numba's own, that one of numba's private names has gone."""
    if name == "a class":
        monkeypatch.delattr("numba.core.caching.IndexDataCacheFile.flush")
        monkeypatch.delitem(sys.modules, numba_cache.__name__)
    elif name == "a module":
        monkeypatch.setitem(sys.modules, numba_cache.__name__, None)
    elif name == "the dispatcher's cache":
        monkeypatch.setattr(numba_cache, "NullCache", type("Other", (), {}))
    elif name == "the cache's folder":
        monkeypatch.setattr(numba_cache, "FunctionCache", lambda function: object())


@pytest.mark.parametrize("changed", ["nothing", "a class", "a module", "the dispatcher's cache", "the cache's folder"])
def test_code_is_kept_and_is_never_stale_whatever_numba_changes(changed, new_kernel, monkeypatch):
    change_numba(changed, monkeypatch)
    assert isinstance(new_kernel(1)._cache, numba_cache.KernelCache) == (changed == "nothing")
    assert [outcome(new_kernel(value)) for value in (1, 1, 22)] == [(1, "compiled"), (1, "loaded"), (22, "compiled")]


@pytest.mark.parametrize("name", ["_reduce", "_rebuild", "_load_entry", "_save_entry"])
def test_a_private_function_that_takes_other_arguments_costs_only_time(name, new_kernel, monkeypatch):
    monkeypatch.setattr(numba_cache, name, lambda: None)
    assert [new_kernel(value)() for value in (1, 1, 22)] == [1, 1, 22]


def test_an_index_that_cannot_be_read_is_replaced(new_kernel, tmp_path):
    new_kernel(7)()
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(pickle.dumps(numba.__version__) + b"cq2_taxoclass.gone\nMoved\n.")
    assert [outcome(new_kernel(7)) for _ in range(2)] == [(7, "compiled"), (7, "loaded")]


def test_a_run_that_ended_between_the_index_and_the_code_leaves_no_stale_code(new_kernel, tmp_path):
    new_kernel(1)()
    (code,) = tmp_path.rglob("*.nbc")
    earlier = code.read_bytes()
    new_kernel(22)()
    code.write_bytes(earlier)
    assert new_kernel(22)() == 22


def test_a_full_disk_under_the_compiled_code_stops_nothing(new_kernel):
    kernel = new_kernel(7)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))  # room for the index alone
    try:
        value = kernel()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert value == 7
    assert outcome(new_kernel(7)) == (7, "compiled")


def test_code_that_does_not_check_bounds_is_not_used_when_they_are_to_be_checked(new_kernel, monkeypatch):
    with monkeypatch.context() as ahead:
        ahead.setenv(FAMILY_VARIABLE, usable_families()[0])
        new_kernel(7)()
    with monkeypatch.context() as checking:
        checking.setattr(numba.config, "BOUNDSCHECK", 1)
        assert outcome(new_kernel(7)) == (7, "compiled")
    assert outcome(new_kernel(7)) == (7, "loaded")


def test_a_closure_is_refused():
    value = 7
    with pytest.raises(AssertionError, match="closure"):
        jit.kernel(lambda: value)


def test_code_compiled_for_a_family_serves_a_later_run_that_can_write_nowhere(tmp_path):
    (tmp_path / "q2_taxoclass_probe.py").write_text(
        "from pathlib import Path\nfrom q2_taxoclass.runtime import jit, machine_code\n"
        "machine_code.FOLDER = Path('compiled')\ntotal = jit.kernel(lambda a, b: a + b)\n"
    )
    (tmp_path / "__pycache__").touch()
    family = usable_families()[-1]  # The oldest, as when the image was built on another machine.
    code = "from q2_taxoclass_probe import total; print(total(2, 3), len(total.stats.cache_misses))"
    building = {FAMILY_VARIABLE: family, "NUMBA_CPU_NAME": family, "NUMBA_CPU_FEATURES": ""}
    read_only = {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull, "NUMBA_CACHE_DIR": ""}
    printed = [run("python", "-c", code, cwd=tmp_path, env=one).stdout for one in (building, read_only)]
    assert printed == ["5 1\n", "5 0\n"]


def test_a_compile_that_is_killed_leaves_no_process_and_keeps_the_earlier_code(tmp_path):
    family = usable_families()[-1]
    earlier = tmp_path / family / "earlier.nbc"
    earlier.parent.mkdir()
    earlier.touch()
    code = (
        "from pathlib import Path; from q2_taxoclass import compiling\n"
        f"compiling.FOLDER = Path({str(tmp_path)!r}); compiling.usable_families = lambda: [{family!r}]\n"
        "compiling.compile_kernels()"
    )
    with subprocess.Popen([sys.executable, "-c", code]) as parent:
        while not (children := psutil.Process(parent.pid).children()):
            assert parent.poll() is None
            time.sleep(0.02)
        parent.send_signal(signal.SIGKILL)
    for child in children:
        while child.is_running() and child.status() != psutil.STATUS_ZOMBIE:
            assert sum(child.cpu_times()[:2]) < 15, "It is still compiling."
            time.sleep(0.05)
    assert earlier.exists()


def test_the_second_compiler_knows_the_types_with_which_kernels_are_called():
    classify(BASE_READS, fitted("neighbors"))
    called = [(kernel, types) for kernel, types in first_kernels() if kernel.signatures]
    assert len(called) >= 8
    out_of_date = [kernel.__name__ for kernel, types in called if types not in kernel.signatures]
    assert out_of_date == [], "Run scripts/first_kernels.py."


def test_remembered_types_are_those_that_numba_finds():
    pair = namedtuple("Pair", "first second")
    table, read_only = np.zeros((3, 4)), np.frombuffer(bytes(8))
    records = [np.zeros(2, [("a", kind)]) for kind in ("i4", "f4")]
    fields = [1, 1.0, True, np.int32(1), None, "a", table, table.T, table[:, ::2], table[0], read_only, *records]
    values = [kind(field, (2, field)) for field in fields for kind in (pair, lambda *items: items)]
    type_of = remembering(numba.typeof)
    assert [type_of(value) for value in values * 2] == [numba.typeof(value) for value in values * 2]
