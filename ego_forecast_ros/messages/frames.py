"""Make frames from a driver's messages, registering depth to colour where the driver has not."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.calibration import is_same_lens
from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.geometry.tree import FrameTree
from ego_forecast_ros.images.raw import RawColour, RawDepth
from ego_forecast_ros.images.registration import Registration
from ego_forecast_ros.messages.images import decode_intrinsics, frame_of, is_compressed, raw_colour, raw_depth, stamp_of
from ego_forecast_ros.runtimes.frames import ON_CPU, Frames

ALIGN_FIX = "have the driver align it (realsense2_camera: align_depth.enable:=true; Orbbec: depth_registration:=true)"
TRANSPORT_SUFFIXES = ("/compressed", "/compressedDepth")


def calibration_topic(image_topic: str) -> str:
    """Where image_transport puts an image topic's calibration."""
    return base_topic(image_topic).rpartition("/")[0] + "/camera_info"


def base_topic(image_topic: str) -> str:
    """The topic without image_transport's suffix."""
    if image_topic.endswith(TRANSPORT_SUFFIXES):
        return image_topic.rpartition("/")[0]
    return image_topic


def decode_frame(
    colour: Any,
    depth: Any = None,
    camera_info: Any = None,
    depth_info: Any = None,
    tree: FrameTree | None = None,
    frames: Frames = ON_CPU,
) -> Frame:
    """Make a frame from its messages. `tree` holds the static transforms; `frames` converts the pixels."""
    stamp_ns = stamp_of(colour)
    if depth is None:
        return frames.convert(stamp_ns, raw_colour(colour))

    colour_image, depth_image = _decode_images(colour, depth)
    size = _size_of(colour_image.pixels)
    depth_size = _size_of(depth_image.samples)
    intrinsics = decode_intrinsics(camera_info, size)
    colour_frame = frame_of(colour) or frame_of(depth)
    depth_frame = frame_of(depth) or colour_frame
    if depth_frame == colour_frame and depth_size == size and not _is_another_camera(depth_info, intrinsics, size):
        return frames.convert(stamp_ns, colour_image, depth_image, intrinsics)

    colour_T_depth = (tree or FrameTree()).between(colour_frame, depth_frame)
    if depth_info is None or colour_T_depth is None:
        lack = "no camera_info is beside the depth topic" if depth_info is None else "/tf_static does not join the two"
        raise EgoForecastError(
            f"depth is {depth_size[0]}x{depth_size[1]} in frame {depth_frame!r} and colour {size[0]}x{size[1]} "
            f"in {colour_frame!r}, and {lack}; supply that, or {ALIGN_FIX}"
        )
    depth_intrinsics = decode_intrinsics(depth_info, depth_size, "depth")
    registration = _registration(depth_intrinsics, depth_size, intrinsics, size, colour_T_depth.tobytes())
    return frames.convert(stamp_ns, colour_image, depth_image, intrinsics, registration)


def _decode_images(colour: Any, depth: Any) -> tuple[RawColour, RawDepth]:
    """Two compressed images are decoded in parallel."""
    if not (is_compressed(colour) and is_compressed(depth)):
        return raw_colour(colour), raw_depth(depth)
    with ThreadPoolExecutor(1) as pool:
        colour_future = pool.submit(raw_colour, colour)
        depth_image = raw_depth(depth)
    return colour_future.result(), depth_image


def _size_of(image: np.ndarray) -> tuple[int, int]:
    return image.shape[1], image.shape[0]


def _is_another_camera(depth_info: Any, colour: Intrinsics, size: tuple[int, int]) -> bool:
    """Whether the depth's own calibration shows that it is not registered, though its frame and size match.

    An OAK's depth, for one, has the colour camera's matrix but is rectified, while its colour is not.
    """
    if depth_info is None:
        return False
    try:
        depth = decode_intrinsics(depth_info, size)
    except EgoForecastError:  # depth that a driver has aligned needs no calibration of its own
        return False
    return not is_same_lens(depth, colour, size)


@lru_cache(maxsize=2)
def _registration(
    depth: Intrinsics, depth_size: tuple[int, int], colour: Intrinsics, size: tuple[int, int], colour_T_depth: bytes
) -> Registration:
    """The transform comes as bytes, because the cache needs hashable arguments."""
    return Registration(depth, depth_size, colour, size, np.frombuffer(colour_T_depth).reshape(4, 4))
