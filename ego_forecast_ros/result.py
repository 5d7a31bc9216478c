"""What the pipeline knows after one frame. Index 0 is the left hand and 1 the right; NaN means none."""

from dataclasses import dataclass

import numpy as np

from ego_forecast_ros.geometry.poses import Estimate
from ego_forecast_ros.masks.forecaster import MaskInputs
from ego_forecast_ros.trajectories.types import Trajectories


@dataclass(frozen=True, eq=False)
class Tracking:
    """The first half of a step: everything but the future masks."""

    stamp_ns: int
    hand_mask: np.ndarray  # (H, W) uint8: 0 background, 1 left, 2 right
    palms_px: np.ndarray  # (2, 2)
    palms_camera_m: np.ndarray  # (2, 3), in the optical frame
    palms_m: np.ndarray  # (2, 3), in the world
    future_palms_px: np.ndarray  # (2, 30, 2), in the future images
    world_T_camera: np.ndarray | None
    pose_covariance: np.ndarray | None  # (6, 6): position in metres, then orientation in radians, in the world
    odometry: Estimate | None  # the camera in the odometry's frame, which is the world unless a marker anchors it
    trajectories: Trajectories
    mask_inputs: MaskInputs  # what the second half needs
    stages_ms: dict[str, float]  # how long each took, some side by side, and the "total"


@dataclass(frozen=True, eq=False)
class Result(Tracking):
    future_masks: np.ndarray  # (3, 2, h, w): probability at 1/30, 0.5 and 1 s, per hand, over the whole image
