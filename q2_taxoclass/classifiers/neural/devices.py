"""Choosing between the CPU and a GPU, and running a network on the one chosen."""

import contextlib
import logging
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from q2_taxoclass.classifiers.neural.backend import import_extra, quietly

logger = logging.getLogger(__name__)

PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA_VENDOR, DISPLAY_CLASS = "0x10de", "0x03"  # numbers of the PCI standard
DRIVER_TIMEOUT = 20  # seconds; a healthy driver answers in a few
RESOURCE_EXHAUSTED = 8  # the status code that JAX gives to a failed allocation


@dataclass(frozen=True)
class Device:
    kind: str  # 'cpu' or 'gpu'
    description: str
    mixed_precision: bool = False

    @property
    def has_cudnn_lstm(self) -> bool:
        """Whether an LSTM may use NVIDIA's own implementation.

        Keras would choose it whenever the machine has a GPU, even for a network on the CPU. Under JAX it takes
        32-bit numbers only, and so does not work in mixed precision.
        """
        return self.kind == "gpu" and not _backend_is_jax()

    @contextlib.contextmanager
    def in_use(self, memory_advice: str) -> Iterator[None]:
        """Build and run networks on this device for the duration."""
        keras = import_extra("keras")
        before = keras.config.dtype_policy()
        keras.config.set_dtype_policy("mixed_float16" if self.mixed_precision else "float32")
        precision = contextlib.nullcontext() if self.mixed_precision else _full_precision()
        try:
            with keras.device(f"{self.kind}:0"), precision:
                yield
        except Exception as error:
            if not _is_out_of_memory(error):
                raise
            raise ValueError(f"The {self.kind.upper()} ran out of memory. {memory_advice}") from None
        finally:
            keras.config.set_dtype_policy(before)


CPU = Device("cpu", "the CPU")


def for_training(wanted: str) -> Device:
    """Return the device for the setting 'auto', 'cpu' or 'gpu'."""
    import_extra("keras")
    if wanted == "cpu":
        return CPU
    if gpu := usable_gpu():
        return Device("gpu", f"the GPU ({gpu}) with mixed precision", mixed_precision=True)
    problem = gpu_problem()
    if wanted == "gpu":
        problem = problem or "This machine has no NVIDIA GPU."
        raise ValueError(f"device is 'gpu', but no GPU can be used. {problem} To train without one, use device 'cpu'.")
    if problem:
        logger.warning("The GPU cannot be used, so training will be slower. %s", problem)
        return Device("cpu", f"the CPU, because the GPU could not be used. {problem.removesuffix('.')}")
    return CPU


def for_classifying(wanted: str) -> Device:
    """Return the device for a network's stored setting. A network that was trained on a GPU does not need one."""
    gpu = wanted != "cpu" and usable_gpu()
    return Device("gpu", f"the GPU ({gpu})") if gpu else CPU


def usable_gpu() -> str | None:
    """Return the name of the first GPU that the backend can use."""
    if _backend_is_jax():
        with quietly():
            try:
                return import_extra("jax").devices("gpu")[0].device_kind
            except RuntimeError:
                return None
    config = import_extra("tensorflow").config
    with quietly():
        gpus = config.get_visible_devices("GPU")
        return config.experimental.get_device_details(gpus[0]).get("device_name", gpus[0].name) if gpus else None


def gpu_problem() -> str | None:
    """Given that the backend has no GPU, say why and what to do. Return None if the machine has no NVIDIA GPU."""
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        driver = subprocess.run(command, capture_output=True, text=True, timeout=DRIVER_TIMEOUT)
    except (OSError, subprocess.TimeoutExpired):
        driver = None
    if driver is None or driver.returncode or not driver.stdout.strip():
        if not _has_nvidia_card():
            return None
        return (
            "This machine has an NVIDIA GPU, but its driver does not answer. Install the driver, or start the "
            "container or job with access to the GPU, and check that `nvidia-smi` lists it."
        )
    name, _, version = driver.stdout.strip().splitlines()[0].rpartition(", ")
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) in ("", "-1"):
        return f"CUDA_VISIBLE_DEVICES is set to {visible!r}, which hides the {name}. Unset it."
    library, install = (
        ("JAX", "pip install 'jax[cuda12]'") if _backend_is_jax() else ("TensorFlow", "pip install '.[gpu]'")
    )
    return (
        f"This machine has a GPU ({name}), but {library} did not load CUDA libraries for it. Install them with "
        f"`{install}`. If they are installed, check that they support this GPU and its driver (version {version})."
    )


def _has_nvidia_card() -> bool:
    return any(
        vendor.read_text().strip() == NVIDIA_VENDOR and vendor.with_name("class").read_text().startswith(DISPLAY_CLASS)
        for vendor in PCI_DEVICES.glob("*/vendor")
    )


def _backend_is_jax() -> bool:
    return import_extra("keras").backend.backend() == "jax"


@contextlib.contextmanager
def _full_precision() -> Iterator[None]:
    """Stop a GPU from rounding 32-bit numbers to three digits as it multiplies them, so that it agrees with the CPU."""
    if _backend_is_jax():
        with import_extra("jax").default_matmul_precision("highest"):
            yield
        return
    config = import_extra("tensorflow").config.experimental
    before = config.tensor_float_32_execution_enabled()
    config.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        config.enable_tensor_float_32_execution(before)


def _is_out_of_memory(error: Exception) -> bool:
    if _backend_is_jax():
        return getattr(error, "error_code", None) == RESOURCE_EXHAUSTED  # Older JAX has no such code.
    return isinstance(error, import_extra("tensorflow").errors.ResourceExhaustedError)
