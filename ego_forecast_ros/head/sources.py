"""The two sources of head poses, our odometry and an external tracker, each with the faults that it can have."""

from typing import NamedTuple

import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.poses import Estimate
from ego_forecast_ros.head.external import is_jump
from ego_forecast_ros.head.odometry import Odometry
from ego_forecast_ros.head.open3d_odometry import HybridOdometry
from ego_forecast_ros.head.stuck import StuckPoseDetector
from ego_forecast_ros.head.uncertainty import unseen_motion, widened
from ego_forecast_ros.images.liveness import CameraHealth
from ego_forecast_ros.support.faults import Cause, Fault
from ego_forecast_ros.support.timing import MAX_GAP_S, NS_PER_S, is_contiguous

UNKNOWN_GAP_S = 2.0  # taken to have passed when the stamps go back
MAX_ROTATION_ERROR = 0.02  # how far from orthonormal an external rotation may be
MAX_ROUNDING_ERROR = 1e-6  # a negative variance, relative to the largest

NOT_TRACKED = Fault(Cause.POSE_LOST, "the odometry has no pose for this frame")
NOT_LIVE = Fault(Cause.POSE_LOST, "the odometry needs live colour and depth")
NO_POSE = Fault(Cause.POSE_LOST, "the external tracker has no pose for this frame")
INVALID_POSE = Fault(Cause.POSE_LOST, "the external pose is not a finite, rigid transform")
INVALID_COVARIANCE = Fault(Cause.POSE_LOST, "the external pose's covariance is negative or not finite")
JUMPED = Fault(Cause.POSE_LOST, "the external pose jumped faster than a head can move")
STUCK = Fault(Cause.POSE_AMBIGUOUS, "the external tracker repeats one pose while the images move")


class Reading(NamedTuple):
    estimate: Estimate | None
    fault: Fault | None = None  # there is always one when there is no estimate
    fresh: bool = True  # whether the frame's images show the moment of this pose
    new_origin: bool = False  # whether the source's frame may have moved, with no way to tell


class OdometrySource:
    """Gives the odometry only frames that are live, and tells it of every break."""

    def __init__(self, odometry: Odometry | HybridOdometry) -> None:
        self._odometry = odometry
        self._stamp_ns: int | None = None
        self._tracked_ns: int | None = None  # the stamp of the last frame that the odometry was given
        self._reading = Reading(None, NOT_TRACKED)

    def step(self, frame: Frame, hands: np.ndarray, camera: CameraHealth) -> Reading:
        contiguous = is_contiguous(self._stamp_ns, frame.stamp_ns)
        self._stamp_ns = frame.stamp_ns
        elapsed_s = UNKNOWN_GAP_S
        if self._tracked_ns is not None and frame.stamp_ns > self._tracked_ns:
            elapsed_s = (frame.stamp_ns - self._tracked_ns) / NS_PER_S
        if not camera.live or frame.depth_m is None or frame.intrinsics is None:
            return self._interrupt(corrupted=not camera.live)
        # Colour and depth of different moments would give a false pose.
        if not camera.fresh:
            return self._hold(elapsed_s) if elapsed_s <= MAX_GAP_S else self._interrupt(corrupted=False)
        if not contiguous or elapsed_s > MAX_GAP_S:
            self._odometry.interrupt()
        self._tracked_ns = frame.stamp_ns
        estimate = self._odometry.step(frame.rgb, frame.depth_m, frame.intrinsics, hands, elapsed_s)
        self._reading = Reading(estimate, self._odometry.fault if estimate else NOT_TRACKED)
        return self._reading

    def accept(self) -> Reading:
        """Trust the last pose as that of a new world, which something else has located."""
        self._reading = Reading(self._odometry.accept())
        return self._reading

    def _interrupt(self, corrupted: bool) -> Reading:
        self._odometry.interrupt(corrupted)
        self._reading = Reading(None, NOT_LIVE)
        return self._reading

    def _hold(self, duration_s: float) -> Reading:
        """The last pose, widened by how far the head may have moved since."""
        if not self._reading.estimate:
            return self._reading
        return Reading(widened(self._reading.estimate, unseen_motion(duration_s)), self._odometry.fault, fresh=False)


class ExternalSource:
    """Checks each frame's own `head`."""

    def __init__(self) -> None:
        self._stamp_ns: int | None = None  # of the last valid pose
        self._pose = np.eye(4)
        self._stuck = StuckPoseDetector()

    def step(self, frame: Frame, hands: np.ndarray, camera: CameraHealth) -> Reading:
        if not frame.head:
            causes = frame.placement.faults if frame.placement else ()
            return Reading(None, causes[0] if causes else NO_POSE, new_origin=True)
        pose, covariance = frame.head
        if not is_rigid(pose):
            return Reading(None, INVALID_POSE, new_origin=True)
        if not _is_covariance(covariance):
            return Reading(None, INVALID_COVARIANCE, new_origin=True)
        contiguous = is_contiguous(self._stamp_ns, frame.stamp_ns)
        jumped = contiguous and is_jump(self._pose, pose, frame.stamp_ns - (self._stamp_ns or 0))
        self._stamp_ns = frame.stamp_ns
        self._pose = pose.copy()
        if jumped:
            return Reading(None, JUMPED, new_origin=True)
        if stuck_s := self._stuck.step(frame, pose, hands):
            return Reading(widened(frame.head, unseen_motion(stuck_s)), STUCK, fresh=False)
        return Reading(frame.head, fresh=camera.live, new_origin=not contiguous)


def is_rigid(pose: np.ndarray) -> bool:
    if np.shape(pose) != (4, 4) or not np.isfinite(pose).all():
        return False
    rotation = pose[:3, :3]
    return bool(abs(rotation @ rotation.T - np.eye(3)).max() < MAX_ROTATION_ERROR and np.linalg.det(rotation) > 0)


def _is_covariance(covariance: np.ndarray) -> bool:
    if np.shape(covariance) != (6, 6) or not np.isfinite(covariance).all():
        return False
    variances = np.linalg.eigvalsh(covariance + covariance.T)
    return bool(variances[0] >= -MAX_ROUNDING_ERROR * variances[-1])
