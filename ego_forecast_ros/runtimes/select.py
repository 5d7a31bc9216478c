"""Choose where the networks run, and say why."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, Protocol

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.networks.weights import Models, Weights
from ego_forecast_ros.runtimes.failover import Failover, FailoverFrames
from ego_forecast_ros.runtimes.find import find_weights, require_torch
from ego_forecast_ros.runtimes.frames import ON_CPU, Frames
from ego_forecast_ros.runtimes.with_onnx import OnnxNetwork
from ego_forecast_ros.settings import DEFAULT_DEVICE, DEVICES, check_choice

CUDA_SUCCESS = 0


class Network(Protocol):
    weights: Weights

    def __call__(self, *inputs: Any) -> Sequence[np.ndarray]: ...


@dataclass(frozen=True)
class Device:
    name: str  # "cpu" or "cuda"
    unused_gpu_reason: str | None = None
    frames: Frames = field(default=ON_CPU, repr=False, compare=False)
    unused_kernels_reason: str | None = None
    failover: Failover = field(default_factory=Failover, repr=False, compare=False)

    def __str__(self) -> str:
        running = "running on CUDA" if self.name == "cuda" else "running on the CPU"
        if self.unused_gpu_reason:
            return f"{running}; a GPU is present but unused: {self.unused_gpu_reason}"
        if self.unused_kernels_reason:
            return f"{running}; images are prepared on the CPU: {self.unused_kernels_reason}"
        return running


def load_networks(
    names: Sequence[str], device: str = DEFAULT_DEVICE, models: Models = None
) -> tuple[list[Network], Device]:
    """Load networks onto one device. "auto" takes CUDA only if the networks and kernels there agree with the CPU."""
    check_choice("device", device, DEVICES)
    found = find_weights(models)
    weights = [found[name] for name in names]
    reason = None
    if device != "cpu" and gpu_present():
        try:
            return _on_cuda(weights, Failover(allowed=device == "auto"))
        except EgoForecastError:
            raise
        except Exception as error:  # a broken install fails in many ways: a CPU-only torch fails an assertion
            reason = str(error).strip() or repr(error)
    if device == "cuda":
        raise EgoForecastError(f"device is cuda, but CUDA cannot be used: {reason or 'no NVIDIA GPU and driver found'}")
    return load_on_cpu(weights, reason)


def load_on_cpu(weights: Sequence[Weights], unused_gpu_reason: str | None) -> tuple[list[Network], Device]:
    return [_on_cpu(one) for one in weights], Device("cpu", unused_gpu_reason)


def _on_cpu(weights: Weights) -> Network:
    if weights.preset == "realtime":
        return OnnxNetwork(weights)
    require_torch(weights.state_path)
    from ego_forecast_ros.runtimes.with_torch import PaperNetwork

    return PaperNetwork(weights)


def _on_cuda(weights: Sequence[Weights], failover: Failover) -> tuple[list[Network], Device]:
    if find_spec("torch") is None:
        raise ImportError('torch is not installed; run `pip install ".[cuda]"` in the checkout')
    from ego_forecast_ros.runtimes.cuda.start import load_frames, load_on_cuda

    networks = [load_on_cuda(one) for one in weights]
    frames, reason = load_frames()
    return networks, Device("cuda", None, FailoverFrames(frames, failover), reason, failover)


def gpu_present() -> bool:
    """Ask the driver directly, so that a machine without a GPU never has to import torch."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    if driver.cuInit(0) != CUDA_SUCCESS:
        return False
    count = ctypes.c_int()
    return driver.cuDeviceGetCount(ctypes.byref(count)) == CUDA_SUCCESS and count.value > 0
