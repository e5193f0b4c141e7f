"""The user's cache folder, which keeps downloaded references and the models that were fitted to named ones."""

import contextlib
import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

logger = logging.getLogger(__name__)

FOLDER_VARIABLE = "TAXOCLASS_CACHE"
NO_HOME = Path(os.devnull, "no-home-folder")  # Nothing can be read or made there.
UNWRITABLE = (
    "The cache folder {folder} cannot be written, so {what} is not kept for the next run. To keep it, set the "
    f"environment variable {FOLDER_VARIABLE} to a folder of your own."
)


def cache_folder() -> Path:
    """Return the folder, which need not exist. All releases share it."""
    from platformdirs import user_cache_dir

    try:
        return Path(os.environ.get(FOLDER_VARIABLE) or user_cache_dir("q2-taxoclass")).expanduser()
    except RuntimeError:  # In a container, a user may have no home at all.
        return NO_HOME


def make_writable_folder(folder: Path) -> bool:
    """Make the folder if it is missing, and tell whether files can be written there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


@contextlib.contextmanager
def one_job_at_a_time(lock_file: Path, task: str) -> Iterator[None]:
    """Wait for any other job that does this task, whose result may then be there already.

    This only saves work. Some file systems have no locks, so a result must still take its place in one step.
    """
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(ImportError, OSError):
            import fcntl

            file = stack.enter_context(open(lock_file, "ab"))
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                logger.info("Waiting for another job, which is %s.", task)
                fcntl.flock(file, fcntl.LOCK_EX)
        yield
