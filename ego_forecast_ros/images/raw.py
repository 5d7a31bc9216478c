"""Colour and depth as a driver encodes them."""

from typing import NamedTuple

import cv2
import numpy as np

# For each ROS encoding, the bytes per pixel and OpenCV's conversion to RGB.
COLOUR_ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
}
# For each ROS encoding, the NumPy type and the metres per unit (REP 118).
DEPTH_ENCODINGS = {"16UC1": ("u2", 0.001), "mono16": ("u2", 0.001), "32FC1": ("f4", 1.0)}


class RawColour(NamedTuple):
    pixels: np.ndarray  # (H, W, bytes per pixel)
    encoding: str

    def rgb(self) -> np.ndarray:
        _, conversion = COLOUR_ENCODINGS[self.encoding]
        return self.pixels if conversion is None else cv2.cvtColor(self.pixels, conversion)


class RawDepth(NamedTuple):
    samples: np.ndarray  # (H, W) uint16 or float32, in either byte order
    unit_m: float

    def metres(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):  # a signalling NaN means unknown, like any other
            return np.multiply(self.samples, self.unit_m, dtype=np.float32)
