"""Makes `qiime2.x` the same module as `rachis.x`, so that 2024.5's plugins load on the current framework."""

import importlib
import importlib.util
import sys


class Alias:
    def find_spec(self, name, path=None, target=None):
        return importlib.util.spec_from_loader(name, self) if name.partition(".")[0] == "qiime2" else None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        real = importlib.import_module("rachis" + module.__name__.removeprefix("qiime2"))
        if module.__name__ == "qiime2.sdk.parallel_config":
            real.get_config_from_file = real.load_config_from_file  # 2024.5's q2cli knows it by its old name.
        sys.modules[module.__name__] = real


sys.meta_path.insert(0, Alias())
