"""Ground truth: from the built-in scene, or from motion capture."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.frame_record import FrameRecord
from ego_forecast_ros.evaluation.truth_agreement import Observer
from ego_forecast_ros.evaluation.truth_diagnosis import Tracks, check_truth
from ego_forecast_ros.evaluation.truth_tracks import TruthTrack, read_truth_track
from ego_forecast_ros.geometry.poses import invert, transform
from ego_forecast_ros.head.external import MAX_POSE_GAP_NS, parse_mount
from ego_forecast_ros.settings import NO_MOUNT
from ego_forecast_ros.support.timing import NS_PER_S
from ego_forecast_ros.trajectories.types import HAND_NAMES

TRUE_WORLD = "ground truth"
MOTION_CAPTURE = "ground truth from motion capture"
LATER_SEEN = "where the hand was later seen, which covers only hands still in view"


@dataclass(frozen=True)
class TruthSources:
    """Each source is a TUM file, a pose topic in the recording, or empty."""

    truth_head: str = ""
    truth_left: str = ""
    truth_right: str = ""
    mount: str = NO_MOUNT

    def __post_init__(self) -> None:
        parse_mount(self.mount)
        if (self.truth_left or self.truth_right) and not self.truth_head:
            raise EgoForecastError("true hands need --truth-head too, which ties their frame to the camera")


class _Body:
    """Looks up one tracked body in each frame, and counts the frames in which its truth drops out."""

    def __init__(self, label: str, track: TruthTrack, body_T_camera: np.ndarray | None = None) -> None:
        self.label = label
        self.track = track
        self.dropouts = 0
        self._poses = track.as_pose_track(body_T_camera)

    def pose_at(self, stamp_ns: int) -> np.ndarray | None:
        estimate = self._poses.at(stamp_ns)
        self.dropouts += estimate is None
        return estimate.pose if estimate else None


class MotionCapture:
    """Call `apply` on each of a recording's frames, and then `check`."""

    def __init__(self, tracks: Tracks) -> None:
        self._tracks = tracks
        self._head = _Body("head", tracks.head, tracks.head_T_camera)
        self._hands = {
            hand: _Body(f"{HAND_NAMES[hand]} palm", track) for hand, track in enumerate(tracks.hands) if track
        }
        self._observer = Observer()
        self._frames = 0
        self._frames_without_camera = 0  # with a forecast, but without the pose that it was made from
        self._first_s = math.inf
        self._last_s = -math.inf
        self.description = MOTION_CAPTURE if self._hands else f"{LATER_SEEN}, placed by the head's ground truth"

    @classmethod
    def read(cls, sources: TruthSources, recording: Path) -> "MotionCapture":
        head = read_truth_track(sources.truth_head, recording)
        names = sources.truth_left, sources.truth_right
        hands = [read_truth_track(name, recording) if name else None for name in names]
        return cls(Tracks(head, hands, parse_mount(sources.mount)))

    def apply(self, record: FrameRecord) -> None:
        """Move the record into the truth's world, and attach the true palms."""
        self._frames += 1
        self._frames_without_camera += record.lacks_camera_pose
        self._first_s = min(self._first_s, record.stamp_ns / NS_PER_S)
        self._last_s = max(self._last_s, record.stamp_ns / NS_PER_S)
        self._observer.add(record)
        palms_m = np.full((2, 3), np.nan)
        for hand, body in self._hands.items():
            pose = body.pose_at(record.stamp_ns)
            if pose is not None:
                palms_m[hand] = pose[:3, 3]
        move_to_true_world(record, self._head.pose_at(record.stamp_ns), palms_m if self._hands else None)

    def check(self) -> list[str]:
        """Raise if the truth cannot be that of this recording. Otherwise return the report's notes on it."""
        bodies = [self._head, *self._hands.values()]
        for body in bodies:
            self._check_clock(body.track)
        seen = self._observer.observations()
        if seen is None and self._frames_without_camera:
            raise EgoForecastError("placing recorded forecasts by the true head needs the node's `odom` topic too")
        notes = [] if seen is None else check_truth(seen, self._tracks)
        for body in bodies:
            if body.dropouts == self._frames:
                raise EgoForecastError(
                    f"{body.track.name} has no usable pose at any frame; its poses must be valid, in metres, "
                    f"and at most {MAX_POSE_GAP_NS / NS_PER_S} s apart"
                )
        return self._dropout_notes(bodies) + notes

    def _check_clock(self, track: TruthTrack) -> None:
        first_s, last_s = track.times_s[[0, -1]]
        if last_s < self._first_s or first_s > self._last_s:
            raise EgoForecastError(
                f"{track.name} runs from {first_s:.1f} to {last_s:.1f} s, and the frames from {self._first_s:.1f} to "
                f"{self._last_s:.1f} s; most likely it is on another clock, or its stamps are not in seconds"
            )

    def _dropout_notes(self, bodies: list[_Body]) -> list[str]:
        missing = {f"the true {body.label}": body.dropouts for body in bodies}
        missing["the node's `odom`"] = self._frames_without_camera
        if self._hands:
            missing |= {
                f"the true {name} palm": self._frames for hand, name in enumerate(HAND_NAMES) if hand not in self._hands
            }
        return [
            f"{what} is missing in {count} of {self._frames} frames ({count / self._frames:.1%}); "
            "whatever needs it there is left out of the 3D scores, for every method"
            for what, count in missing.items()
            if count
        ]


def move_to_true_world(record: FrameRecord, true_T_camera: np.ndarray | None, palms_m: np.ndarray | None) -> None:
    """Each forecast is placed by the camera's true pose at its stamp, so earlier drift does not count against it."""
    record.is_unplaced = true_T_camera is None or record.lacks_camera_pose
    if record.world_T_camera is None or true_T_camera is None:
        record.paths_m = np.full_like(record.paths_m, np.nan)
    else:
        true_T_world = true_T_camera @ invert(record.world_T_camera)
        rotation = true_T_world[:3, :3]
        record.paths_m = transform(true_T_world, record.paths_m)
        record.covariances_m2 = rotation @ record.covariances_m2 @ rotation.T
    record.world_frame = TRUE_WORLD
    record.world_T_camera = true_T_camera
    record.true_palms_m = palms_m
