"""Refresh the active QIIME 2's plugin cache, check that q2-taxoclass loads, and list its actions."""

import sys

if __name__ == "__main__":
    try:
        from q2cli.core.cache import CACHE
    except ImportError:
        sys.exit("QIIME 2 is not installed here. Activate its environment, or run `make env`.")

    CACHE.refresh()
    if "taxoclass" not in CACHE.plugins:
        sys.exit("QIIME 2 does not find q2-taxoclass. Run `pip install .` in this environment.")
    print("qiime taxoclass is ready:")
    for action in sorted(CACHE.plugins["taxoclass"]["actions"]):
        if not action.startswith("_"):
            print(" ", action.replace("_", "-"))
