"""The contents of sensor_msgs images and calibration, for both live topics and bags."""

from typing import Any

import cv2
import numpy as np

from ego_forecast_ros.geometry.camera import Intrinsics

MAX_DEPTH_MM = 65535  # the largest 16-bit value
PLUMB_BOB_COEFFICIENTS = 5


def depth_to_mm(depth_m: np.ndarray) -> np.ndarray:
    """Return 16UC1 millimetres; zero where unknown or too far to fit."""
    depth_mm = depth_m * np.float32(1000) + np.float32(0.5)  # the half makes the cast below round
    fits = cv2.inRange(depth_mm, np.ones(1), np.full(1, MAX_DEPTH_MM, float))
    return np.where(fits, depth_mm, 0).astype(np.uint16)


def image_fields(pixels: np.ndarray) -> dict[str, Any]:
    """The fields of a sensor_msgs/Image, except its header and data, for RGB bytes or millimetres."""
    height, width = pixels.shape[:2]
    encoding = "rgb8" if pixels.ndim == 3 else "16UC1"
    return {"height": height, "width": width, "encoding": encoding, "is_bigendian": 0, "step": pixels.nbytes // height}


def camera_info_fields(intrinsics: Intrinsics, size: tuple[int, int]) -> dict[str, Any]:
    """The calibration fields of a sensor_msgs/CameraInfo."""
    coefficients = list(intrinsics.distortion)
    if intrinsics.fisheye:
        model = "equidistant"
    elif len(coefficients) > PLUMB_BOB_COEFFICIENTS:
        model = "rational_polynomial"
    else:
        model = "plumb_bob"
        coefficients += [0.0] * (PLUMB_BOB_COEFFICIENTS - len(coefficients))
    return {
        "width": size[0],
        "height": size[1],
        "distortion_model": model,
        "d": np.array(coefficients),
        "k": intrinsics.matrix.ravel(),
        "r": np.eye(3).ravel(),
        "p": np.column_stack([intrinsics.matrix, np.zeros(3)]).ravel(),
    }
