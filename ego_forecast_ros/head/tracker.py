"""The head stage: choose a source of poses, and anchor it to the marker if there is one."""

from typing import NamedTuple

import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.poses import Estimate
from ego_forecast_ros.geometry.roll import Roll
from ego_forecast_ros.head.anchor import Anchor
from ego_forecast_ros.head.marker import Marker
from ego_forecast_ros.head.odometry import NOT_RECOVERED, Odometry
from ego_forecast_ros.head.open3d_odometry import HybridOdometry
from ego_forecast_ros.head.sources import ExternalSource, OdometrySource, Reading
from ego_forecast_ros.images.liveness import CameraHealth
from ego_forecast_ros.settings import EXTERNAL_ODOMETRY
from ego_forecast_ros.support.faults import Fault
from ego_forecast_ros.support.stopwatch import stage


class HeadPose(NamedTuple):
    """Where the camera's optical frame is. The world is the odometry's frame, unless a marker anchors it."""

    in_odometry: Estimate | None = None
    in_world: Estimate | None = None
    faults: tuple[Fault, ...] = ()  # with any of these, `in_world` is missing or may not be true

    def turned(self, roll: Roll) -> "HeadPose":
        """The pose of an upright camera, in place of this one that has the roll."""
        return HeadPose(roll.turn_estimate(self.in_odometry), roll.turn_estimate(self.in_world), self.faults)


class HeadTracker:
    """`odometry` is "features", "open3d", or "external" to take each frame's own `head`."""

    def __init__(self, odometry: str, marker: Marker | None) -> None:
        self._external = odometry == EXTERNAL_ODOMETRY
        self._source: ExternalSource | OdometrySource
        if self._external:
            self._source = ExternalSource()
        else:
            self._source = OdometrySource(HybridOdometry() if odometry == "open3d" else Odometry())
        self.anchor = Anchor(marker, own_odometry=not self._external) if marker else None

    @property
    def has_outside_reference(self) -> bool:
        """Whether the world is someone else's frame, so that the pose's error is an error of the forecasts too."""
        return self._external or self.anchor is not None

    @stage("odometry")
    def step(self, frame: Frame, hands: np.ndarray, camera: CameraHealth) -> HeadPose:
        """`hands` is true on pixels to ignore, at any resolution. Repeated images are not tracked."""
        reading = self._source.step(frame, hands, camera)
        if self.anchor:
            return self._anchored(self.anchor, frame, reading)
        return HeadPose(reading.estimate, reading.estimate, (reading.fault,) if reading.fault else ())

    def _anchored(self, anchor: Anchor, frame: Frame, reading: Reading) -> HeadPose:
        if reading.new_origin:
            anchor.forget()
        camera_T_marker = anchor.measure(frame) if reading.estimate and reading.fresh else None
        if isinstance(self._source, OdometrySource) and reading.fault is NOT_RECOVERED and camera_T_marker is not None:
            # The marker locates the odometry's frame, wherever the break has left it.
            reading = self._source.accept()
            anchor.forget()
        if not reading.estimate:
            return HeadPose(faults=(reading.fault,) if reading.fault else ())
        if reading.fault:
            return HeadPose(reading.estimate, None, (reading.fault, anchor.waiting))
        in_world = anchor.step(frame.stamp_ns, reading.estimate, camera_T_marker)
        return HeadPose(reading.estimate, in_world, (anchor.fault,) if anchor.fault else ())
