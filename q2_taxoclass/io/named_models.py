"""A reference's name in place of a model: neighbors with its defaults, fitted at first use and kept in the cache."""

import contextlib
import hashlib
import logging
from functools import cache
from pathlib import Path

import q2_taxoclass
from q2_taxoclass.classifiers import CLASSIFIERS, Classifier
from q2_taxoclass.data.catalogue import Entry, entry_meant_by
from q2_taxoclass.io.cache import UNWRITABLE, cache_folder, make_writable_folder, one_job_at_a_time
from q2_taxoclass.io.files import FilePath, atomic_output
from q2_taxoclass.io.model.file import write_model
from q2_taxoclass.io.model.opening import read_classifier
from q2_taxoclass.io.references import read_named_reference
from q2_taxoclass.runtime.second_compiler import start_second_compiler

logger = logging.getLogger(__name__)

# Of each reference. People keep a few environments with different releases, and those must not evict each other's.
MODELS_KEPT = 3


def open_classifier(model: FilePath, n_jobs: int | str = 1) -> Classifier:
    """Return the classifier in a file, or that of a named reference. `n_jobs` is for the fit, if one is needed."""
    entry = entry_meant_by(model)
    if entry is None:
        return read_classifier(model)
    folder = cache_folder() / "models" / entry.name
    path = folder / f"{q2_taxoclass.__version__}-{_code_digest()}.taxoclass"
    if classifier := _read_cached(path):
        return classifier
    if not make_writable_folder(folder):
        logger.warning(UNWRITABLE.format(folder=cache_folder(), what=f"the classifier for {entry.name}"))
        return _fit(entry, n_jobs)
    with one_job_at_a_time(folder / "lock", f"fitting a classifier to {entry.name}"):
        classifier = _read_cached(path)
        if classifier is None:
            classifier = _fit(entry, n_jobs)
            _keep(classifier, path)
    return classifier


@cache
def _code_digest() -> str:
    """Return a short hash of the package, so that a result never depends on which release fitted the model.

    The release's number is not enough, since the package can be installed from any commit.
    """
    package = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*")):
        if path.suffix in (".py", ".tsv", ".xz"):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def _read_cached(path: Path) -> Classifier | None:
    """Return the cached classifier, or None if it is missing or damaged."""
    try:
        return read_classifier(path)
    except (OSError, ValueError):
        return None


def _fit(entry: Entry, n_jobs: int | str) -> Classifier:
    start_second_compiler(n_jobs)
    sequences, lineages = read_named_reference(entry)
    logger.info("Fitting a classifier to the %s sequences of %s, which is done once.", f"{len(lineages):,}", entry.name)
    return CLASSIFIERS["neighbors"](n_jobs=n_jobs).fit(sequences, lineages)


def _keep(classifier: Classifier, path: Path) -> None:
    """Write a classifier into the cache, and remove the oldest of other releases. A full disk does not stop the run."""
    try:
        with atomic_output(path) as file:
            write_model(classifier, file)
    except OSError as error:
        logger.warning(UNWRITABLE.format(folder=f"{cache_folder()} ({error.strerror})", what="the classifier"))
        return
    logger.info("The classifier is kept in %s.", path)
    with contextlib.suppress(OSError):
        models = sorted(path.parent.glob("*.taxoclass"), key=lambda model: model.stat().st_mtime, reverse=True)
        for model in models[MODELS_KEPT:]:
            model.unlink()
