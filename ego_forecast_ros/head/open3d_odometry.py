"""Open3D's hybrid RGB-D odometry, frame to frame, as USST's authors used it."""

from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.geometry.poses import Estimate, transform
from ego_forecast_ros.head.odometry import Odometry
from ego_forecast_ros.head.uncertainty import difference, distance
from ego_forecast_ros.head.view import HAND_MARGIN, size_of
from ego_forecast_ros.images.sampling import read_at
from ego_forecast_ros.support.faults import Fault
from ego_forecast_ros.support.timing import STEP_HZ

MAX_DEPTH_M = 4.0
# Open3D reports success without any overlap, so the two frames must agree where the result puts them.
CHECK_STRIDE_PX = 8
MIN_AGREEING_FRACTION = 0.4
MAX_DEPTH_ERROR = 0.03  # of the depth
MAX_GREY_ERROR = 25
# Open3D's pose starts again from the feature odometry's when it is further from it than this.
MAX_DISAGREEMENT_M = 0.05
MAX_DISAGREEMENT_RAD = 0.06


class _Images(NamedTuple):
    grey: np.ndarray
    depth_m: np.ndarray
    rgbd: Any  # the same two, as Open3D takes them


class HybridOdometry:
    """The same calls as `Odometry`.

    Open3D has no map and cannot tell the room from what moves in it. So the feature odometry runs beside it, at a
    small fraction of its cost, and supplies the faults, the recovery after a break and the covariance.
    """

    def __init__(self) -> None:
        try:
            import open3d
        except (ImportError, OSError) as error:
            raise EgoForecastError(
                f'odometry "open3d" needs Open3D ({error}); run `pip install ".[open3d]"`'
            ) from error
        self._open3d = open3d
        self._features = Odometry()
        self._previous: _Images | None = None
        self._world_T_camera: np.ndarray | None = None

    @property
    def fault(self) -> Fault | None:
        return self._features.fault

    def step(
        self,
        rgb: np.ndarray,
        depth_m: np.ndarray,
        intrinsics: Intrinsics,
        hands: np.ndarray,
        elapsed_s: float = 1 / STEP_HZ,
    ) -> Estimate | None:
        reference = self._features.step(rgb, depth_m, intrinsics, hands, elapsed_s)
        if not reference:
            self._world_T_camera = None
            return None
        self._world_T_camera = self._advance(self._prepare(rgb, depth_m, intrinsics, hands), intrinsics, reference.pose)
        if self._world_T_camera is None:
            return None
        disagreement = difference(self._world_T_camera, reference.pose)
        return Estimate(self._world_T_camera, reference.covariance + np.outer(disagreement, disagreement))

    def interrupt(self, corrupted: bool = False) -> None:
        self._features.interrupt(corrupted)
        self._world_T_camera = None

    def accept(self) -> Estimate:
        estimate = self._features.accept()
        self._world_T_camera = estimate.pose
        return estimate

    def _prepare(self, rgb: np.ndarray, depth_m: np.ndarray, intrinsics: Intrinsics, hands: np.ndarray) -> _Images:
        on_hands = cv2.resize(cv2.dilate(hands.view(np.uint8), HAND_MARGIN), size_of(rgb)) > 0
        usable = (depth_m > 0) & (depth_m < MAX_DEPTH_M) & ~on_hands
        depth_m = intrinsics.undistort(np.where(usable, depth_m, np.float32(0)))
        grey = intrinsics.undistort(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
        geometry = self._open3d.geometry
        rgbd = geometry.RGBDImage.create_from_color_and_depth(
            geometry.Image(grey), geometry.Image(depth_m), depth_scale=1.0, depth_trunc=MAX_DEPTH_M
        )
        return _Images(grey, depth_m, rgbd)

    def _advance(self, images: _Images, intrinsics: Intrinsics, reference_pose: np.ndarray) -> np.ndarray | None:
        """Return world_T_camera; None if Open3D has failed, or has strayed from the reference."""
        previous = self._previous
        self._previous = images
        if previous is None or self._world_T_camera is None:
            return reference_pose
        if previous.grey.shape != images.grey.shape or not images.depth_m.any():
            return None
        odometry = self._open3d.pipelines.odometry
        camera = self._open3d.camera.PinholeCameraIntrinsic(*size_of(images.grey), intrinsics.matrix)
        found, previous_T_camera, _ = odometry.compute_rgbd_odometry(
            images.rgbd, previous.rgbd, camera, np.eye(4), odometry.RGBDOdometryJacobianFromHybridTerm()
        )
        pinhole = replace(intrinsics, distortion=(), fisheye=False)
        if not found or not _agree(images, previous, previous_T_camera, pinhole):
            return None
        world_T_camera = self._world_T_camera @ previous_T_camera
        translation_m, rotation_rad = distance(world_T_camera, reference_pose)
        return world_T_camera if translation_m < MAX_DISAGREEMENT_M and rotation_rad < MAX_DISAGREEMENT_RAD else None


def _agree(images: _Images, previous: _Images, previous_T_camera: np.ndarray, pinhole: Intrinsics) -> bool:
    """Whether enough of the pixels have the same depth and brightness where the motion puts them."""
    pixels = CHECK_STRIDE_PX * np.argwhere(images.depth_m[::CHECK_STRIDE_PX, ::CHECK_STRIDE_PX].T)
    points_m = transform(previous_T_camera, pinhole.rays(pixels) * read_at(images.depth_m, pixels)[:, None])
    previous_px = np.nan_to_num(pinhole.project(points_m))
    depth_errors_m = abs(read_at(previous.depth_m, previous_px) - points_m[:, 2])
    grey_errors = abs(read_at(previous.grey, previous_px).astype(int) - read_at(images.grey, pixels))
    agreeing = (depth_errors_m < MAX_DEPTH_ERROR * points_m[:, 2]) & (grey_errors < MAX_GREY_ERROR)
    return bool(agreeing.sum() > MIN_AGREEING_FRACTION * len(agreeing))
