"""Ground truth: from the built-in scene, or from motion capture."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.frame_record import FrameRecord
from ego_forecast_ros.geometry.poses import Estimate, invert, transform
from ego_forecast_ros.head.external import PoseTrack, parse_mount
from ego_forecast_ros.messages.images import stamp_of
from ego_forecast_ros.messages.poses import POSE_KINDS, decode_pose
from ego_forecast_ros.recordings.bags.reader import open_log
from ego_forecast_ros.recordings.bags.storage import is_bag
from ego_forecast_ros.recordings.report import Report
from ego_forecast_ros.recordings.tum import read_tum
from ego_forecast_ros.settings import NO_MOUNT

TRUE_WORLD = "ground truth"
MOTION_CAPTURE = "ground truth from motion capture"
LATER_SEEN = "where the hand was later seen, which covers only hands still in view"


@dataclass(frozen=True)
class TruthSources:
    """Each is a TUM file, a pose topic in the recording, or empty."""

    truth_head: str = ""
    truth_left: str = ""
    truth_right: str = ""
    mount: str = NO_MOUNT

    def __post_init__(self) -> None:
        parse_mount(self.mount)
        if (self.truth_left or self.truth_right) and not self.truth_head:
            raise EgoForecastError("true hands need --truth-head too, which ties their frame to the camera")


class MotionCapture:
    def __init__(self, sources: TruthSources, recording: Path) -> None:
        self._head = _read_track(sources.truth_head, recording, parse_mount(sources.mount))
        hand_sources = sources.truth_left, sources.truth_right
        self._hands = [_read_track(source, recording) if source else None for source in hand_sources]
        self.matched_frames = 0
        self.description = MOTION_CAPTURE if any(self._hands) else f"{LATER_SEEN}, placed by the head's ground truth"

    def apply(self, record: FrameRecord) -> None:
        head = self._head.at(record.stamp_ns)
        self.matched_frames += head is not None
        palms_m = np.array([_position_at(track, record.stamp_ns) for track in self._hands])
        move_to_true_world(record, head.pose if head else None, palms_m if any(self._hands) else None)


def move_to_true_world(record: FrameRecord, true_T_camera: np.ndarray | None, palms_m: np.ndarray | None) -> None:
    """Each forecast is placed by the camera's true pose at its stamp, so earlier drift does not count against it."""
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


def _position_at(track: PoseTrack | None, stamp_ns: int) -> np.ndarray:
    estimate = track.at(stamp_ns) if track else None
    return estimate.pose[:3, 3] if estimate else np.full(3, np.nan)


def _read_track(name: str, recording: Path, body_T_camera: np.ndarray | None = None) -> PoseTrack:
    track = PoseTrack(body_T_camera, kept=math.inf)
    path = Path(name).expanduser()
    topics = []
    if path.is_file():
        for stamp_ns, pose in read_tum(path):
            track.add(stamp_ns, None if pose is None else Estimate(pose))
        return track
    if is_bag(recording):
        with open_log(recording, Report(str(recording))) as log:
            topics = [topic for topic, kind in log.kinds.items() if kind.replace("/msg/", "/") in POSE_KINDS]
            if name in topics:
                for logged in log.messages(name):
                    track.add(stamp_of(logged.message), decode_pose(logged.message))
                return track
    raise EgoForecastError(
        f"{name} is neither a file nor a pose topic in {recording} (it has: {', '.join(topics) or 'none'})"
    )
