"""Run a network through torch. On CUDA the whole forward pass is replayed as one graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ego_forecast_ros.networks.egogan import EgoGan
from ego_forecast_ros.networks.segmenter import Segmenter
from ego_forecast_ros.networks.usst import Usst
from ego_forecast_ros.runtimes.weights import Weights

ARCHITECTURES: dict[str, Any] = {network.__name__: network for network in (Segmenter, Usst, EgoGan)}
TOLERANCE = 0.03  # of an output's largest value; GPUs convolve in reduced precision by default


class TorchNetwork:
    def __init__(self, weights: Weights, device: str) -> None:
        network = ARCHITECTURES[weights.architecture](**weights.config)
        with np.load(weights.state_path) as state:
            network.load_state_dict({key: torch.from_numpy(value) for key, value in state.items()})
        self._network = network.eval().requires_grad_(False).to(device)
        self._inputs = [example.to(device) for example in network.example_inputs()]
        self._graph: torch.cuda.CUDAGraph | None = None
        if device == "cuda":
            self._capture()

    def __call__(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        for buffer, array in zip(self._inputs, inputs, strict=True):
            buffer.copy_(torch.from_numpy(array))
        if self._graph is None:
            self._forward()
        else:
            self._graph.replay()
        return [output.cpu().numpy() for output in self._outputs]

    def check_against(self, reference: Any) -> None:
        """Raise unless a probe input gives the same outputs as the reference network."""
        rng = np.random.default_rng(0)
        examples = [buffer.cpu().numpy() for buffer in self._inputs]
        probe = [(rng.random(x.shape) * (255 if x.dtype == np.uint8 else 1)).astype(x.dtype) for x in examples]
        for ours, theirs in zip(self(*probe), reference(*probe), strict=True):
            if not abs(ours - theirs).max() <= TOLERANCE * abs(theirs).max():
                raise RuntimeError(f"{type(self._network).__name__} disagrees with its CPU reference")

    def _forward(self) -> None:
        outputs = self._network(*self._inputs)
        self._outputs = outputs if isinstance(outputs, tuple) else (outputs,)

    def _capture(self) -> None:
        stream = torch.cuda.Stream()  # capture must follow a warm-up on a side stream
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                self._forward()
        torch.cuda.current_stream().wait_stream(stream)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
            self._forward()
