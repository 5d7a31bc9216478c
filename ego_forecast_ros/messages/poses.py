"""Read poses from messages."""

from typing import Any

import numpy as np

from ego_forecast_ros.geometry.poses import Estimate, pose_from_parts

POSE_KINDS = ("geometry_msgs/PoseStamped", "nav_msgs/Odometry")


def decode_pose(message: Any) -> Estimate | None:
    """Read an Odometry or a PoseStamped. None if it is invalid, as trackers say that they have lost the body."""
    pose = getattr(message.pose, "pose", message.pose)
    if (matrix := pose_from_parts(pose.position, pose.orientation)) is None:
        return None
    if pose is message.pose:
        return Estimate(matrix)
    covariance = np.reshape(message.pose.covariance, (6, 6))
    # -1 marks an unknown estimate, and odometry that has lost its way gives variances in the thousands.
    if not np.isfinite(covariance).all() or not 0 <= covariance.diagonal().min() <= covariance.max() < 1e3:
        return None
    variances, axes = np.linalg.eigh((covariance + covariance.T) / 2)
    return Estimate(matrix, axes * variances.clip(0) @ axes.T)
