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

YUV422_CHANNELS = 2  # two neighbouring pixels share their chroma
FISHEYE_MODEL = "equidistant"
FISHEYE_COEFFICIENTS = 4
PINHOLE_MODELS = ("plumb_bob", "rational_polynomial")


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
        bgr = decode_file(bytes(image.data), cv2.IMREAD_COLOR, f"a {image.format!r} image")
        return RawColour(bgr, "bgr8")
    if image.encoding not in COLOUR_ENCODINGS:
        raise EgoForecastError(f"colour is {image.encoding!r}; it must be one of {', '.join(COLOUR_ENCODINGS)}")
    channels = COLOUR_ENCODINGS[image.encoding][0]
    if channels == YUV422_CHANNELS and image.width % 2:
        raise EgoForecastError(f"a {image.encoding} image must have an even width, got {image.width}")
    pixels = _unpadded_rows(image, channels).reshape(image.height, image.width, channels)
    return RawColour(pixels, image.encoding)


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


def decode_intrinsics(info: Any, size: tuple[int, ...], stream: str = "colour") -> Intrinsics:
    """Return the calibration of images of `size`, after the message's region of interest and binning."""
    k, d = (info.k, info.d) if hasattr(info, "k") else (info.K, info.D)  # ROS 1 writes them in capitals
    if not k[0]:
        raise EgoForecastError(f"the {stream} camera is not calibrated: its camera_info's K is zero")
    distortion = _distortion(info.distortion_model, d)

    binning_x = max(info.binning_x, 1)
    binning_y = max(info.binning_y, 1)
    fx = k[0] / binning_x
    fy = k[4] / binning_y
    # Binning scales about the image's corner, which is half a pixel from the first pixel's centre.
    cx = (k[2] - info.roi.x_offset + 0.5) / binning_x - 0.5
    cy = (k[5] - info.roi.y_offset + 0.5) / binning_y - 0.5
    fisheye = info.distortion_model == FISHEYE_MODEL
    intrinsics = Intrinsics(float(fx), float(fy), float(cx), float(cy), distortion, fisheye)

    width = (info.roi.width or info.width) // binning_x
    height = (info.roi.height or info.height) // binning_y
    if (width, height) != size:
        raise EgoForecastError(f"camera_info is for {width}x{height} images, but {stream} is {size[0]}x{size[1]}")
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
