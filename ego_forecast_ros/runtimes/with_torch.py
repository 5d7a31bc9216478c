"""Run the `paper` presets, which are stored for torch alone."""

import io
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ego_forecast_ros.networks.folding import computing_in, for_inference
from ego_forecast_ros.networks.live import ForecastMasks, live_parts
from ego_forecast_ros.networks.load import load_network
from ego_forecast_ros.runtimes.weights import Weights
from ego_forecast_ros.runtimes.with_onnx import OnnxGraph


class Eager:
    def __init__(
        self, method: Callable[..., Any], device: torch.device | str = "cpu", precision: torch.dtype = torch.float32
    ) -> None:
        self._method, self._device, self._precision = method, device, precision

    def __call__(self, *inputs: Any) -> Sequence[np.ndarray]:
        with torch.inference_mode(), computing_in(self._precision, self._device):
            outputs = self._method(*(torch.as_tensor(np.asarray(array), device=self._device) for array in inputs))
        return [output.float().cpu().numpy() for output in as_tuple(outputs)]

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
        precision = torch.bfloat16 if has_bfloat16(torch.device("cpu")) else torch.float32
        return [
            Eager(for_inference(part, "cpu", precision), "cpu", precision)
            if isinstance(part, ForecastMasks)
            else OnnxGraph(to_onnx(part), torch.get_num_threads())
            for part in live_parts(self.network)
        ]


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has it; emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def to_onnx(network: nn.Module) -> bytes:
    model, examples = io.BytesIO(), network.example_inputs()  # type: ignore[operator]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # tracing warns about every fixed size, and ours are all fixed
        torch.onnx.export(for_inference(network), examples, model, dynamo=False, opset_version=17)  # type: ignore[arg-type]
    return model.getvalue()


def as_tuple(outputs: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)
