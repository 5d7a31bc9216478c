"""Move forecasts into another frame, and widen them by what is not known about the palm and the pose."""

from dataclasses import replace

import numpy as np

from ego_forecast_ros.geometry.poses import Estimate, cross_matrices, transform
from ego_forecast_ros.trajectories.types import Trajectories


def moved(ahead: Trajectories, a_T_b: np.ndarray) -> Trajectories:
    rotation = a_T_b[:3, :3]
    covariances_m2 = rotation @ ahead.covariances_m2 @ rotation.T
    return replace(ahead, positions_m=transform(a_T_b, ahead.positions_m), covariances_m2=covariances_m2)


def pose_spread(positions_m: np.ndarray, camera: Estimate) -> np.ndarray:
    """The covariances (..., 3, 3) that an uncertain camera gives to the points (..., 3) that it sees."""
    by_turn = -cross_matrices(positions_m - camera.pose[:3, 3])
    jacobian = np.concatenate([np.broadcast_to(np.eye(3), by_turn.shape), by_turn], -1)
    return jacobian @ camera.covariance @ jacobian.swapaxes(-1, -2)
