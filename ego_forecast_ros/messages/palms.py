"""The palms for a controller: their TF frames now, and their poses and velocities at a look-ahead."""

from typing import Any

import numpy as np

from ego_forecast_ros.geometry.poses import pose_from
from ego_forecast_ros.messages.build import UNKNOWN_VARIANCE, Messages
from ego_forecast_ros.messages.client import HandState
from ego_forecast_ros.settings import scoped
from ego_forecast_ros.trajectories.types import HAND_NAMES


def palm_frames(namespace: str) -> list[str]:
    return [scoped(namespace, f"ego_{hand}_palm") for hand in HAND_NAMES]


def palm_transforms(messages: Messages, header: Any, frames: list[str], palms_m: np.ndarray) -> list[Any]:
    """An edge to each palm whose place is known. Its orientation is not measured, so it keeps the parent's axes."""
    return [
        messages.transform(header, frame, pose_from(np.eye(3), palm_m))
        for frame, palm_m in zip(frames, palms_m, strict=True)
        if np.isfinite(palm_m).all()
    ]


def palm_pose(messages: Messages, header: Any, palm: HandState) -> Any:
    covariance = UNKNOWN_VARIANCE * np.eye(6)
    covariance[:3, :3] = palm.covariance_m2
    pose = messages.make(
        "geometry_msgs/PoseWithCovariance", pose=messages.unrotated_pose(palm.position_m), covariance=covariance.ravel()
    )
    return messages.make("geometry_msgs/PoseWithCovarianceStamped", header=header, pose=pose)


def palm_velocity(messages: Messages, header: Any, palm: HandState) -> Any:
    twist = messages.make("geometry_msgs/Twist", linear=messages.vector(palm.velocity_m_s))
    return messages.make("geometry_msgs/TwistStamped", header=header, twist=twist)
