"""What the pipeline knows after one frame. Index 0 is the left hand and 1 the right; NaN means none."""

from dataclasses import dataclass, field, replace

import numpy as np

from ego_forecast_ros.geometry.poses import Estimate
from ego_forecast_ros.geometry.roll import Roll
from ego_forecast_ros.masks.forecaster import MaskInputs
from ego_forecast_ros.support.faults import Fault
from ego_forecast_ros.trajectories.types import Trajectories
from ego_forecast_ros.workspace.body import Body
from ego_forecast_ros.workspace.report import ZoneReport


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
    body: Body | None  # the wearer as capsules, in the world; None without a pose
    zones: ZoneReport | None  # None unless the forecaster was given zones
    faults: tuple[Fault, ...]  # what is wrong with the camera or the pose; empty while all is well
    mask_inputs: MaskInputs | None  # what the second half needs; None for tracked hands, which have no image
    stages_ms: dict[str, float]  # how long each took, and the "total"
    roll: Roll = field(default=Roll.UPRIGHT, kw_only=True)  # the camera's. Only `mask_inputs` is upright regardless

    def with_fault(self, fault: Fault) -> "Tracking":
        """Add a fault that only the caller can see, such as a pose in another frame. Every zone becomes unknown."""
        zones = ZoneReport.unknown(len(self.zones.states), [fault]) if self.zones else None
        trajectories = replace(self.trajectories, faults=(*self.trajectories.faults, fault))
        return replace(self, trajectories=trajectories, zones=zones, faults=(*self.faults, fault))

    def for_roll(self, roll: Roll) -> "Tracking":
        """The same findings, in the pixels and the optical frame of a camera that has this roll."""
        if roll == self.roll:
            return self
        turn = Roll((self.roll - roll) % len(Roll))
        size = self.hand_mask.shape[1], self.hand_mask.shape[0]
        return replace(
            self,
            hand_mask=turn.turn_image(self.hand_mask),
            palms_px=turn.turn_pixels(self.palms_px, size),
            palms_camera_m=turn.turn_points(self.palms_camera_m),
            future_palms_px=turn.turn_pixels(self.future_palms_px, size),
            world_T_camera=None if self.world_T_camera is None else turn.turn_pose(self.world_T_camera),
            odometry=turn.turn_estimate(self.odometry),
            roll=roll,
        )


@dataclass(frozen=True, eq=False)
class Result(Tracking):
    mask_inputs: MaskInputs
    future_masks: np.ndarray  # (3, 2, h, w): probability at 1/30, 0.5 and 1 s, per hand, over the whole image
