"""Decode JPEG, PNG and image_transport's `compressedDepth`, checking each size before anything is allocated."""

import struct

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import check_size
from ego_forecast_ros.images.rvl import RVL_HEADER, decode_rvl

PNG_START = b"\x89PNG\r\n\x1a\n"
PNG_SIZE = struct.Struct(">16xII")  # width and height, after the signature and the first chunk's length and type

JPEG_START = b"\xff\xd8"
JPEG_END = b"\xff\xd9"
JPEG_MARKER_PREFIX = 0xFF
JPEG_MARKER_BYTES = 2
JPEG_SEGMENT = struct.Struct(">BBHxHH")  # prefix, marker and length; then, in a frame header, height and width
JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}  # SOF0 to SOF15

DEPTH_HEADER = struct.Struct("<iff")  # an enum, then A and B: float depth is A / (value - B)


def decode_file(data: bytes, flags: int, name: str) -> np.ndarray:
    """Decode a JPEG or PNG with OpenCV's `flags`. Errors call it `name`."""
    size = _png_size(data) if data.startswith(PNG_START) else _jpeg_size(data)
    image = None
    if size:
        check_size(*size)
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags | cv2.IMREAD_IGNORE_ORIENTATION)
    if image is None:
        raise EgoForecastError(f"{name} is corrupt, cut short, or neither JPEG nor PNG")
    return image


def decode_compressed_depth(image_format: str, data: bytes) -> np.ndarray:
    """Return uint16 millimetres or float32 metres. An example of `image_format` is `16UC1; compressedDepth png`."""
    if data.startswith(JPEG_START) or "jpeg" in image_format:
        raise EgoForecastError(
            "depth is JPEG-compressed, which is lossy; use its `compressedDepth` topic, or raw depth"
        )
    name = f"a {image_format!r} image"
    is_inverse_depth = image_format.startswith("32FC1")
    if data.startswith(PNG_START) and not is_inverse_depth:  # the plain `compressed` transport has no header
        data = bytes(DEPTH_HEADER.size) + data
    if len(data) < DEPTH_HEADER.size + RVL_HEADER.size:
        raise EgoForecastError(f"{name} is truncated: {len(data)} bytes")

    payload = data[DEPTH_HEADER.size :]
    values = decode_rvl(payload) if "rvl" in image_format else decode_file(payload, cv2.IMREAD_UNCHANGED, name)
    if values.dtype != np.uint16 or values.ndim != 2:
        raise EgoForecastError(f"{name} must hold one 16-bit channel")
    if not is_inverse_depth:
        return values
    _, a, b = DEPTH_HEADER.unpack_from(data)
    with np.errstate(all="ignore"):
        depth_m = np.float32(a) / (values - np.float32(b))
    return np.where(values > 0, depth_m, np.float32(np.nan))


def _png_size(data: bytes) -> tuple[int, int] | None:
    if len(data) < PNG_SIZE.size:
        return None
    width, height = PNG_SIZE.unpack_from(data)
    return width, height


def _jpeg_size(data: bytes) -> tuple[int, int] | None:
    """Find the frame header. Return None without one, or if the image's end is missing."""
    if not data.startswith(JPEG_START):
        return None
    offset = len(JPEG_START)
    while offset + JPEG_SEGMENT.size <= len(data):
        prefix, marker, length, height, width = JPEG_SEGMENT.unpack_from(data, offset)
        if prefix != JPEG_MARKER_PREFIX:
            return None
        if marker in JPEG_FRAME_MARKERS:
            has_end = data.rfind(JPEG_END) > offset  # the decoder would fill in a missing end with grey
            return (width, height) if has_end else None
        is_padding = marker == JPEG_MARKER_PREFIX
        offset += 1 if is_padding else JPEG_MARKER_BYTES + length
    return None
