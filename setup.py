"""The shim that QIIME 2's packaging tools expect. The metadata is in pyproject.toml."""

from setuptools import setup

setup()
