"""Importing the optional libraries, without the messages that they print as they start."""

import contextlib
import importlib.util
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

ENVIRONMENT = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "GRPC_VERBOSITY": "ERROR",
    # Take GPU memory as it is needed, and not all at once.
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}


def import_extra(name: str) -> Any:
    """Return a module of the 'neural' extra, or say how to install it."""
    logging.getLogger("tensorflow").setLevel(logging.ERROR)  # It warns whenever a few networks follow each other.
    if sys.modules.get(name):
        return importlib.import_module(name)
    for variable, value in ENVIRONMENT.items():
        os.environ.setdefault(variable, value)
    if not importlib.util.find_spec("tensorflow") and importlib.util.find_spec("jax"):
        os.environ.setdefault("KERAS_BACKEND", "jax")  # Keras would try TensorFlow, and fail.
    try:
        with quietly():
            return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            f"Neural classifiers need Keras, its backend and gensim ({error}). Install them with the 'neural' extra: "
            "run `pip install '.[neural]'` in the q2-taxoclass source folder."
        ) from None


def import_word2vec() -> Any:
    """Return gensim's Word2Vec. The 'neural' extra leaves gensim out where it cannot be installed."""
    if sys.version_info >= (3, 14) and not importlib.util.find_spec("gensim"):
        raise ImportError(
            "The encoding 'word2vec' needs gensim, which has no build for Python 3.14 or later. "
            "Set encoding to 'one-hot', or fit with Python 3.13 or earlier. The fitted model then works here too."
        )
    return import_extra("gensim.models").Word2Vec


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Discard what TensorFlow's native code writes to standard error before it has read its log level."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with tempfile.TemporaryFile() as noise:
            os.dup2(noise.fileno(), 2)
            yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
