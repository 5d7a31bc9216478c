"""Decode sensor_msgs images and calibration. Messages from rclpy and from rosbags both fit."""

from typing import Any

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import check_size
from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.images.compressed import decode_compressed_depth, decode_file
from ego_forecast_ros.images.raw import COLOUR_ENCODINGS, DEPTH_ENCODINGS, RawColour, RawDepth
from ego_forecast_ros.support.timing import NS_PER_S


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


def raw_colour(image: Any) -> RawColour:
    if is_compressed(image):
        return RawColour(decode_file(bytes(image.data), cv2.IMREAD_COLOR, f"a {image.format!r} image"), "bgr8")
    if image.encoding not in COLOUR_ENCODINGS:
        raise EgoForecastError(f"colour is {image.encoding!r}; it must be one of {', '.join(COLOUR_ENCODINGS)}")
    channels = COLOUR_ENCODINGS[image.encoding][0]
    if channels == 2 and image.width % 2:
        raise EgoForecastError(f"a {image.encoding} image must have an even width, got {image.width}")
    return RawColour(_rows(image, channels).reshape(image.height, image.width, channels), image.encoding)


def raw_depth(image: Any) -> RawDepth:
    if is_compressed(image):
        samples = decode_compressed_depth(image.format, bytes(image.data))
        return RawDepth(samples, DEPTH_ENCODINGS["16UC1" if samples.dtype == np.uint16 else "32FC1"][1])
    if image.encoding not in DEPTH_ENCODINGS:
        raise EgoForecastError(f"depth is {image.encoding!r}; it must be one of {', '.join(DEPTH_ENCODINGS)}")
    kind, unit_m = DEPTH_ENCODINGS[image.encoding]
    dtype = np.dtype((">" if image.is_bigendian else "<") + kind)
    return RawDepth(_rows(image, dtype.itemsize).view(dtype), unit_m)


def decode_colour(image: Any) -> np.ndarray:
    return raw_colour(image).rgb()


def decode_intrinsics(info: Any, size: tuple[int, ...], stream: str = "colour") -> Intrinsics:
    """Return the calibration of images of `size`, after the message's region of interest and binning."""
    k, d = (info.k, info.d) if hasattr(info, "k") else (info.K, info.D)  # ROS 1 writes them in capitals
    if not k[0]:
        raise EgoForecastError(f"the {stream} camera is not calibrated: its camera_info's K is zero")
    bins = max(info.binning_x, 1), max(info.binning_y, 1)
    fisheye = info.distortion_model == "equidistant"
    if any(d) and not fisheye and info.distortion_model not in ("plumb_bob", "rational_polynomial"):
        raise EgoForecastError(f"the distortion model {info.distortion_model!r} is not supported")
    cx, cy = (k[2] - info.roi.x_offset + 0.5) / bins[0] - 0.5, (k[5] - info.roi.y_offset + 0.5) / bins[1] - 0.5
    distortion = tuple(d[:4]) if fisheye else tuple(d) if any(d) else ()
    intrinsics = Intrinsics(float(k[0] / bins[0]), float(k[4] / bins[1]), float(cx), float(cy), distortion, fisheye)
    calibrated = (info.roi.width or info.width) // bins[0], (info.roi.height or info.height) // bins[1]
    if calibrated != size:
        raise EgoForecastError("camera_info is for {}x{} images, but {} is {}x{}".format(*calibrated, stream, *size))
    return intrinsics


def _rows(image: Any, pixel_bytes: int) -> np.ndarray:
    check_size(image.width, image.height)
    data = np.frombuffer(image.data, np.uint8)
    if image.step < image.width * pixel_bytes or len(data) < image.step * image.height:
        shape = f"{image.width}x{image.height} {image.encoding}"
        raise EgoForecastError(f"a {shape} image is truncated: {len(data)} bytes in rows of {image.step}")
    return np.ascontiguousarray(
        data[: image.step * image.height].reshape(image.height, -1)[:, : image.width * pixel_bytes]
    )
