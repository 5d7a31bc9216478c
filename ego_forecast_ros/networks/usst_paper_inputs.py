"""`paper` USST's images and points, normalised as its authors do, for training and inference alike."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ego_forecast_ros.geometry.camera import Intrinsics
from ego_forecast_ros.geometry.poses import transform_each, untransform_each

# The constants are the authors'. EgoPAT3D's camera is given at a quarter of its resolution.
EGOPAT3D_SIZE = (960, 540)
EGOPAT3D_CAMERA = Intrinsics(1808.20276 / 4, 1807.94556 / 4, 1942.28662 / 4, 1123.82178 / 4)
EGOPAT3D_RANGE_M = 3
MIN_PROJECTED_DEPTH_M = 1e-5
BOUNDS_EPSILON_M = 1e-6
# The lowest and the highest corner of the box that is mapped onto -1 to 1.
H2O_BOUNDS_M = {
    "global": np.array([[-0.32412812, -0.27855986, 0.16916465], [0.37120016, 0.28456741, 0.74655667]]),
    "local": np.array([[-0.33688032, -0.3860082, 0.13619463], [0.45182842, 0.34188776, 0.76754248]]),
}


def observed_count(length: int) -> int:
    """How many of a sample's frames are observed: six in ten."""
    return 6 * length // 10


def scale_images(levels: Any) -> Any:
    """Map an array or a tensor from 0 to 255 onto -1 to 1."""
    return levels / 127.5 - 1


def normalise_images(thumbnails: np.ndarray) -> np.ndarray:
    """Map bytes (..., 64, 64, 3) to (..., 3, 64, 64)."""
    return scale_images(np.moveaxis(thumbnails, -1, -3).astype(np.float32))


@dataclass(frozen=True)
class Targets:
    """Convert a track (T, D) to and from the network's units.

    A 3D track is in world metres. A 2D track is in normalised image coordinates, with zero at the centre.
    """

    target: str  # "global", "local" or "2d"
    normalisation: str  # "egopat3d" or "h2o"

    @property
    def dimensions(self) -> int:
        return 2 if self.target == "2d" else 3

    def reference(self, world_T_camera: np.ndarray, in_h2o_world: bool = False) -> np.ndarray:
        """The pose of the frame that each point is expressed in: its own camera's, or the first camera's.

        H2O's "world" bounds are those of a camera frame. On other data, each point's own camera takes that place.
        """
        if self.target == "global" and self.normalisation == "egopat3d":
            return world_T_camera[:1]
        if self.target == "global" and in_h2o_world:
            return np.eye(4)[None]
        return world_T_camera

    def encode(self, track: np.ndarray, reference: np.ndarray | None) -> np.ndarray:
        """A 2D track has no `reference`."""
        if reference is None:
            return track * self._image_scale
        points_m = untransform_each(reference, track)
        if self.normalisation == "h2o":
            low_m, extent_m = self._h2o_box
            return 2 * (points_m - low_m) / extent_m - 1
        in_front_m = np.maximum(points_m, [-np.inf, -np.inf, MIN_PROJECTED_DEPTH_M])
        pixels = EGOPAT3D_CAMERA.project(in_front_m).clip(0, np.subtract(EGOPAT3D_SIZE, 1))
        return np.column_stack([pixels / EGOPAT3D_SIZE, points_m[:, 2] / EGOPAT3D_RANGE_M]) - 0.5

    def decode(self, points: np.ndarray, reference: np.ndarray | None) -> np.ndarray:
        if reference is None:
            return points / self._image_scale
        if self.normalisation == "h2o":
            low_m, extent_m = self._h2o_box
            return transform_each(reference, (points + 1) / 2 * extent_m + low_m)
        rays = EGOPAT3D_CAMERA.rays((points[:, :2] + 0.5) * EGOPAT3D_SIZE)
        return transform_each(reference, rays * EGOPAT3D_RANGE_M * (points[:, 2:] + 0.5))

    @property
    def _h2o_box(self) -> tuple[np.ndarray, np.ndarray]:
        """Its lowest corner and its extent."""
        low_m, high_m = H2O_BOUNDS_M[self.target]
        return low_m, high_m - low_m + BOUNDS_EPSILON_M

    @property
    def _image_scale(self) -> int:
        """Image coordinates span -1 to 1 on H2O, and -0.5 to 0.5 on EgoPAT3D."""
        return 2 if self.normalisation == "h2o" else 1
