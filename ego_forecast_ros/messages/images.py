"""Decode sensor_msgs images and calibration. Messages from rclpy and from rosbags both fit."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import check_size
from ego_forecast_ros.geometry.calibration import check_calibration
from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.images.compressed import decode_compressed_depth, decode_file
from ego_forecast_ros.images.raw import COLOUR_ENCODINGS, DEPTH_ENCODINGS, RawColour, RawDepth
from ego_forecast_ros.support.timing import NS_PER_S

YUV422_CHANNELS = 2  # two neighbouring pixels share their chroma
# These do not state their channels' order. They come from OpenCV, whose order is assumed.
GENERIC_ENCODINGS = {"8UC3": "bgr8", "8UC4": "bgra8"}
VIDEO_CODECS = re.compile(r"h\.?26[45]|hevc|avc|av1|vp[89]|theora", re.IGNORECASE)
# The message types of ffmpeg_image_transport, Foxglove and theora_image_transport end like this.
VIDEO_TYPES = ("/FFMPEGPacket", "/CompressedVideo", "theora_image_transport/msg/Packet")
VIDEO_FIX = "decode it to raw images first, as `image_transport republish` does"

FISHEYE_MODEL = "equidistant"
FISHEYE_COEFFICIENTS = 4
PINHOLE_MODELS = ("plumb_bob", "rational_polynomial")
# The positions of fx, fy, cx and cy in the row-major 3x3 K and 3x4 P.
K_INDICES = (0, 4, 2, 5)
P_INDICES = (0, 5, 2, 6)
RECTIFIED_WORDS = {"rect", "rectified", "undistorted"}
MISNAMED_RAW_TOPIC = "color/image_rect_raw"  # older releases of realsense2_camera call a D405's raw colour this


class Rectified(NamedTuple):
    """A CameraInfo whose images have been rectified, which only their topic's name tells."""

    info: Any


def stamp_of(message: Any) -> int:
    return int(message.header.stamp.sec) * NS_PER_S + int(message.header.stamp.nanosec)


def frame_of(message: Any) -> str:
    return str(message.header.frame_id).lstrip("/")


def is_compressed(image: Any) -> bool:
    return hasattr(image, "format")


def is_depth(image: Any) -> bool:
    if is_compressed(image):
        return any(word in image.format for word in ("Depth", *DEPTH_ENCODINGS))
    return image.encoding in DEPTH_ENCODINGS


def encoding_of(image: Any) -> str:
    return str(image.format if is_compressed(image) else image.encoding)


def colour_refusal(image: Any, name: str) -> str | None:
    """Why this image's encoding cannot serve as colour, if it cannot. The text calls the image `name`."""
    encoding = encoding_of(image)
    if is_compressed(image):
        return f"{name} is video ({encoding!r}); {VIDEO_FIX}" if VIDEO_CODECS.search(encoding) else None
    usable = [*COLOUR_ENCODINGS, *GENERIC_ENCODINGS]
    return None if encoding in usable else f"{name} is {encoding!r}; colour must be one of {', '.join(usable)}"


def channel_order_note(image: Any, topic: str) -> str | None:
    encoding = encoding_of(image)
    if encoding not in GENERIC_ENCODINGS:
        return None
    return f"{topic} is {encoding}, which is read as {GENERIC_ENCODINGS[encoding]}; check that skin is not blue"


def raw_colour(image: Any) -> RawColour:
    refusal = colour_refusal(image, "the image")
    if refusal:
        raise EgoForecastError(refusal)
    if is_compressed(image):
        bgr = decode_file(bytes(image.data), cv2.IMREAD_COLOR, f"a {image.format!r} image")
        return RawColour(bgr, "bgr8")
    encoding = GENERIC_ENCODINGS.get(image.encoding, image.encoding)
    channels = COLOUR_ENCODINGS[encoding][0]
    if channels == YUV422_CHANNELS and image.width % 2:
        raise EgoForecastError(f"a {image.encoding} image must have an even width, got {image.width}")
    pixels = _unpadded_rows(image, channels).reshape(image.height, image.width, channels)
    return RawColour(pixels, encoding)


def raw_depth(image: Any) -> RawDepth:
    if is_compressed(image):
        samples = decode_compressed_depth(image.format, bytes(image.data))
        encoding = "16UC1" if samples.dtype == np.uint16 else "32FC1"
        _, unit_m = DEPTH_ENCODINGS[encoding]
        return RawDepth(samples, unit_m)
    if image.encoding not in DEPTH_ENCODINGS:
        raise EgoForecastError(f"depth is {image.encoding!r}; it must be one of {', '.join(DEPTH_ENCODINGS)}")
    type_code, unit_m = DEPTH_ENCODINGS[image.encoding]
    byte_order = ">" if image.is_bigendian else "<"
    dtype = np.dtype(byte_order + type_code)
    return RawDepth(_unpadded_rows(image, dtype.itemsize).view(dtype), unit_m)


