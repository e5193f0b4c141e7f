"""The `taxoclass` command, for use without QIIME 2."""

from q2_taxoclass.cli.commands import main

__all__ = ["main"]
