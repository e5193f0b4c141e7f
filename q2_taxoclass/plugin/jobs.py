"""Calling our own actions from a pipeline."""

import copy
from collections.abc import Callable
from typing import Any


def own_action(ctx: Any, name: str) -> Callable[..., Any]:
    """Return an action of this plugin, to be run as a step of the pipeline whose context is `ctx`."""
    # QIIME 2 2024.5 sends a worker process the pipeline's list of temporary folders, and the worker deletes them when
    # it is done. A context without that list keeps the pipeline's provenance alive. The attributes are private, so
    # tests/test_qiime_internals.py checks them.
    if getattr(ctx, "parallel", False) and getattr(ctx, "_scope", None):
        ctx = copy.copy(ctx)
        ctx._scope = ctx._parent = None
    return ctx.get_action("taxoclass", name)
