"""Run a network through torch: any preset on CUDA, and the `paper` presets on the CPU too."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from ego_forecast_ros.networks.load import load_network
from ego_forecast_ros.runtimes.weights import Weights

TOLERANCE = 0.03  # of an output's largest value; GPUs convolve in reduced precision by default


class TorchNetwork:
    def __init__(self, weights: Weights, device: str) -> None:
        self.weights, self._device = weights, device
        self._network = load_network(weights).eval().requires_grad_(False).to(device)

    def __call__(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        return self._run(self._network, inputs)

    def embed(self, images: np.ndarray) -> np.ndarray:
        return self._run(self._network.embed, [images])[0]

    def _run(self, method: Callable[..., object], inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        with torch.inference_mode():
            return _arrays(method(*(torch.as_tensor(array, device=self._device) for array in inputs)))


class FixedNetwork(TorchNetwork):
    """A `realtime` network, whose shapes never change. On CUDA its whole forward pass is replayed as one graph."""

    def __init__(self, weights: Weights, device: str) -> None:
        super().__init__(weights, device)
        self._inputs = [example.to(device) for example in self._network.example_inputs()]
        self._graph = self._capture() if device == "cuda" else None

    def __call__(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        for buffer, array in zip(self._inputs, inputs, strict=True):
            buffer.copy_(torch.from_numpy(array))
        if self._graph is None:
            return _arrays(self._network(*self._inputs))
        self._graph.replay()
        return _arrays(self._outputs)

    def check_against(self, reference: Callable[..., Sequence[np.ndarray]]) -> None:
        """Raise unless a probe input gives the same outputs as the reference network."""
        rng = np.random.default_rng(0)
        examples = [buffer.cpu().numpy() for buffer in self._inputs]
        probe = [(rng.random(x.shape) * (255 if x.dtype == np.uint8 else 1)).astype(x.dtype) for x in examples]
        for ours, theirs in zip(self(*probe), reference(*probe), strict=True):
            if not abs(ours - theirs).max() <= TOLERANCE * abs(theirs).max():
                raise RuntimeError(f"{self.weights.architecture} disagrees with its CPU reference")

    def _capture(self) -> torch.cuda.CUDAGraph:
        stream = torch.cuda.Stream()  # capture must follow a warm-up on a side stream
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                self._network(*self._inputs)
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            self._outputs = self._network(*self._inputs)
        return graph


def _arrays(outputs: object) -> list[np.ndarray]:
    return [torch.as_tensor(one).cpu().numpy() for one in (outputs if isinstance(outputs, tuple) else (outputs,))]
