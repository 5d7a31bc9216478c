"""Open3D's hybrid RGB-D odometry, frame to frame, as USST's authors used it."""

from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.geometry.poses import BODY_T_OPTICAL, Estimate, transform
from ego_forecast_ros.images.sampling import read_at

MAX_DEPTH_M = 4.0
MIN_CONTRAST = 4.0  # grey levels, over patches; Open3D reports success on a blank view too
# It reports success without any overlap as well, so the two frames must agree where the result puts them.
CHECK_STRIDE_PX, MIN_AGREEING_SHARE = 8, 0.4
AGREEING_DEPTH_SHARE, AGREEING_GREY = 0.03, 25
DRIFT_PER_FRAME = np.diag([0.01**2] * 3 + [0.01**2] * 3)  # nominal: Open3D's information matrix has no units


class _View(NamedTuple):
    grey: np.ndarray
    depth_m: np.ndarray
    image: Any


class HybridOdometry:
    """The same calls as `Odometry`."""

    def __init__(self) -> None:
        try:
            import open3d
        except (ImportError, OSError) as error:
            raise EgoForecastError(
                f'odometry "open3d" needs Open3D ({error}); run `pip install ".[open3d]"`'
            ) from error
        self._open3d = open3d
        self._previous: _View | None = None
        self._estimate = Estimate(BODY_T_OPTICAL, np.zeros((6, 6)))

    def step(self, rgb: np.ndarray, depth_m: np.ndarray, intrinsics: Intrinsics, hands: np.ndarray) -> Estimate | None:
        size, open3d = rgb.shape[1::-1], self._open3d
        on_hands = cv2.resize(cv2.dilate(hands.view(np.uint8), np.ones((3, 3), np.uint8)), size) > 0
        depth_m = np.where((depth_m > 0) & (depth_m < MAX_DEPTH_M) & ~on_hands, depth_m, np.float32(0))
        grey, depth_m = (intrinsics.undistort(image) for image in (cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), depth_m))
        if cv2.resize(grey, (40, 30), interpolation=cv2.INTER_AREA).std() < MIN_CONTRAST or not depth_m.any():
            return None
        images = map(open3d.geometry.Image, (grey, depth_m))
        view = _View(grey, depth_m, open3d.geometry.RGBDImage.create_from_color_and_depth(*images, 1.0, MAX_DEPTH_M))
        previous, self._previous = self._previous, view
        if previous is None:
            return self._estimate
        if previous.grey.shape != grey.shape:
            return None
        odometry = open3d.pipelines.odometry
        camera = open3d.camera.PinholeCameraIntrinsic(*size, intrinsics.matrix)
        found, previous_T_camera, _ = odometry.compute_rgbd_odometry(
            view.image, previous.image, camera, np.eye(4), odometry.RGBDOdometryJacobianFromHybridTerm()
        )
        if not (found and _agree(view, previous, previous_T_camera, replace(intrinsics, distortion=(), fisheye=False))):
            return None
        self._estimate = Estimate(self._estimate.pose @ previous_T_camera, self._estimate.covariance + DRIFT_PER_FRAME)
        return self._estimate


def _agree(view: _View, previous: _View, previous_T_camera: np.ndarray, pinhole: Intrinsics) -> bool:
    pixels = CHECK_STRIDE_PX * np.argwhere(view.depth_m[::CHECK_STRIDE_PX, ::CHECK_STRIDE_PX].T)
    points_m = transform(previous_T_camera, pinhole.rays(pixels) * read_at(view.depth_m, pixels)[:, None])
    there_px = np.nan_to_num(pinhole.project(points_m))
    same_depth = abs(read_at(previous.depth_m, there_px) - points_m[:, 2]) < AGREEING_DEPTH_SHARE * points_m[:, 2]
    same_grey = abs(read_at(previous.grey, there_px).astype(int) - read_at(view.grey, pixels)) < AGREEING_GREY
    return bool((same_depth & same_grey).mean() > MIN_AGREEING_SHARE)
