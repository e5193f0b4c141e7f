"""List the kernels that the second process compiles during `taxoclass classify refseq-16s`, with their types.

Run it without arguments after changing the arguments of one of them. tests/test_machine_code.py says when.
"""

import json
import os
import tempfile
from collections.abc import Callable
from typing import Any

from q2_taxoclass import example_data
from q2_taxoclass.cli import main
from q2_taxoclass.io import named_models
from q2_taxoclass.io.cache import FOLDER_VARIABLE
from q2_taxoclass.runtime import numba_cache
from q2_taxoclass.runtime.second_compiler import FIRST_KERNELS, describe

# The first process compiles the kernels up to this one itself. That and its other work are about half of the whole.
LAST_OF_FIRST_PROCESS = "q2_taxoclass.search.kernels.proposing:_propose"

loaded: list[list[Any]] = []


class NotingCache(numba_cache.KernelCache):
    def __init__(self, function: Callable[..., Any], processor: object) -> None:
        super().__init__(function, processor)
        self.name = f"{function.__module__}:{function.__name__}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        loaded.append([self.name, *map(describe, signature)])
        return super().load_overload(signature, context)


if __name__ == "__main__":
    numba_cache.KernelCache = NotingCache
    with tempfile.TemporaryDirectory() as folder:
        os.environ[FOLDER_VARIABLE] = folder
        named_models.open_classifier("refseq-16s")
        n_of_fit = len(loaded)
        arguments = ["classify", "refseq-16s", str(example_data.READS), "--n-jobs", "1", "-o", f"{folder}/calls.tsv"]
        main(arguments, standalone_mode=False)
    n_skipped = [name for name, *_ in loaded].index(LAST_OF_FIRST_PROCESS) + 1
    # Each part is taken from its end, so that the two processes work toward each other.
    chosen = [*reversed(loaded[n_skipped:n_of_fit]), *reversed(loaded[n_of_fit:])]
    FIRST_KERNELS.write_text("".join(f"{json.dumps(line)}\n" for line in chosen))
