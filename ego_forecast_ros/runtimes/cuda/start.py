"""Put the networks on the GPU, and check each of them, and each kernel, against the CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.geometry.poses import pose_from
from ego_forecast_ros.images.raw import RawColour, RawDepth
from ego_forecast_ros.images.registration import Registration
from ego_forecast_ros.networks.folding import for_inference
from ego_forecast_ros.networks.live import EmbedFrame, ForecastBothHands, ForecastMasks, MasksFromParts, live_parts
from ego_forecast_ros.networks.load import load_network
from ego_forecast_ros.networks.segmenter import Segmenter
from ego_forecast_ros.networks.shapes import PAST_AGES_STEPS
from ego_forecast_ros.networks.usst import Usst
from ego_forecast_ros.networks.weights import Weights
from ego_forecast_ros.runtimes.cuda import driver
from ego_forecast_ros.runtimes.cuda.graphs import Graphed
from ego_forecast_ros.runtimes.cuda.pictures import CudaFrames
from ego_forecast_ros.runtimes.frames import ON_CPU
from ego_forecast_ros.runtimes.with_onnx import OnnxNetwork
from ego_forecast_ros.runtimes.with_torch import Eager, PaperNetwork

TOLERANCE = 0.02  # of an output's largest value
# Half precision would round their positions to millimetres.
ALWAYS_SINGLE = (Usst, ForecastBothHands)


class CudaNetwork:
    """A `realtime` preset."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.graphed = _graphed(load_network(weights).eval(), OnnxNetwork(weights), weights)

    def __call__(self, *inputs: Any) -> Sequence[np.ndarray]:
        return self.graphed(*inputs)


class CudaEgoGan:
    """`realtime` EgoGAN, whose window of features stays on the GPU. `hold` and `on_parts` are as in `OnnxNetwork`."""

    def __init__(self, weights: Weights) -> None:
        self.weights, on_cpu = weights, OnnxNetwork(weights)
        module = MasksFromParts(load_network(weights).eval(), weights.config.get("habit", False))
        self.graphed = _graphed(module, lambda *parts: on_cpu.on_parts(parts), weights)
        self.hold = self.graphed.hold

    def on_parts(self, parts: Sequence[Any]) -> Sequence[np.ndarray]:
        return self.graphed(*parts)


def load_on_cuda(weights: Weights) -> Any:
    if weights.preset == "realtime":
        return CudaEgoGan(weights) if weights.architecture == "EgoGan" else CudaNetwork(weights)
    paper = PaperNetwork(weights, driver.Lane.device)
    paper.live = [_graphed(part, Eager(part), weights) for part in live_parts(paper.network)]
    return paper


def _graphed(module: Any, reference: Callable[..., Sequence[np.ndarray]], weights: Weights) -> Graphed:
    """In half precision if a probe's outputs allow it, and otherwise in single. Masks yield to the other networks."""
    rng, lane = np.random.default_rng(0), driver.Lane(urgent="EgoGan" not in weights.architecture)
    examples = [example.numpy() for example in module.example_inputs()]
    probe = [(rng.random(x.shape) * (255 if x.dtype == np.uint8 else 1)).astype(x.dtype) for x in examples]
    expected = reference(*probe)
    for half in (False,) if isinstance(module, ALWAYS_SINGLE) else (True, False):
        with lane.current():
            graphed = Graphed(for_inference(module, lane.device, half), lane, half)
        outputs = _as_in_a_step(module, graphed, probe)
        if all(abs(a - b).max() <= TOLERANCE * abs(b).max() for a, b in zip(outputs, expected, strict=True)):
            return graphed
    raise RuntimeError(f"{weights.architecture} disagrees with its CPU reference")


def _as_in_a_step(module: Any, graphed: Graphed, inputs: list[np.ndarray]) -> list[np.ndarray]:
    """Pictures and windows are already on the GPU, and so the graph that is checked is the one that will run."""
    if isinstance(module, MasksFromParts):
        first = -1 - len(PAST_AGES_STEPS)
        return graphed(*inputs[:first], *map(graphed.hold, inputs[first:-1]), inputs[-1])
    resident = graphed.hold(inputs[0])
    if isinstance(module, EmbedFrame):
        return [graphed.keep(resident).cpu().numpy()]
    if isinstance(module, ForecastBothHands | ForecastMasks):
        return graphed(list(resident), *inputs[1:])
    return graphed(resident) if isinstance(module, Segmenter) else graphed(*inputs)


def checked_frames() -> CudaFrames:
    rng, size, frames = np.random.default_rng(0), (160, 120), CudaFrames(driver.KernelLane())
    lens = Intrinsics(100, 100, 79.5, 59.5)
    registration = Registration(lens, size, lens, size, pose_from(np.eye(3), np.array([0.015, 0, 0])))
    depth = RawDepth(rng.integers(300, 3000, size[::-1], np.uint16), 0.001)
    for encoding, channels in (("bgr8", 3), ("yuyv", 2)):
        colour, images = RawColour(rng.integers(0, 256, (*size[::-1], channels), np.uint8), encoding), []
        for either in (frames, ON_CPU):
            picture = either.picture(frame := either.convert(0, colour, depth, lens, registration))
            images.append([frame.rgb, picture.shrunk((64, 48)).array(), picture.thumbnail().array(), frame.depth_m])
        for ours, theirs in zip(*images, strict=True):
            # Rounding moves a colour by a level or two, and now and then a point into the next cell.
            if np.isclose(ours, theirs, atol=2 if theirs.dtype == np.uint8 else 1e-4).mean() < 0.99:
                raise RuntimeError("the image kernels disagree with their CPU reference")
    return frames
