"""Put the networks on the GPU, and check each of them, and each kernel, against the CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ego_forecast_ros.errors import brief
from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.geometry.poses import pose_from
from ego_forecast_ros.images.raw import RawColour, RawDepth
from ego_forecast_ros.images.registration import Registration
from ego_forecast_ros.networks.folding import for_inference
from ego_forecast_ros.networks.live import EmbedFrame, ForecastBothHands, ForecastMasks, MasksFromParts, live_parts
from ego_forecast_ros.networks.load import load_network
from ego_forecast_ros.networks.mobilenet import MobileNet
from ego_forecast_ros.networks.shapes import GRID_SIZE, PAST_AGES_STEPS
from ego_forecast_ros.networks.usst import Usst
from ego_forecast_ros.networks.weights import Weights
from ego_forecast_ros.runtimes.cuda import driver
from ego_forecast_ros.runtimes.cuda.graphs import Graphed
from ego_forecast_ros.runtimes.cuda.pictures import CudaFrames, HostFrames
from ego_forecast_ros.runtimes.frames import ON_CPU, Frames
from ego_forecast_ros.runtimes.with_onnx import OnnxNetwork
from ego_forecast_ros.runtimes.with_torch import Eager, PaperNetwork

TOLERANCE = 0.02  # of an output's largest value
# Half precision would round these networks' positions to millimetres.
ALWAYS_SINGLE = (Usst, ForecastBothHands)

# The kernels are checked on noise, as seen by a camera whose depth lens is beside its colour lens.
PROBE_SIZE = (160, 120)
PROBE_LENS = Intrinsics(100, 100, 79.5, 59.5)
PROBE_BASELINE_M = np.array([0.015, 0, 0])
PROBE_DEPTHS_MM = (300, 3000)
PROBE_CHANNELS = {"bgr8": 3, "yuyv": 2}  # an encoding for each of the colour kernels
# Rounding moves a colour by a level or two, and occasionally a point into the next cell.
COLOUR_TOLERANCE = 2
DEPTH_TOLERANCE_M = 1e-4
MIN_AGREEING_FRACTION = 0.99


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
        self.weights = weights
        on_cpu = OnnxNetwork(weights)
        module = MasksFromParts(load_network(weights).eval(), weights.config.get("habit", False))
        self.graphed = _graphed(module, lambda *parts: on_cpu.on_parts(parts), weights)
        self.hold = self.graphed.hold

    def on_parts(self, parts: Sequence[Any]) -> Sequence[np.ndarray]:
        return self.graphed(*parts)


def load_on_cuda(weights: Weights) -> Any:
    if weights.preset == "realtime":
        return CudaEgoGan(weights) if weights.architecture == "EgoGan" else CudaNetwork(weights)
    paper = PaperNetwork(weights, driver.Stream.device)
    paper.live = [_graphed(part, Eager(part), weights) for part in live_parts(paper.network)]
    return paper


def _graphed(module: Any, reference: Callable[..., Sequence[np.ndarray]], weights: Weights) -> Graphed:
    """Capture a module in half precision if it then agrees with `reference` on random inputs, and else in single."""
    # Masks may be computed in a thread of their own, and must not delay the trajectories.
    stream = driver.Stream(high_priority="EgoGan" not in weights.architecture)
    rng = np.random.default_rng(0)
    probe = [_random_like(example, rng) for example in module.example_inputs()]
    expected = reference(*probe)
    half_choices = (False,) if isinstance(module, ALWAYS_SINGLE) else (True, False)
    for half in half_choices:
        with stream.current():
            graphed = Graphed(for_inference(module, stream.device, half), stream, half)
        if _outputs_agree(_run_as_in_a_step(module, graphed, probe), expected):
            return graphed
    raise RuntimeError(f"{weights.architecture} disagrees with its CPU reference")


def _random_like(example: Tensor, rng: np.random.Generator) -> np.ndarray:
    dtype = example.numpy().dtype
    largest = 255 if dtype == np.uint8 else 1
    return (rng.random(example.shape) * largest).astype(dtype)


def _outputs_agree(outputs: Sequence[np.ndarray], references: Sequence[np.ndarray]) -> bool:
    return all(
        abs(output - reference).max() <= TOLERANCE * abs(reference).max()
        for output, reference in zip(outputs, references, strict=True)
    )


def _run_as_in_a_step(module: Any, graphed: Graphed, inputs: list[np.ndarray]) -> list[np.ndarray]:
    """First upload the inputs that a step already has on the GPU, so that the checked graph is the one that runs."""
    if isinstance(module, MasksFromParts):
        *parts, shifted_masks = inputs
        leading = parts[: -len(PAST_AGES_STEPS)]
        past_frames = [graphed.hold(part) for part in parts[-len(PAST_AGES_STEPS) :]]
        return graphed(*leading, *past_frames, shifted_masks)
    uploaded = graphed.hold(inputs[0])
    if isinstance(module, EmbedFrame):
        return [graphed.keep(uploaded).cpu().numpy()]
    if isinstance(module, ForecastBothHands | ForecastMasks):
        return graphed(list(uploaded), *inputs[1:])
    if isinstance(module, MobileNet):
        return graphed(uploaded, *inputs[1:])
    return graphed(*inputs)


def load_frames() -> tuple[Frames, str | None]:
    """Return the image operations and, if they stay on the CPU, the reason."""
    try:
        stream = driver.KernelStream()
    except Exception as error:  # CuPy is missing, or is built for another CUDA than torch, and fails in many ways
        major = (torch.version.cuda or "13").partition(".")[0]
        reason = f"CuPy cannot be used ({brief(error)}); install cupy-cuda{major}x, and no other CuPy"
        return HostFrames(driver.Stream()), reason
    return _checked(CudaFrames(stream)), None


def _checked(frames: CudaFrames) -> CudaFrames:
    """Return the GPU's image operations, once they have given the same images as the CPU's."""
    rng = np.random.default_rng(0)
    width, height = PROBE_SIZE
    colour_T_depth = pose_from(np.eye(3), PROBE_BASELINE_M)
    registration = Registration(PROBE_LENS, PROBE_SIZE, PROBE_LENS, PROBE_SIZE, colour_T_depth)
    depth = RawDepth(rng.integers(*PROBE_DEPTHS_MM, (height, width), np.uint16), unit_m=0.001)
    for encoding, channels in PROBE_CHANNELS.items():
        colour = RawColour(rng.integers(0, 256, (height, width, channels), np.uint8), encoding)
        on_gpu = _derived_images(frames, colour, depth, registration)
        on_cpu = _derived_images(ON_CPU, colour, depth, registration)
        for image, reference in zip(on_gpu, on_cpu, strict=True):
            tolerance = COLOUR_TOLERANCE if reference.dtype == np.uint8 else DEPTH_TOLERANCE_M
            if np.isclose(image, reference, atol=tolerance).mean() < MIN_AGREEING_FRACTION:
                raise RuntimeError("the image kernels disagree with their CPU reference")
    return frames


def _derived_images(frames: Frames, colour: RawColour, depth: RawDepth, registration: Registration) -> list[Any]:
    """Between them, these images go through every kernel."""
    frame = frames.convert(0, colour, depth, PROBE_LENS, registration)
    picture = frames.picture(frame)
    return [frame.rgb, picture.shrunk(GRID_SIZE).array(), picture.thumbnail().array(), frame.depth_m]
