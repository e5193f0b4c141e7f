"""Messages and progress: a bar on a terminal, plain lines in a log file."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator

from tqdm import tqdm

logger = logging.getLogger("q2_taxoclass")

BAR_DELAY = 1  # seconds before a bar appears, so that quick steps do not flicker
LOG_INTERVAL = 10  # seconds between lines, which keeps the log of an hour's run to a few pages


@contextlib.contextmanager
def reporting(level: int = logging.INFO) -> Iterator[None]:
    """Print our messages to standard error for the duration."""
    earlier_level = logger.level
    earlier_handlers = logger.handlers
    was_propagating = logger.propagate
    logger.setLevel(level)
    logger.handlers = [logging.StreamHandler()]
    logger.propagate = False
    try:
        yield
    finally:
        logger.setLevel(earlier_level)
        logger.handlers = earlier_handlers
        logger.propagate = was_propagating


@contextlib.contextmanager
def progress(task: str, unit: str, total: int | None = None) -> Iterator[Callable[[int], object]]:
    """Give a function to call with each amount of work done. Short tasks print nothing."""
    if logger.isEnabledFor(logging.INFO) and sys.stderr.isatty():
        with tqdm(desc=task, unit=f" {unit}", total=total, delay=BAR_DELAY, leave=False) as bar:
            yield bar.update
        return

    done = 0
    start = last_line = time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, last_line
        done += amount
        if (now := time.monotonic()) - last_line >= LOG_INTERVAL:
            last_line = now
            logger.info("%s: %s%s %s, %.0f s", task, f"{done:,}", f" of {total:,}" if total else "", unit, now - start)

    yield advance
