"""Showing our repairs and notes to a user of `qiime`, which hides what an action prints unless --verbose is given."""

import contextlib
import logging
import warnings
from collections.abc import Iterator

from qiime2.core import exceptions

from q2_taxoclass.runtime import progress

# Since 2026, `qiime` always shows this kind of warning. Earlier releases have none.
RachisWarning = getattr(exceptions, "RachisWarning", None)


class _WarningHandler(logging.StreamHandler):
    """Prints progress, and raises repairs and notes as warnings."""

    def emit(self, record: logging.LogRecord) -> None:
        if RachisWarning and record.levelno >= logging.WARNING:
            warnings.warn(record.getMessage(), RachisWarning, stacklevel=1)
        else:
            super().emit(record)


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    """Pass our messages on to QIIME 2 for the duration."""
    with progress.reporting():
        progress.logger.handlers = [_WarningHandler()]
        yield
