"""Ground truth: from the built-in scene, or from motion capture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.moments import Moment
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


class Captured:
    def __init__(self, sources: TruthSources, recording: Path) -> None:
        self._head = _read_track(sources.truth_head, recording, parse_mount(sources.mount))
        self._hands = [
            _read_track(name, recording) if name else None for name in (sources.truth_left, sources.truth_right)
        ]
        self.matched = 0
        self.description = (
            "ground truth from motion capture"
            if any(self._hands)
            else f"{LATER_SEEN}, placed by the head's ground truth"
        )

    def apply(self, moment: Moment) -> None:
        head, palms_m = self._head.at(moment.stamp_ns), None
        self.matched += head is not None
        if any(self._hands):
            hands = [track and track.at(moment.stamp_ns) for track in self._hands]
            palms_m = [hand.pose[:3, 3] if hand else np.full(3, np.nan) for hand in hands]
        into_true_world(moment, head.pose if head else None, palms_m)


def into_true_world(moment: Moment, true_T_camera: np.ndarray | None, palms_m: Sequence[np.ndarray] | None) -> None:
    """Each forecast is placed by the camera at its own moment, so only the drift within its past counts against it."""
    if moment.world_T_camera is None or true_T_camera is None:
        moment.paths_m = np.full_like(moment.paths_m, np.nan)
    else:
        true_T_world = true_T_camera @ invert(moment.world_T_camera)
        moment.paths_m = transform(true_T_world, moment.paths_m)
        moment.covariances_m2 = true_T_world[:3, :3] @ moment.covariances_m2 @ true_T_world[:3, :3].T
    moment.world, moment.world_T_camera = TRUE_WORLD, true_T_camera
    moment.true_palms_m = None if palms_m is None else np.array(palms_m)


def _read_track(name: str, recording: Path, body_T_camera: np.ndarray | None = None) -> PoseTrack:
    track, path, topics = PoseTrack(body_T_camera, kept=math.inf), Path(name).expanduser(), []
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
