"""How far an error in the head's pose displaces the wearer."""

import numpy as np

from ego_forecast_ros.geometry.poses import Estimate
from ego_forecast_ros.trajectories.types import REGION_SIGMAS


class DriftMargin:
    """A 95% bound, from the pose's covariance. It grows with the distance from the camera."""

    def __init__(self, camera: Estimate) -> None:
        blocks = np.array([camera.covariance[:3, :3], camera.covariance[3:, 3:]])
        largest_variances = np.linalg.eigvalsh(blocks)[:, -1]
        self._translation_m, self._rotation_rad = REGION_SIGMAS * np.sqrt(np.maximum(largest_variances, 0))

    def at_distance(self, distance_m: np.ndarray | float) -> np.ndarray:
        return self._translation_m + self._rotation_rad * distance_m
