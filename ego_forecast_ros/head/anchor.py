"""Tie odometry to the robot's frame by glimpses of a marker, with a Kalman filter on the pose between them."""

import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.poses import (
    Estimate,
    adjoint,
    invert,
    move_covariance,
    pose_from,
    rotation_from_vector,
    vector_from_rotation,
)
from ego_forecast_ros.head.marker import Marker, MarkerFinder
from ego_forecast_ros.support.timing import NS_PER_S, Throttle, is_contiguous

LOOK_PERIOD_NS = NS_PER_S * 9 // 100
# Odometry's variance, in m² and rad², per metre travelled, per radian turned and per second: as on a real Kinect.
DRIFT = np.array([[0.015, 0.025, 0.001], [0.01, 0.023, 0.001]]).repeat(3, 0) ** 2
GLIMPSE = np.diag([0.003, 0.003, 0.005, 0.02, 0.02, 0.007]) ** 2  # along and about the marker's axes
SHARED_GLIMPSE = GLIMPSE / 4  # what successive glimpses get wrong alike, so that no number of them removes it
MAX_SURPRISE2, MAX_SURPRISES = 60.0, 3


class Anchor:
    def __init__(self, marker: Marker) -> None:
        self.marker, self._finder = marker, MarkerFinder(marker)
        # Everything is kept in the marker's frame, where a small turn moves nearby things only a little.
        self._marker_T_odom: np.ndarray | None = None
        self._covariance = GLIMPSE
        self._odom_T_camera = np.eye(4)
        self._stamp_ns: int | None = None
        self._looking, self._surprises = Throttle(LOOK_PERIOD_NS), 0
        self.glimpsed_ns: int | None = None

    @property
    def problem(self) -> str | None:
        waiting = f"waiting to see marker {self.marker.id} of {self.marker.dictionary}"
        return self._finder.problem or (waiting if self._marker_T_odom is None else None)

    def step(self, frame: Frame, odom_T_camera: np.ndarray | None) -> Estimate | None:
        """Return the camera in the robot's frame. Odometry that breaks has missed motion, so it needs a new glimpse."""
        if odom_T_camera is None or not is_contiguous(self._stamp_ns, frame.stamp_ns):
            self._marker_T_odom = None
        elapsed_s, self._stamp_ns = (frame.stamp_ns - (self._stamp_ns or 0)) / NS_PER_S, frame.stamp_ns
        if odom_T_camera is None:
            return None
        if self._marker_T_odom is not None:
            moved = invert(self._odom_T_camera) @ odom_T_camera
            amounts = np.linalg.norm(moved[:3, 3]), np.linalg.norm(vector_from_rotation(moved[:3, :3])), elapsed_s
            lift = adjoint(self._marker_T_odom @ odom_T_camera)
            self._covariance = self._covariance + lift * (DRIFT @ amounts) @ lift.T
        self._odom_T_camera = odom_T_camera
        if self._looking.allows(frame.stamp_ns) and (camera_T_marker := self._finder.find(frame)) is not None:
            self._correct(frame.stamp_ns, invert(odom_T_camera @ camera_T_marker))
        if self._marker_T_odom is None:
            return None
        marker_T_camera = self._marker_T_odom @ odom_T_camera
        turn = np.kron(np.eye(2), self.marker.robot_T_marker[:3, :3])
        covariance = move_covariance(self._covariance + SHARED_GLIMPSE, marker_T_camera[:3, 3])
        return Estimate(self.marker.robot_T_marker @ marker_T_camera, turn @ covariance @ turn.T)

    def _correct(self, stamp_ns: int, seen_marker_T_odom: np.ndarray) -> None:
        if self._marker_T_odom is None or self._surprises >= MAX_SURPRISES:
            self._marker_T_odom, self._covariance = seen_marker_T_odom, GLIMPSE
        else:
            error = seen_marker_T_odom @ invert(self._marker_T_odom)
            surprise = np.append(error[:3, 3], vector_from_rotation(error[:3, :3]))
            information = np.linalg.inv(self._covariance + GLIMPSE)
            if surprise @ information @ surprise > MAX_SURPRISE2:  # once is a misreading; again and again, we are wrong
                self._surprises += 1
                return
            gain = self._covariance @ information
            shift_m, turn_rad = (gain @ surprise).reshape(2, 3)
            self._marker_T_odom = pose_from(rotation_from_vector(turn_rad), shift_m) @ self._marker_T_odom
            self._covariance = gain @ GLIMPSE
        self._surprises, self.glimpsed_ns = 0, stamp_ns
