"""The contents of sensor_msgs images and calibration, for both live topics and bags."""

from typing import Any

import cv2
import numpy as np

from ego_forecast_ros.geometry.camera import Intrinsics

MAX_DEPTH_MM = 65535


def depth_to_mm(depth_m: np.ndarray) -> np.ndarray:
    """Return 16UC1 millimetres; zero where unknown or too far to fit."""
    depth_mm = depth_m * np.float32(1000) + np.float32(0.5)
    return np.where(cv2.inRange(depth_mm, np.ones(1), np.full(1, MAX_DEPTH_MM, float)), depth_mm, 0).astype(np.uint16)


def image_fields(pixels: np.ndarray) -> dict[str, Any]:
    """The fields of a sensor_msgs/Image, but for header and data, for RGB bytes or millimetres."""
    height, width = pixels.shape[:2]
    encoding = "rgb8" if pixels.ndim == 3 else "16UC1"
    return {"height": height, "width": width, "encoding": encoding, "is_bigendian": 0, "step": pixels.nbytes // height}


def camera_info_fields(intrinsics: Intrinsics, size: tuple[int, int]) -> dict[str, Any]:
    """The calibration fields of a sensor_msgs/CameraInfo."""
    d = list(intrinsics.distortion)
    model = "equidistant" if intrinsics.fisheye else "rational_polynomial" if len(d) > 5 else "plumb_bob"
    return {
        "width": size[0],
        "height": size[1],
        "distortion_model": model,
        "d": np.array(d if intrinsics.fisheye else d + [0.0] * (5 - len(d))),
        "k": intrinsics.matrix.ravel(),
        "r": np.eye(3).ravel(),
        "p": np.column_stack([intrinsics.matrix, np.zeros(3)]).ravel(),
    }