def decode_colour(image: Any) -> np.ndarray:
    return raw_colour(image).rgb()


def info_for_topic(info: Any, image_topic: str) -> Any:
    """Return what `decode_intrinsics` takes for the images on this topic."""
    words = re.split(r"[/_]", image_topic.lower())
    if info is None or RECTIFIED_WORDS.isdisjoint(words) or MISNAMED_RAW_TOPIC in image_topic:
        return info
    return Rectified(info)


def decode_intrinsics(info: Any, size: tuple[int, ...], stream: str = "colour") -> Intrinsics:
    """Return the calibration of images of `size`, after the message's region of interest and binning."""
    is_rectified = isinstance(info, Rectified)
    if is_rectified:
        info = info.info
    k, _, p = _matrices(info)
    if not (k[0] or p[0]):
        raise EgoForecastError(f"the {stream} camera is not calibrated: its camera_info's K is zero")

    binning_x = max(info.binning_x, 1)
    binning_y = max(info.binning_y, 1)
    width = (info.roi.width or info.width) // binning_x
    height = (info.roi.height or info.height) // binning_y
    if (width, height) != size:
        raise EgoForecastError(f"camera_info is for {width}x{height} images, but {stream} is {size[0]}x{size[1]}")

    whole = _whole_image_intrinsics(info, is_rectified, stream)
    # Binning scales about the image's corner, which is half a pixel from the first pixel's centre.
    cx = (whole.cx - info.roi.x_offset + 0.5) / binning_x - 0.5
    cy = (whole.cy - info.roi.y_offset + 0.5) / binning_y - 0.5
    binned = replace(whole, fx=whole.fx / binning_x, fy=whole.fy / binning_y, cx=float(cx), cy=float(cy))
    return replace(binned, cropped=bool(info.roi.width or info.roi.height))


def _matrices(info: Any) -> tuple[Any, Any, Any]:
    """K, D and P, which ROS 1 writes in capitals."""
    return (info.k, info.d, info.p) if hasattr(info, "k") else (info.K, info.D, info.P)


def _whole_image_intrinsics(info: Any, is_rectified: bool, stream: str) -> Intrinsics:
    """Some drivers fill in only one of K and P, so each stands in for the other."""
    k, d, p = _matrices(info)
    size = (info.width, info.height)
    matrices = [("K", [k[index] for index in K_INDICES]), ("P", [p[index] for index in P_INDICES])]
    if is_rectified:
        matrices.reverse()

    errors = []
    for name, values in matrices:
        if not values[0]:
            continue
        try:
            pinhole = _pinhole(values, size, f"the {stream} camera_info's {name}")
        except EgoForecastError as error:
            errors.append(error)
            continue
        if is_rectified or name == "P":
            return pinhole
        model = info.distortion_model
        return replace(pinhole, distortion=_distortion(model, d), fisheye=model == FISHEYE_MODEL)
    raise errors[0]


def _pinhole(values: list[float], size: tuple[int, int], source: str) -> Intrinsics:
    fx, fy, cx, cy = map(float, values)
    intrinsics = Intrinsics(fx, fy, cx, cy)
    check_calibration(intrinsics, size, source)
    return intrinsics


def _distortion(model: str, coefficients: Any) -> tuple[float, ...]:
    if model == FISHEYE_MODEL:
        return tuple(coefficients[:FISHEYE_COEFFICIENTS])
    if not any(coefficients):
        return ()
    if model not in PINHOLE_MODELS:
        raise EgoForecastError(f"the distortion model {model!r} is not supported")
    return tuple(coefficients)


def _unpadded_rows(image: Any, pixel_bytes: int) -> np.ndarray:
    """Return a raw image's bytes, a row for each row of pixels."""
    check_size(image.width, image.height)
    data = np.frombuffer(image.data, np.uint8)
    row_bytes = image.width * pixel_bytes
    image_bytes = image.step * image.height
    if image.step < row_bytes or len(data) < image_bytes:
        description = f"{image.width}x{image.height} {image.encoding}"
        raise EgoForecastError(f"a {description} image is truncated: {len(data)} bytes in rows of {image.step}")
    padded_rows = data[:image_bytes].reshape(image.height, image.step)
    return np.ascontiguousarray(padded_rows[:, :row_bytes])
