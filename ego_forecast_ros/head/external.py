"""Head poses from elsewhere, such as motion capture, interpolated to each frame's stamp."""

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.geometry.poses import Estimate, interpolate, move_covariance, pose_from_numbers
from ego_forecast_ros.head.timeline import Timeline
from ego_forecast_ros.head.uncertainty import distance
from ego_forecast_ros.support.timing import NS_PER_S

MAX_POSE_GAP_NS = NS_PER_S * 12 // 100  # poses further apart say nothing about the time between
# A step beyond these speeds, plus the slack for noise, is a jump. No head moves so fast.
MAX_SPEED_M_S = 6.0
MAX_SPEED_RAD_S = 20.0
JUMP_SLACK_M = 0.03
JUMP_SLACK_RAD = 0.1
MAX_WAIT_S = 0.06  # how long the node holds an image for a pose or a transform that is as new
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
    return is_too_fast(*distance(first, last), elapsed_ns)


def is_too_fast(translation_m: float, rotation_rad: float, elapsed_ns: int) -> bool:
    elapsed_s = elapsed_ns / NS_PER_S
    too_far = translation_m > JUMP_SLACK_M + MAX_SPEED_M_S * elapsed_s
    return too_far or rotation_rad > JUMP_SLACK_RAD + MAX_SPEED_RAD_S * elapsed_s


class PoseTrack(Timeline[Estimate | None]):
    """Poses of a body, which are None where the tracker has lost it."""

    def __init__(self, body_T_camera: np.ndarray | None = None, kept: float = KEPT_POSES) -> None:
        super().__init__(kept)
        self._body_T_camera = np.eye(4) if body_T_camera is None else body_T_camera

    def at(self, stamp_ns: int) -> Estimate | None:
        """The camera's pose. It is never extrapolated, nor interpolated over a gap, a jump or an invalid pose."""
        bracket = self.bracket(stamp_ns)
        if bracket is None or bracket.gap_ns > MAX_POSE_GAP_NS:
            return None
        first = self.samples[bracket.before]
        last = self.samples[bracket.after]
        if first is None or last is None or is_jump(first.pose, last.pose, bracket.gap_ns):
            return None
        world_T_body = interpolate(first.pose, last.pose, bracket.fraction)
        world_T_camera = world_T_body @ self._body_T_camera
        lever_arm_m = world_T_camera[:3, 3] - world_T_body[:3, 3]
        return Estimate(world_T_camera, move_covariance(last.covariance, lever_arm_m))


def moved(a_T_b: np.ndarray, in_b: Estimate) -> Estimate:
    """The same estimate in another frame. Its covariance is about its own origin, so only the axes turn."""
    axes = np.zeros((6, 6))
    axes[:3, :3] = axes[3:, 3:] = a_T_b[:3, :3]
    return Estimate(a_T_b @ in_b.pose, axes @ in_b.covariance @ axes.T)
