"""Calling our own actions from a pipeline."""

import contextlib
import copy
import fcntl
import functools
import os
from collections.abc import Callable
from typing import Any

DEFAULT_POOL = "recycle_taxoclass_"  # how the names start that `qiime` gives to our pipelines' pools


def own_action(ctx: Any, name: str) -> Callable[..., Any]:
    """Return an action of this plugin, to be run as a step of the pipeline whose context is `ctx`."""
    _share_default_pool(ctx.cache)
    # QIIME 2 2024.5 sends a worker process the pipeline's list of temporary folders, and the worker deletes them when
    # it is done. A context without that list keeps the pipeline's provenance alive. The attributes are private, so
    # tests/test_qiime_internals.py checks them.
    if getattr(ctx, "parallel", False) and getattr(ctx, "_scope", None):
        ctx = copy.copy(ctx)
        ctx._scope = ctx._parent = None
    return ctx.get_action("taxoclass", name)


def _share_default_pool(cache: Any) -> None:
    """Let several runs of a pipeline go on at once.

    `qiime` gives them one pool to resume from, and each removes it when it ends, which fails the others. So each run
    holds a shared lock on the pool's folder, and only the last removes it.
    """
    pool = cache.named_pool
    if pool is not None and pool.name.startswith(DEFAULT_POOL) and "remove" not in vars(cache):
        with cache.lock:
            cache.create_pool(pool.name, reuse=True)  # Another run may have ended since this one began.
            folder = os.open(pool.path, os.O_RDONLY)
            with contextlib.suppress(OSError):  # Some network file systems have no such locks.
                fcntl.flock(folder, fcntl.LOCK_SH)
        cache.remove = functools.partial(_remove_if_last, cache, folder)


def _remove_if_last(cache: Any, folder: int, key: str) -> None:
    del cache.remove
    with cache.lock, contextlib.suppress(KeyError), contextlib.ExitStack() as stack:
        stack.callback(os.close, folder)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if isinstance(error, BlockingIOError):
                return
        cache.remove(key)
