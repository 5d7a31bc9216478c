"""Choose where the networks run, and say why."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.runtimes.cpu import OnnxNetwork
from ego_forecast_ros.runtimes.weights import find_weights
from ego_forecast_ros.settings import DEFAULT_DEVICE, DEVICES

Network = Callable[..., Sequence[np.ndarray]]


@dataclass(frozen=True)
class Device:
    name: str  # "cpu" or "cuda"
    unused_gpu_reason: str | None = None

    def __str__(self) -> str:
        running = "running on CUDA (torch)" if self.name == "cuda" else "running on the CPU (ONNX Runtime)"
        return (
            f"{running}; a GPU is present but unused: {self.unused_gpu_reason}" if self.unused_gpu_reason else running
        )


def load_networks(
    names: Sequence[str], device: str = DEFAULT_DEVICE, models_dir: str | PathLike[str] | None = None
) -> tuple[list[Network], Device]:
    """Load networks onto one device. "auto" takes CUDA only if every network there agrees with the CPU."""
    if device not in DEVICES:
        raise EgoForecastError(f"device must be one of {', '.join(DEVICES)}, got {device!r}")
    weights = [find_weights(name, Path(models_dir).expanduser() if models_dir else None) for name in names]
    on_cpu: list[Network] = [OnnxNetwork(one) for one in weights]
    if not gpu_present():
        if device == "cuda":
            raise EgoForecastError("device is cuda, but no NVIDIA GPU and driver were found")
        return on_cpu, Device("cpu")
    if device == "cpu":
        return on_cpu, Device("cpu", "device is set to cpu")
    try:
        if find_spec("torch") is None:
            raise ImportError('torch is not installed; run `pip install ".[cuda]"` in the checkout')
        from ego_forecast_ros.runtimes.cuda import TorchNetwork

        on_gpu = [TorchNetwork(one, "cuda") for one in weights]
        for network, reference in zip(on_gpu, on_cpu, strict=True):
            network.check_against(reference)
    except (ImportError, OSError, RuntimeError, AssertionError) as error:  # a CPU-only torch fails an assertion
        if device == "cuda":
            raise EgoForecastError(f"device is cuda, but CUDA cannot be used: {error}") from error
        return on_cpu, Device("cpu", str(error))
    return [*on_gpu], Device("cuda")


def gpu_present() -> bool:
    """Ask the driver, which spares machines without a GPU the import of torch."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0
