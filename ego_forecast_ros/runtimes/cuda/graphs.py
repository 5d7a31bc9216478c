"""Run a module as one CUDA graph, which holds its copies in and out too."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ego_forecast_ros.runtimes.with_torch import as_tuple


class _Graph(NamedTuple):
    inputs: list[Tensor]
    outputs: list[Tensor]
    replay: Callable[[], object]


class Graphed:
    """Each input is an array, a tensor on the GPU, or a list of such tensors to stack. New shapes get a new graph."""

    def __init__(self, module: nn.Module, lane: Any, half: bool) -> None:
        self._module, self._lane, self.half = module, lane, half
        self._graphs: dict[object, _Graph] = {}

    def __call__(self, *inputs: Any) -> list[np.ndarray]:
        with self._lane.current():
            outputs = self._replay(inputs, to_host=True)
        self._lane.wait()
        return [output.numpy().copy() for output in outputs]

    def keep(self, *inputs: Any) -> Tensor:
        """Return the first output, and leave it on the GPU."""
        with self._lane.current():
            kept = self._replay(inputs, to_host=False)[0].clone()
        self._lane.wait()
        return kept

    def hold(self, array: np.ndarray) -> Tensor:
        """Upload an input that later calls will read."""
        with self._lane.current():
            return self._staged(array).to(self._lane.device, non_blocking=True)

    def _staged(self, array: np.ndarray) -> Tensor:
        staged = self._lane.pinned(array.shape, getattr(torch, array.dtype.name))
        np.copyto(staged.numpy(), array)
        return staged

    def _replay(self, inputs: Sequence[Any], to_host: bool) -> list[Tensor]:
        key = to_host, *((type(x), len(x), x[0].shape) if isinstance(x, list) else (type(x), x.shape) for x in inputs)
        if key not in self._graphs:
            self._graphs[key] = self._capture(inputs, to_host)
        graph = self._graphs[key]
        for buffer, value in zip(graph.inputs, inputs, strict=True):
            if isinstance(value, np.ndarray):
                np.copyto(buffer.numpy(), value)
            elif isinstance(value, list):
                torch.stack(value, out=buffer)
            else:
                buffer.copy_(value)
        graph.replay()
        return graph.outputs

    def _capture(self, examples: Sequence[Any], to_host: bool) -> _Graph:
        lane = self._lane

        def buffer_for(example: Any) -> Tensor:
            if isinstance(example, np.ndarray):
                return self._staged(example)
            return torch.stack(example) if isinstance(example, list) else example.clone()

        def forward() -> Sequence[Tensor]:
            with torch.no_grad(), torch.autocast(lane.device.type, torch.float16, self.half, cache_enabled=False):
                results = self._module(*(x.to(lane.device, non_blocking=True) for x in inputs))
            return [result.float().contiguous() for result in as_tuple(results)]

        def work() -> None:
            for output, result in zip(outputs, forward(), strict=True):
                output.copy_(result, non_blocking=True)

        inputs = [buffer_for(example) for example in examples]
        outputs = [lane.pinned(result.shape, result.dtype) if to_host else result.clone() for result in forward()]
        return _Graph(inputs, outputs, lane.capture(work))
