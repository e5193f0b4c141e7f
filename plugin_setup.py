"""Refresh the active QIIME 2's plugin cache, check that q2-taxoclass loads, and list its actions.

QIIME 2 refreshes the cache by itself when a plugin is installed or its version changes. This is for developers.
"""

import importlib
import importlib.util
import sys

if __name__ == "__main__":
    # The command line is called rachis_cli from 2026.10 on.
    package = next(filter(importlib.util.find_spec, ["rachis_cli", "q2cli"]), None)
    if package is None:
        sys.exit("QIIME 2 is not installed here. Activate its environment, or run `make env`.")

    cache = importlib.import_module(f"{package}.core.cache").CACHE
    cache.refresh()
    if "taxoclass" not in cache.plugins:
        sys.exit("QIIME 2 does not find q2-taxoclass. Run `pip install .` in this environment.")
    print("qiime taxoclass is ready:")
    for action in sorted(cache.plugins["taxoclass"]["actions"]):
        if not action.startswith("_"):
            print(" ", action.replace("_", "-"))
