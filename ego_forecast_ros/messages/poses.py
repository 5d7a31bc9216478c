"""Read poses from messages."""

from typing import Any

import numpy as np

from ego_forecast_ros.geometry.poses import Estimate, pose_from_parts
from ego_forecast_ros.head.pose_topic import PoseTopic
from ego_forecast_ros.messages.images import frame_of, stamp_of

POSE_KINDS = ("geometry_msgs/PoseStamped", "geometry_msgs/PoseWithCovarianceStamped", "nav_msgs/Odometry")
MAX_VARIANCE = 1e3  # odometry that has lost tracking reports variances in the thousands


def add_pose(poses: PoseTopic, message: Any) -> None:
    poses.add(frame_of(message), stamp_of(message), decode_pose(message))


def decode_pose(message: Any) -> Estimate | None:
    """Read one of POSE_KINDS. Return None if it is invalid, which is how trackers report a lost body."""
    has_covariance = hasattr(message.pose, "pose")
    pose = message.pose.pose if has_covariance else message.pose
    matrix = pose_from_parts(pose.position, pose.orientation)
    if matrix is None:
        return None
    if not has_covariance:
        return Estimate(matrix)
    covariance = np.reshape(message.pose.covariance, (6, 6))
    if not _is_usable(covariance):
        return None
    return Estimate(matrix, _nearest_positive_semidefinite(covariance))


def _is_usable(covariance: np.ndarray) -> bool:
    """By ROS convention, a variance of -1 marks an unknown estimate."""
    return bool(np.isfinite(covariance).all() and covariance.diagonal().min() >= 0 and covariance.max() < MAX_VARIANCE)


def _nearest_positive_semidefinite(covariance: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh((covariance + covariance.T) / 2)
    return (axes * variances.clip(0)) @ axes.T
