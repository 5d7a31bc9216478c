"""Run the `paper` presets, which are stored for torch alone."""

import io
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ego_forecast_ros.networks.folding import for_inference
from ego_forecast_ros.networks.live import ForecastMasks, live_parts
from ego_forecast_ros.networks.load import load_network
from ego_forecast_ros.networks.weights import Weights
from ego_forecast_ros.runtimes.with_onnx import OnnxGraph

ONNX_OPSET = 17


class Eager:
    """Call torch code on arrays, with the interface of `OnnxGraph`."""

    def __init__(self, method: Callable[..., Any], device: torch.device | str = "cpu") -> None:
        self._method = method
        self._device = device

    def __call__(self, *inputs: Any) -> Sequence[np.ndarray]:
        with torch.inference_mode():
            tensors = [torch.as_tensor(np.asarray(array), device=self._device) for array in inputs]
            outputs = self._method(*tensors)
        return [output.cpu().numpy() for output in as_tuple(outputs)]

    def keep(self, *inputs: Any) -> np.ndarray:
        return self(*inputs)[0]


class PaperNetwork:
    """A direct call and `embed` accept any shapes, for scoring datasets. `live` is faster, at fixed shapes."""

    def __init__(self, weights: Weights, device: torch.device | str = "cpu") -> None:
        self.weights = weights
        self.network = load_network(weights).eval()
        self._device = device

    def __call__(self, *inputs: Any) -> Sequence[np.ndarray]:
        return Eager(self._folded, self._device)(*inputs)

    def embed(self, images: np.ndarray) -> np.ndarray:
        return Eager(self._folded.embed, self._device).keep(images)

    @cached_property
    def _folded(self) -> Any:
        return for_inference(self.network, self._device)

    @cached_property
    def live(self) -> list[Any]:
        """One runner for each of `live_parts`."""
        return [_cpu_runner(part) for part in live_parts(self.network)]


def _cpu_runner(part: nn.Module) -> Eager | OnnxGraph:
    if isinstance(part, ForecastMasks):
        return Eager(for_inference(part))  # torch's 3D convolutions are faster than ONNX Runtime's
    return OnnxGraph(to_onnx(part), torch.get_num_threads())


def to_onnx(network: Any) -> bytes:
    model = io.BytesIO()
    examples = network.example_inputs()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # tracing warns about every fixed size, and ours are all fixed
        torch.onnx.export(for_inference(network), examples, model, dynamo=False, opset_version=ONNX_OPSET)  # type: ignore[arg-type]
    return model.getvalue()


def as_tuple(outputs: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)
