"""Head poses from elsewhere, such as motion capture, interpolated to each frame's stamp."""

from bisect import bisect_left

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.geometry.poses import Estimate, interpolate, move_covariance, pose_from_numbers
from ego_forecast_ros.support.timing import NS_PER_S

MAX_POSE_GAP_NS = NS_PER_S * 12 // 100  # poses further apart say nothing about the time between
MAX_POSE_SPEED_M_S, JUMP_SLACK_M = 6.0, 0.03
KEPT_POSES = 2000


def parse_mount(text: str) -> np.ndarray:
    """Read `x y z qx qy qz qw`: the camera's optical frame in the frame that the poses track."""
    try:
        pose = pose_from_numbers(np.array(text.strip("[] ").replace(",", " ").split(), float).reshape(7))
    except ValueError:
        pose = None
    if pose is None:
        raise EgoForecastError(f"mount must be `x y z qx qy qz qw`, in metres and with a unit quaternion, got {text!r}")
    return pose


class PoseTrack:
    """Poses of a body in time order; `kept` bounds how many."""

    def __init__(self, body_T_camera: np.ndarray | None = None, kept: float = KEPT_POSES) -> None:
        self._body_T_camera, self._kept = np.eye(4) if body_T_camera is None else body_T_camera, kept
        self._stamps_ns: list[int] = []
        self._poses: list[Estimate | None] = []

    def add(self, stamp_ns: int, body: Estimate | None) -> None:
        if self._stamps_ns and stamp_ns <= self._stamps_ns[-1]:
            if self._stamps_ns[-1] - stamp_ns < NS_PER_S // 2:
                return
            self._stamps_ns, self._poses = [], []  # a new timeline
        self._stamps_ns.append(stamp_ns)
        self._poses.append(body)
        if len(self._poses) > 2 * self._kept:
            del self._stamps_ns[: len(self._poses) // 2], self._poses[: len(self._poses) // 2]

    def reaches(self, stamp_ns: int) -> bool:
        """Whether waiting for more poses would be in vain."""
        return bool(self._stamps_ns) and self._stamps_ns[-1] >= stamp_ns

    def at(self, stamp_ns: int) -> Estimate | None:
        """The camera's pose. It is never extrapolated, nor interpolated over a gap, a jump or an invalid pose."""
        after = bisect_left(self._stamps_ns, stamp_ns)
        if after == len(self._poses) or (before := after - (self._stamps_ns[after] > stamp_ns)) < 0:
            return None
        first, last = self._poses[before], self._poses[after]
        gap_ns = self._stamps_ns[after] - self._stamps_ns[before]
        if first is None or last is None or gap_ns > MAX_POSE_GAP_NS:
            return None
        if np.linalg.norm(last.pose[:3, 3] - first.pose[:3, 3]) > JUMP_SLACK_M + MAX_POSE_SPEED_M_S * gap_ns / NS_PER_S:
            return None
        body = interpolate(first.pose, last.pose, (stamp_ns - self._stamps_ns[before]) / max(gap_ns, 1))
        camera = body @ self._body_T_camera
        return Estimate(camera, move_covariance(last.covariance, camera[:3, 3] - body[:3, 3]))
