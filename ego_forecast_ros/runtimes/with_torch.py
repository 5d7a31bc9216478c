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


class Eager:
    def __init__(self, method: Callable[..., Any], device: torch.device | str = "cpu") -> None:
        self._method, self._device = method, device

    def __call__(self, *inputs: Any) -> Sequence[np.ndarray]:
        with torch.inference_mode():
            outputs = self._method(*(torch.as_tensor(np.asarray(array), device=self._device) for array in inputs))
        return [output.cpu().numpy() for output in as_tuple(outputs)]

    def keep(self, *inputs: Any) -> np.ndarray:
        return self(*inputs)[0]


class PaperNetwork:
    """Calling it, and `embed`, take any shapes, as scoring a dataset needs. `live` has the fast, fixed ones."""

    def __init__(self, weights: Weights, device: torch.device | str = "cpu") -> None:
        self.weights, self.network, self._device = weights, load_network(weights).eval(), device

    def __call__(self, *inputs: Any) -> Sequence[np.ndarray]:
        return Eager(self._on_device, self._device)(*inputs)

    def embed(self, images: np.ndarray) -> np.ndarray:
        return Eager(self._on_device.embed, self._device).keep(images)

    @cached_property
    def _on_device(self) -> Any:
        return for_inference(self.network, self._device)

    @cached_property
    def live(self) -> list[Any]:
        """One runner for each of `live_parts`. Torch has the faster 3D convolutions."""
        return [
            Eager(for_inference(part))
            if isinstance(part, ForecastMasks)
            else OnnxGraph(to_onnx(part), torch.get_num_threads())
            for part in live_parts(self.network)
        ]


def to_onnx(network: nn.Module) -> bytes:
    model, examples = io.BytesIO(), network.example_inputs()  # type: ignore[operator]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # tracing warns about every fixed size, and ours are all fixed
        torch.onnx.export(for_inference(network), examples, model, dynamo=False, opset_version=17)  # type: ignore[arg-type]
    return model.getvalue()


def as_tuple(outputs: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)
