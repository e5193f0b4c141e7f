import builtins
import io
import os
import signal
import threading

import numpy as np
import pytest
from helpers import REFERENCE, TAXONOMY

from q2_taxoclass import RandomForestClassifier
from q2_taxoclass.classifiers.forest import kernels as forest
from q2_taxoclass.runtime.threads import count_threads


def test_a_containers_cpu_quota_limits_the_threads(monkeypatch):
    quota, real_open, exists = "/sys/fs/cgroup/cpu.max", open, os.path.exists
    monkeypatch.setattr(os.path, "exists", lambda path: path == quota or exists(path))
    monkeypatch.setattr(
        builtins,
        "open",
        lambda path, *a, **k: io.StringIO("50000 100000") if path == quota else real_open(path, *a, **k),
    )
    assert (count_threads("auto"), count_threads(3)) == (1, 3)


def test_ctrl_c_abandons_the_tree_that_is_growing(monkeypatch):
    grow_tree, n_splits = forest.grow_tree, []

    def interrupted(*arguments):
        cancelled = arguments[-1]
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        for _ in range(3000):
            threading.Event().wait(0 if np.all(cancelled) else 0.01)
        n_splits.append(len(grow_tree(*arguments)[0]))

    monkeypatch.setattr(forest, "grow_tree", interrupted)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        RandomForestClassifier(n_estimators=1, max_features="all").fit(REFERENCE, TAXONOMY)
    signal.signal(signal.SIGINT, earlier)
    for thread in threading.enumerate():
        if thread.name.startswith("ThreadPoolExecutor") and not n_splits:
            thread.join(30)
    assert n_splits == [0]
