"""The head stage: choose a source of poses, and anchor it to the marker if there is one."""

from typing import NamedTuple

import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.poses import Estimate
from ego_forecast_ros.head.anchor import Anchor
from ego_forecast_ros.head.marker import Marker
from ego_forecast_ros.head.odometry import Odometry
from ego_forecast_ros.head.open3d_odometry import HybridOdometry
from ego_forecast_ros.settings import EXTERNAL_ODOMETRY
from ego_forecast_ros.support.faults import Cause, Fault
from ego_forecast_ros.support.stopwatch import stage


class HeadPose(NamedTuple):
    """Where the camera's optical frame is. The world is the odometry's frame, unless a marker anchors it."""

    in_odometry: Estimate | None = None
    in_world: Estimate | None = None
    faults: tuple[Fault, ...] = ()  # with any of these, `in_world` is missing or may not be true


class HeadTracker:
    """`odometry` is "features", "open3d", or "external" to take each frame's own `head`."""

    def __init__(self, odometry: str, marker: Marker | None) -> None:
        self._external = odometry == EXTERNAL_ODOMETRY
        self._odometry = HybridOdometry() if odometry == "open3d" else Odometry()
        self.anchor = Anchor(marker) if marker else None

    @property
    def has_outside_reference(self) -> bool:
        """Whether the world is someone else's frame, so that the pose's error is an error of the forecasts too."""
        return self._external or self.anchor is not None

    @stage("odometry")
    def step(self, frame: Frame, hands: np.ndarray, live: bool = True) -> HeadPose:
        """`hands` is true on pixels to ignore, at any resolution. Images that are not `live` are not tracked."""
        in_odometry = self._in_odometry(frame, hands, live)
        in_world = in_odometry
        if self.anchor:
            in_world = self.anchor.step(frame, in_odometry.pose if in_odometry and live else None)
        faults: tuple[Fault, ...] = ()
        if not in_odometry:
            faults = (Fault(Cause.POSE_LOST, "there is no head pose for this frame"),)
        elif self.anchor and not in_world:
            faults = (Fault(Cause.NOT_ANCHORED, self.anchor.problem or ""),)
        return HeadPose(in_odometry, in_world, faults)

    def _in_odometry(self, frame: Frame, hands: np.ndarray, live: bool) -> Estimate | None:
        if self._external:
            return frame.head
        if not live or frame.depth_m is None or frame.intrinsics is None:
            return None
        return self._odometry.step(frame.rgb, frame.depth_m, frame.intrinsics, hands)
