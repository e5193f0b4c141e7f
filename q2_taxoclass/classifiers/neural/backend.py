"""Importing the optional libraries, and choosing where a network runs."""

import contextlib
import importlib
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
    if sys.modules.get(name):
        return importlib.import_module(name)
    for variable, value in ENVIRONMENT.items():
        os.environ.setdefault(variable, value)
    logging.getLogger("tensorflow").setLevel(logging.ERROR)  # It warns whenever a few networks follow each other.
    try:
        with quietly():
            return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            f"Neural classifiers need Keras, TensorFlow and gensim ({error}). Install them with the 'neural' extra: "
            "run `pip install '.[neural]'` in the q2-taxoclass source folder."
        ) from None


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


def list_gpus() -> list[str]:
    if import_extra("keras").backend.backend() == "jax":
        return [device.device_kind for device in import_extra("jax").devices() if device.platform == "gpu"]
    with quietly():
        return [device.name for device in import_extra("tensorflow").config.list_logical_devices("GPU")]


def choose_device(wanted: str, gpus: list[str]) -> tuple[str, str, str]:
    """Return Keras's name for the device, the dtype policy to use on it, and both in words."""
    if wanted == "gpu" and not gpus:
        raise ValueError(
            "device is 'gpu', but Keras finds no GPU. Check the driver and that TensorFlow or JAX was installed with "
            "CUDA support, or use device 'auto' or 'cpu'."
        )
    if wanted == "cpu" or not gpus:
        return "cpu:0", "float32", "the CPU"
    return "gpu:0", "mixed_float16", f"the GPU ({gpus[0]}) with mixed precision"


@contextlib.contextmanager
def running_on(device: str, policy: str, batch_size: int) -> Iterator[None]:
    """Build and run networks on a device, and say what to do if its memory runs out."""
    keras = import_extra("keras")
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        with keras.device(device):
            yield
    except Exception as error:
        if type(error).__name__ != "ResourceExhaustedError" and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise ValueError(
            f"The {device[:3].upper()} ran out of memory at a batch size of {batch_size}. Fit with a smaller "
            f"batch_size, such as {max(batch_size // 4, 1)}, or with fewer filters or units."
        ) from None
    finally:
        keras.config.set_dtype_policy(before)
