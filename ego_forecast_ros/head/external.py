"""Head poses from elsewhere, such as motion capture, interpolated to each frame's stamp."""

from bisect import bisect_left

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.geometry.poses import Estimate, interpolate, move_covariance, pose_from_numbers
from ego_forecast_ros.head.uncertainty import distance
from ego_forecast_ros.support.timing import NS_PER_S

MAX_POSE_GAP_NS = NS_PER_S * 12 // 100  # poses further apart say nothing about the time between
# A step beyond these speeds, plus the slack for noise, is a jump. No head moves so fast.
MAX_SPEED_M_S = 6.0
MAX_SPEED_RAD_S = 20.0
JUMP_SLACK_M = 0.03
JUMP_SLACK_RAD = 0.1
MAX_LATENESS_NS = NS_PER_S // 2  # a pose that is older still starts a new timeline
KEPT_POSES = 2000


def parse_mount(text: str) -> np.ndarray:
    """Read `x y z qx qy qz qw`: the camera's optical frame in the frame that the poses track."""
    words = text.strip("[] ").replace(",", " ").split()
    try:
        pose = pose_from_numbers(np.array(words, float).reshape(7))
    except ValueError:
        pose = None
    if pose is None:
        raise EgoForecastError(f"mount must be `x y z qx qy qz qw`, in metres and with a unit quaternion, got {text!r}")
    return pose


def is_jump(first: np.ndarray, last: np.ndarray, elapsed_ns: int) -> bool:
    """Whether two poses are further apart than a head can move in the time between them."""
    elapsed_s = elapsed_ns / NS_PER_S
    translation_m, rotation_rad = distance(first, last)
    too_far = translation_m > JUMP_SLACK_M + MAX_SPEED_M_S * elapsed_s
    return too_far or rotation_rad > JUMP_SLACK_RAD + MAX_SPEED_RAD_S * elapsed_s


class PoseTrack:
    """Poses of a body in time order. At least the last `kept` are held, and at most twice as many."""

    def __init__(self, body_T_camera: np.ndarray | None = None, kept: float = KEPT_POSES) -> None:
        self._body_T_camera = np.eye(4) if body_T_camera is None else body_T_camera
        self._kept = kept
        self._stamps_ns: list[int] = []
        self._poses: list[Estimate | None] = []

    def add(self, stamp_ns: int, body: Estimate | None) -> None:
        """`body` is None if the tracker has lost it."""
        if self.reaches(stamp_ns):
            if self._stamps_ns[-1] - stamp_ns < MAX_LATENESS_NS:
                return
            self._stamps_ns.clear()
            self._poses.clear()
        self._stamps_ns.append(stamp_ns)
        self._poses.append(body)
        if len(self._poses) > 2 * self._kept:
            half = len(self._poses) // 2
            del self._stamps_ns[:half]
            del self._poses[:half]

    def reaches(self, stamp_ns: int) -> bool:
        """Whether there is a pose at or after this stamp, so that there is no need to wait for more."""
        return bool(self._stamps_ns) and self._stamps_ns[-1] >= stamp_ns

    def at(self, stamp_ns: int) -> Estimate | None:
        """The camera's pose. It is never extrapolated, nor interpolated over a gap, a jump or an invalid pose."""
        if not self.reaches(stamp_ns) or stamp_ns < self._stamps_ns[0]:
            return None
        after = bisect_left(self._stamps_ns, stamp_ns)
        before = after if self._stamps_ns[after] == stamp_ns else after - 1
        first = self._poses[before]
        last = self._poses[after]
        gap_ns = self._stamps_ns[after] - self._stamps_ns[before]
        if first is None or last is None or gap_ns > MAX_POSE_GAP_NS or is_jump(first.pose, last.pose, gap_ns):
            return None
        fraction = (stamp_ns - self._stamps_ns[before]) / max(gap_ns, 1)
        world_T_body = interpolate(first.pose, last.pose, fraction)
        world_T_camera = world_T_body @ self._body_T_camera
        lever_arm_m = world_T_camera[:3, 3] - world_T_body[:3, 3]
        return Estimate(world_T_camera, move_covariance(last.covariance, lever_arm_m))
