"""Choose where the networks run, and say why."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Protocol

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.runtimes.weights import Models, Weights, find_weights, require_torch
from ego_forecast_ros.runtimes.with_onnx import OnnxNetwork
from ego_forecast_ros.settings import DEFAULT_DEVICE, DEVICES, check_choice


class Network(Protocol):
    weights: Weights

    def __call__(self, *inputs: np.ndarray) -> Sequence[np.ndarray]: ...


@dataclass(frozen=True)
class Device:
    name: str  # "cpu" or "cuda"
    unused_gpu_reason: str | None = None

    def __str__(self) -> str:
        running = "running on CUDA" if self.name == "cuda" else "running on the CPU"
        return (
            f"{running}; a GPU is present but unused: {self.unused_gpu_reason}" if self.unused_gpu_reason else running
        )


def load_networks(
    names: Sequence[str], device: str = DEFAULT_DEVICE, models: Models = None
) -> tuple[list[Network], Device]:
    """Load networks onto one device. "auto" takes CUDA only if the `realtime` networks there agree with the CPU."""
    check_choice("device", device, DEVICES)
    found = find_weights(models)
    weights, reason = [found[name] for name in names], None
    if gpu_present():
        reason = "device is set to cpu"
        if device != "cpu":
            try:
                return [_on_cuda(one) for one in weights], Device("cuda")
            except (ImportError, OSError, RuntimeError, AssertionError) as error:  # a CPU-only torch fails an assertion
                reason = str(error)
    if device == "cuda":
        raise EgoForecastError(f"device is cuda, but CUDA cannot be used: {reason or 'no NVIDIA GPU and driver found'}")
    return [_on_cpu(one) for one in weights], Device("cpu", reason)


def _on_cpu(weights: Weights) -> Network:
    if weights.preset == "realtime":
        return OnnxNetwork(weights)
    require_torch(weights.state_path)
    from ego_forecast_ros.runtimes.with_torch import TorchNetwork

    return TorchNetwork(weights, "cpu")


def _on_cuda(weights: Weights) -> Network:
    if find_spec("torch") is None:
        raise ImportError('torch is not installed; run `pip install ".[cuda]"` in the checkout')
    from ego_forecast_ros.runtimes.with_torch import FixedNetwork, TorchNetwork

    if weights.preset == "paper":
        return TorchNetwork(weights, "cuda")
    network = FixedNetwork(weights, "cuda")
    network.check_against(OnnxNetwork(weights))
    return network


def gpu_present() -> bool:
    """Ask the driver, which spares machines without a GPU the import of torch."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0
