"""Make frames from a driver's messages, registering depth to colour where the driver has not."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.geometry.tree import FrameTree
from ego_forecast_ros.images.raw import RawColour, RawDepth
from ego_forecast_ros.images.registration import Registration
from ego_forecast_ros.messages.images import decode_intrinsics, frame_of, is_compressed, raw_colour, raw_depth, stamp_of
from ego_forecast_ros.runtimes.frames import ON_CPU, Frames

SAME_LENS_PX = 2.0
ALIGN_FIX = "have the driver align it (realsense2_camera: align_depth.enable:=true; Orbbec: depth_registration:=true)"
TRANSPORT_SUFFIXES = ("/compressed", "/compressedDepth")


def calibration_topic(image_topic: str) -> str:
    """Where image_transport puts an image topic's calibration."""
    return base_topic(image_topic).rpartition("/")[0] + "/camera_info"


def base_topic(image_topic: str) -> str:
    return image_topic.rpartition("/")[0] if image_topic.endswith(TRANSPORT_SUFFIXES) else image_topic


def decode_frame(
    colour: Any,
    depth: Any = None,
    camera_info: Any = None,
    depth_info: Any = None,
    tree: FrameTree | None = None,
    frames: Frames = ON_CPU,
) -> Frame:
    """`frames` is where the pixels are converted."""
    if depth is None:
        return frames.convert(stamp_of(colour), raw_colour(colour))
    pixels, samples = _unpack(colour, depth)
    size, depth_size = ((image.shape[1], len(image)) for image in (pixels.pixels, samples.samples))
    lens = decode_intrinsics(camera_info, size)
    names = frame_of(colour) or frame_of(depth), frame_of(depth) or frame_of(colour)
    if names[0] == names[1] and depth_size == size and not _another_lens(depth_info, lens, size):
        return frames.convert(stamp_of(colour), pixels, samples, lens)
    colour_T_depth = (tree or FrameTree()).between(*names)
    if depth_info is None or colour_T_depth is None:
        lack = "no camera_info is beside the depth topic" if depth_info is None else "/tf_static does not join the two"
        sizes = "depth is {}x{} in frame {!r} and colour {}x{} in {!r}".format(*depth_size, names[1], *size, names[0])
        raise EgoForecastError(f"{sizes}, and {lack}; supply that, or {ALIGN_FIX}")
    depth_lens = decode_intrinsics(depth_info, depth_size, "depth")
    registration = _registration(depth_lens, depth_size, lens, size, colour_T_depth.tobytes())
    return frames.convert(stamp_of(colour), pixels, samples, lens, registration)


def _unpack(colour: Any, depth: Any) -> tuple[RawColour, RawDepth]:
    """Two compressed images are decoded side by side."""
    if not (is_compressed(colour) and is_compressed(depth)):
        return raw_colour(colour), raw_depth(depth)
    with ThreadPoolExecutor(1) as pool:
        pixels, samples = pool.submit(raw_colour, colour), raw_depth(depth)
    return pixels.result(), samples


def _another_lens(depth_info: Any, lens: Intrinsics, size: tuple[int, int]) -> bool:
    try:
        return (
            depth_info is not None
            and abs(decode_intrinsics(depth_info, size).matrix - lens.matrix).max() > SAME_LENS_PX
        )
    except EgoForecastError:  # depth that a driver has aligned needs no calibration of its own
        return False


@lru_cache(maxsize=2)
def _registration(
    depth: Intrinsics, depth_size: tuple[int, int], colour: Intrinsics, size: tuple[int, int], colour_T_depth: bytes
) -> Registration:
    return Registration(depth, depth_size, colour, size, np.frombuffer(colour_T_depth).reshape(4, 4))
