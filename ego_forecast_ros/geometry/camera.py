"""The camera model. Optical axes are right, down, forward; pixel centres lie on whole numbers."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError


@dataclass(frozen=True)
class Intrinsics:
    """Pinhole calibration in pixels, with OpenCV's distortion coefficients (its fisheye model's if `fisheye`)."""

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    fisheye: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "distortion", tuple(map(float, self.distortion)))
        values = (self.fx, self.fy, self.cx, self.cy, *self.distortion)
        if not all(map(math.isfinite, values)) or self.fx <= 0 or self.fy <= 0:
            raise EgoForecastError(f"the camera is not calibrated: {self} needs finite values, and fx and fy above 0")
        allowed = (4,) if self.fisheye else (0, 4, 5, 8)
        if len(self.distortion) not in allowed:
            raise EgoForecastError(f"{len(self.distortion)} distortion coefficients given; this model takes {allowed}")

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], np.float64)

    def resized(self, from_size: tuple[int, int], to_size: tuple[int, int]) -> "Intrinsics":
        """The calibration of the same view at another (width, height)."""
        cx, cy = rescale_px(np.array([self.cx, self.cy]), from_size, to_size).tolist()
        fx, fy = self.fx * to_size[0] / from_size[0], self.fy * to_size[1] / from_size[1]
        return replace(self, fx=fx, fy=fy, cx=cx, cy=cy)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Return the points (N, 3) that pixels (N, 2) see at a depth of one."""
        rays = np.ones((len(pixels), 3))
        if len(pixels) and (self.fisheye or any(self.distortion)):
            undistort = cv2.fisheye.undistortPoints if self.fisheye else cv2.undistortPoints
            rays[:, :2] = undistort(pixels[:, None].astype(np.float64), self.matrix, np.array(self.distortion))[:, 0]
        else:
            rays[:, :2] = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        return rays

    def undistort(self, image: np.ndarray) -> np.ndarray:
        """Return the image as a pinhole camera with the same matrix would take it, without blending pixels."""
        if not (self.fisheye or any(self.distortion)):
            return image
        maps = cv2.fisheye.initUndistortRectifyMap if self.fisheye else cv2.initUndistortRectifyMap
        x, y = maps(self.matrix, np.array(self.distortion), np.eye(3), self.matrix, image.shape[1::-1], cv2.CV_32FC1)
        return cv2.remap(image, x, y, cv2.INTER_NEAREST)

    def project(self, points_m: np.ndarray) -> np.ndarray:
        """Return the pixels (..., 2) of points (..., 3); NaN behind the camera."""
        plane = points_m[..., :2] / np.where(points_m[..., 2:] > 1e-6, points_m[..., 2:], np.nan)
        if not (self.fisheye or any(self.distortion)):
            return plane * (self.fx, self.fy) + (self.cx, self.cy)
        project = cv2.fisheye.projectPoints if self.fisheye else cv2.projectPoints
        rays = np.insert(plane.reshape(-1, 1, 2), 2, 1, axis=2).astype(np.float64)
        return project(rays, np.zeros(3), np.zeros(3), self.matrix, np.array(self.distortion))[0].reshape(plane.shape)


def rescale_px(pixels: np.ndarray, from_size: tuple[int, int], to_size: tuple[int, int]) -> np.ndarray:
    """Follow pixels through a resize. Sizes are (width, height)."""
    return (pixels + 0.5) * (to_size[0] / from_size[0], to_size[1] / from_size[1]) - 0.5


def normalise_px(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Express pixels in shares of the image's width and height, from its centre."""
    return (pixels + 0.5) / size - 0.5


def denormalise_px(shares: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return (shares + 0.5) * size - 0.5
