"""Read one tracked body's poses from a TUM file or a topic, without the poses that only fill its dropouts."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.geometry.poses import Estimate
from ego_forecast_ros.head.external import MAX_POSE_GAP_NS, PoseTrack
from ego_forecast_ros.messages.images import stamp_of
from ego_forecast_ros.messages.poses import POSE_KINDS, decode_pose
from ego_forecast_ros.recordings.bags.reader import open_log
from ego_forecast_ros.recordings.bags.storage import is_bag
from ego_forecast_ros.recordings.report import Report
from ego_forecast_ros.recordings.tum import read_tum
from ego_forecast_ros.support.timing import NS_PER_S

# Two poses are compared by where they put these points: the body's origin, and points at a hand's distance from it.
PROBE_DISTANCE_M = 0.5
PROBE_POINTS_M = np.vstack([PROBE_DISTANCE_M * np.eye(3, 4), np.ones(4)])  # homogeneous, one in each column
MAX_COORDINATE = 1e12  # larger is a tracker's word for "lost", in any unit of length
# A body that is really at rest starts and stops gradually. A pose that a tracker holds through a dropout does not.
MAX_ACCELERATION_M_S2 = 10.0
RESOLUTION_M = 0.002  # allows for positions that are rounded to a millimetre
PLACEHOLDER_JUMP_M = 0.2  # a constant pose this far from the last one is a placeholder, such as all zeros

StampedPose = tuple[int, np.ndarray | None]


class TruthTrack:
    """Poses in time order. Those that the tracker marked as invalid, or filled with a placeholder, are NaN."""

    def __init__(self, name: str, stamped_poses: Iterable[StampedPose]) -> None:
        by_stamp = dict(stamped_poses)
        stamps_ns = sorted(by_stamp)
        times_s = np.array([stamp_ns / NS_PER_S for stamp_ns in stamps_ns])
        poses = np.array([_or_nan(by_stamp[stamp_ns]) for stamp_ns in stamps_ns]).reshape(-1, 4, 4)
        is_held, is_placeholder = _find_dropouts(times_s, poses)
        poses[is_placeholder] = np.nan
        kept = np.flatnonzero(~is_held)
        self.name = name
        self.times_s = times_s[kept]
        self._stamps_ns = [stamps_ns[index] for index in kept]
        self._poses = poses[kept]
        if np.isnan(self._poses).all():
            raise EgoForecastError(
                f"{name} has no valid pose; each needs a finite position and a unit quaternion, such as 0 0 0 1"
            )

    def as_pose_track(self, body_T_camera: np.ndarray | None = None) -> PoseTrack:
        """For scoring, by the same rules as a live external pose."""
        track = PoseTrack(body_T_camera, kept=math.inf)
        for stamp_ns, pose in zip(self._stamps_ns, self._poses, strict=True):
            track.add(stamp_ns, None if np.isnan(pose[0, 0]) else Estimate(pose))
        return track

    def sample(self, times_s: np.ndarray) -> np.ndarray:
        """Poses (N, 4, 4), NaN in a dropout. This has no speed limit, so it also reads a track in the wrong units.

        Neighbouring matrices are blended, which is close enough to a rotation for checking the track.
        """
        last = len(self.times_s) - 1
        after = np.searchsorted(self.times_s, times_s).clip(0, last)
        before = np.where(self.times_s[after] > times_s, after - 1, after).clip(0, last)
        gaps_s = self.times_s[after] - self.times_s[before]
        weights = (times_s - self.times_s[before]) / np.where(gaps_s > 0, gaps_s, np.inf)
        poses = self._poses[before] + weights[:, None, None] * (self._poses[after] - self._poses[before])
        is_inside = (self.times_s[0] <= times_s) & (times_s <= self.times_s[-1])
        poses[~is_inside | (gaps_s > MAX_POSE_GAP_NS / NS_PER_S)] = np.nan
        return poses


def read_truth_track(source: str, recording: Path) -> TruthTrack:
    """`source` is a TUM file, or a pose topic in the recording."""
    path = Path(source).expanduser()
    if path.is_file():
        return TruthTrack(source, read_tum(path))
    topics = []
    if is_bag(recording):
        with open_log(recording, Report(str(recording))) as log:
            topics = [topic for topic, kind in log.types.items() if kind.replace("/msg/", "/") in POSE_KINDS]
            if source in topics:
                messages = (logged.message for logged in log.messages(source))
                estimates = ((stamp_of(message), decode_pose(message)) for message in messages)
                return TruthTrack(source, ((stamp_ns, found.pose if found else None) for stamp_ns, found in estimates))
    raise EgoForecastError(
        f"{source} is neither a file nor a pose topic in {recording} (it has: {', '.join(topics) or 'none'})"
    )


def pose_distances_m(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One length for both the translation and the rotation between poses (..., 4, 4): the probes' RMS distance."""
    offsets_m = (first - second) @ PROBE_POINTS_M
    return np.sqrt(np.square(offsets_m).sum(-2).mean(-1))


def _or_nan(pose: np.ndarray | None) -> np.ndarray:
    is_valid = pose is not None and abs(pose).max() < MAX_COORDINATE
    return np.asarray(pose) if is_valid else np.full((4, 4), np.nan)


def _find_dropouts(times_s: np.ndarray, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flag the poses that repeat the last one measured, and those that are a placeholder.

    Both come as a run of identical poses, and are told from a body at rest by how the run begins and ends.
    """
    is_held = np.zeros(len(poses), bool)
    is_placeholder = np.zeros(len(poses), bool)
    valid = np.flatnonzero(~np.isnan(poses[:, 0, 0]))
    steps_m = pose_distances_m(poses[valid[1:]], poses[valid[:-1]])
    changes = np.flatnonzero(steps_m > 0)
    if not len(changes):
        return is_held, is_placeholder  # a body that never moves, such as a camera on a stand
    limits_m = RESOLUTION_M + MAX_ACCELERATION_M_S2 * np.diff(times_s[valid]) ** 2 / 2
    is_abrupt = steps_m[changes] > limits_m[changes]
    is_jump = steps_m[changes] > PLACEHOLDER_JUMP_M

    # Each change ends one run and begins the next. The first run is judged by its end alone.
    runs = np.split(valid, changes + 1)
    begins_abruptly = np.append(False, is_abrupt)
    ends_abruptly = np.append(is_abrupt, True)  # a track that is frozen until its end never came back
    is_far_off = np.append(is_jump[0], is_jump)
    for index, run in enumerate(runs):
        is_at_origin = not poses[run[0], :3, 3].any()
        if is_far_off[index] and (len(run) > 1 or is_at_origin):
            is_placeholder[run] = True
        elif begins_abruptly[index] or ends_abruptly[index]:
            is_held[run[1:]] = True
    return is_held, is_placeholder
