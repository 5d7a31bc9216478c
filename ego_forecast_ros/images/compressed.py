"""Decode JPEG, PNG and image_transport's `compressedDepth`, checking each size before anything is allocated."""

import struct

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import check_size

PNG_START, JPEG_START, JPEG_END = b"\x89PNG\r\n\x1a\n", b"\xff\xd8", b"\xff\xd9"
JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
DEPTH_HEADER = struct.Struct("<iff")  # an enum, then A and B: float depth is A / (value - B)
MAX_RVL_NIBBLES = 10  # of one number


def decode_file(data: bytes, flags: int, name: str) -> np.ndarray:
    image = None
    if size := _declared_size(data):
        check_size(*size)
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags | cv2.IMREAD_IGNORE_ORIENTATION)
    if image is None:
        raise EgoForecastError(f"{name} is corrupt, cut short, or neither JPEG nor PNG")
    return image


def decode_compressed_depth(layout: str, data: bytes) -> np.ndarray:
    """Return uint16 millimetres or float32 metres. `layout` is a format such as `16UC1; compressedDepth png`."""
    if data.startswith(JPEG_START) or "jpeg" in layout:
        raise EgoForecastError(
            "depth is JPEG-compressed, which is lossy; use its `compressedDepth` topic, or raw depth"
        )
    inverse = layout.startswith("32FC1")
    if data.startswith(PNG_START) and not inverse:  # the plain `compressed` transport has no header
        data = bytes(DEPTH_HEADER.size) + data
    if len(data) < DEPTH_HEADER.size + 8:
        raise EgoForecastError(f"a {layout!r} image is truncated: {len(data)} bytes")
    (_, a, b), payload = DEPTH_HEADER.unpack_from(data), data[DEPTH_HEADER.size :]
    values = (
        decode_rvl(payload) if "rvl" in layout else decode_file(payload, cv2.IMREAD_UNCHANGED, f"a {layout!r} image")
    )
    if values.dtype != np.uint16 or values.ndim != 2:
        raise EgoForecastError(f"a {layout!r} image must hold one 16-bit channel")
    if not inverse:
        return values
    with np.errstate(all="ignore"):
        return np.where(values > 0, np.float32(a) / (values - np.float32(b)), np.float32(np.nan))


def decode_rvl(payload: bytes) -> np.ndarray:
    """Wilson's RVL (2017), after its width and height: runs of zeros alternate with runs of differences."""
    width, height = struct.unpack_from("<II", payload)
    check_size(width, height)
    numbers = _rvl_numbers(payload[8 : 8 + 8 * width * height])
    places, at, pixels = [], 0, 0
    while pixels < width * height and at + 1 < len(numbers):
        places.append(at)
        zeros, run = numbers.item(at), numbers.item(at + 1)
        pixels, at = pixels + zeros + run, at + 2 + run
    if pixels != width * height or at > len(numbers):
        raise EgoForecastError(f"a {width}x{height} RVL image is corrupt or truncated")
    counts = np.add.outer(places, (0, 1)).ravel()
    zigzags = np.delete(numbers[:at], counts)
    image = np.zeros(width * height, np.uint16)
    image[np.tile([False, True], len(places)).repeat(numbers[counts])] = ((zigzags >> 1) ^ -(zigzags & 1)).cumsum()
    return image.reshape(height, width)


def _rvl_numbers(data: bytes) -> np.ndarray:
    """Each nibble holds three bits, lowest first, and a flag that more follow. Words are read from their top."""
    words = np.frombuffer(data, "<u4", len(data) // 4).byteswap().view(np.uint8)
    nibbles = np.column_stack([words >> 4, words & 15]).ravel()
    ends = np.flatnonzero(nibbles < 8)
    lengths = np.diff(ends, prepend=-1)
    if lengths.max(initial=0) > MAX_RVL_NIBBLES:
        raise EgoForecastError("an RVL image is corrupt")
    numbers, longer = nibbles[ends].astype(np.int32), np.flatnonzero(lengths > 1)
    for back in range(1, MAX_RVL_NIBBLES):
        numbers[longer] = numbers[longer] << 3 | nibbles[ends[longer] - back] & 7
        longer = longer[lengths[longer] > back + 1]
    return numbers


def _declared_size(data: bytes) -> tuple[int, ...] | None:
    if data.startswith(PNG_START) and len(data) >= 24:
        return struct.unpack_from(">II", data, 16)
    at = 2 if data.startswith(JPEG_START) else len(data)
    while at + 9 <= len(data) and data[at] == 0xFF:
        if data[at + 1] in JPEG_FRAME_MARKERS:  # the decoder would fill in a missing end with grey
            return struct.unpack_from(">HH", data, at + 5)[::-1] if data.rfind(JPEG_END) > at else None
        at += 1 if data[at + 1] == 0xFF else 2 + struct.unpack_from(">H", data, at + 2)[0]
    return None
