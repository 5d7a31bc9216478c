"""Run a module as one CUDA graph, including the copies to and from the host."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ego_forecast_ros.runtimes.with_torch import as_tuple


class _Graph(NamedTuple):
    """A captured graph, and the fixed buffers that it reads and writes."""

    inputs: list[Tensor]
    outputs: list[Tensor]
    replay: Callable[[], object]


class Graphed:
    """Each input is an array, a tensor on the GPU, or a list of such tensors to stack. New shapes get a new graph."""

    def __init__(self, module: nn.Module, stream: Any, half: bool) -> None:
        self._module = module
        self._stream = stream
        self.half = half
        self._graphs: dict[object, _Graph] = {}

    def __call__(self, *inputs: Any) -> list[np.ndarray]:
        with self._stream.current():
            outputs = self._replay(inputs, to_host=True)
        self._stream.synchronize()
        return [output.numpy().copy() for output in outputs]

    def keep(self, *inputs: Any) -> Tensor:
        """Return the first output, and leave it on the GPU."""
        with self._stream.current():
            kept = self._replay(inputs, to_host=False)[0].clone()
        self._stream.synchronize()
        return kept

    def hold(self, array: np.ndarray) -> Tensor:
        """Upload an input that later calls will read."""
        with self._stream.current():
            return self._staged(array).to(self._stream.device, non_blocking=True)

    def _staged(self, array: np.ndarray) -> Tensor:
        """Copy an array into pinned memory, from which the GPU can read asynchronously."""
        staged = self._stream.pinned(array.shape, getattr(torch, array.dtype.name))
        np.copyto(staged.numpy(), array)
        return staged

    def _replay(self, inputs: Sequence[Any], to_host: bool) -> list[Tensor]:
        key = (to_host, *map(_signature, inputs))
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
        inputs = [self._buffer_for(example) for example in examples]
        # This first run gives the outputs' shapes, and warms up the kernels as a capture requires.
        if to_host:
            outputs = [self._stream.pinned(result.shape, result.dtype) for result in self._forward(inputs)]
        else:
            outputs = [result.clone() for result in self._forward(inputs)]

        def work() -> None:
            for output, result in zip(outputs, self._forward(inputs), strict=True):
                output.copy_(result, non_blocking=True)

        return _Graph(inputs, outputs, self._stream.capture(work))

    def _buffer_for(self, example: Any) -> Tensor:
        if isinstance(example, np.ndarray):
            return self._staged(example)
        if isinstance(example, list):
            return torch.stack(example)
        return example.clone()

    def _forward(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        device = self._stream.device
        with torch.no_grad(), torch.autocast(device.type, torch.float16, enabled=self.half, cache_enabled=False):
            results = self._module(*(buffer.to(device, non_blocking=True) for buffer in inputs))
        return [result.float().contiguous() for result in as_tuple(results)]


def _signature(value: Any) -> tuple[object, ...]:
    """What must be the same about an input for a graph to be reused."""
    if isinstance(value, list):
        return list, len(value), value[0].shape
    return type(value), value.shape
