"""Open a log of any format, with its axes made optical and its times, units and axes checked."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.geometry.poses import Estimate, look_at
from ego_forecast_ros.head.sources import MAX_ROTATION_ERROR
from ego_forecast_ros.recordings.logs.formats import EGODEX_SUFFIXES, TABLE_SUFFIXES
from ego_forecast_ros.recordings.logs.motion import read_motion_file
from ego_forecast_ros.recordings.logs.raw import MAX_TIME_S, TIME_OUT_OF_RANGE, RawLog
from ego_forecast_ros.recordings.logs.table import read_table
from ego_forecast_ros.recordings.recording import within
from ego_forecast_ros.settings import AXES, MAX_FPS, MIN_FPS, check_choice
from ego_forecast_ros.support.timing import FIRST_STAMP_NS, NS_PER_S
from ego_forecast_ros.tracked.axes import (
    MAX_PALM_RANGE_M,
    fitting_axes,
    misplacement_message,
    palm_directions,
    to_optical,
)
from ego_forecast_ros.tracked.sample import Sample
from ego_forecast_ros.tracked.screening import without_placeholders

MAX_COORDINATE_M = 1e7  # larger is a tracker's word for "lost"
LAST_ROW = (0, 0, 0, 1)
LAST_ROW_TOLERANCE = 1e-4  # a pose that was inverted in float32 is not exact
MIN_PALM_RANGE_M = 0.05  # from the head; typically nearer, and the columns are not what they claim
MAX_RATE_HZ = 5000  # no tracker is faster, so the times are in a larger unit than they claim
MAX_TYPICAL_SPEED_M_S = 3.0
# A log without a head gets one that keeps still, and looks down at the hands from here. Its world's y axis is up.
STAND_IN_OFFSET_M = np.array([0, 0.42, 0.42])
UP = np.array([0.0, 1.0, 0.0])
CUT_SHORT_NOTE = "its last line is cut short, and is left out"
NO_HEAD_NOTE = "it has no head pose, so a still head above the hands stands in"


@dataclass(frozen=True, eq=False)
class Log:
    """At the headset's own rate, with its gaps. The head has optical axes, and the world is right-handed."""

    stamps_ns: np.ndarray  # (N,) int64
    world_T_head: np.ndarray  # (N, 4, 4), NaN where not tracked
    palms_m: np.ndarray  # (N, 2, 3), NaN where not tracked
    notes: tuple[str, ...]
    is_partial: bool  # its end is lost
    has_head: bool = True  # if not, `world_T_head` is a stand-in

    def __iter__(self) -> Iterator[Sample]:
        for stamp_ns, pose, palms_m in zip(self.stamps_ns, self.world_T_head, self.palms_m, strict=True):
            yield Sample(int(stamp_ns), None if math.isnan(pose[0, 0]) else Estimate(pose), palms_m)

    def part(self, start_s: float, duration_s: float) -> Iterator[Sample]:
        return within(((sample.stamp_ns, sample) for sample in self), start_s, duration_s)


def read_log(path: str | PathLike[str], axes: str | None = None) -> Log:
    """Read a motion .npz, a CSV or an EgoDex episode. `axes` are those of a file that does not state its own."""
    if axes is not None:
        check_choice("axes", axes, AXES)
    path = Path(path).expanduser()
    if not path.is_file():
        raise EgoForecastError(f"{path} is not a regular file" if path.exists() else f"{path} does not exist")
    with np.errstate(all="ignore"):  # a damaged file may hold any numbers
        if path.suffix.lower() in TABLE_SUFFIXES:
            raw = read_table(path)
        elif path.suffix.lower() in EGODEX_SUFFIXES:
            from ego_forecast_ros.recordings.logs.egodex import read_egodex  # h5py is slow to import

            raw = read_egodex(path)
        else:
            raw = read_motion_file(path)
            axes = axes or AXES[0]
        try:
            return _checked(raw, raw.axes or axes)
        except EgoForecastError as error:
            raise EgoForecastError(f"{path}: {error}") from error


def _checked(raw: RawLog, axes: str | None) -> Log:
    kept = _thinned(raw.stamps_ns)
    stamps_ns = raw.stamps_ns[kept]
    notes = [CUT_SHORT_NOTE] if raw.is_cut_short else []
    if len(kept) < len(raw.stamps_ns):
        notes.append(f"{len(raw.stamps_ns) - len(kept)} samples repeat a time or exceed {MAX_FPS} Hz, and are left out")
    if stamps_ns.min() < 0:
        shift_ns = FIRST_STAMP_NS - stamps_ns.min()
        stamps_ns = stamps_ns + shift_ns
        notes.append(f"it has negative times, so {shift_ns / NS_PER_S:.9g} s is added to all")
        if stamps_ns.max() > MAX_TIME_S * NS_PER_S:
            raise EgoForecastError(TIME_OUT_OF_RANGE)
    palms_m = raw.palms_m[kept]
    palms_m = without_placeholders(np.where(abs(palms_m) < MAX_COORDINATE_M, palms_m, np.nan))
    if np.isnan(palms_m).all():
        raise EgoForecastError("no hand is ever tracked")
    if raw.world_T_head is None:
        _check_speed(stamps_ns, palms_m)
        _, palms_m = to_optical(axes or AXES[0], np.eye(4), palms_m)
        return Log(
            stamps_ns, _stand_in_head(palms_m), palms_m, (*notes, NO_HEAD_NOTE), raw.is_cut_short, has_head=False
        )
    world_T_head = _rigid_or_nan(raw.world_T_head[kept])
    _check_range(world_T_head, palms_m)
    if axes is None:
        fitting = fitting_axes(palm_directions(world_T_head, palms_m).mean(0))
        hint = f"; the hands fit {' or '.join(fitting)}" if fitting else ""
        raise EgoForecastError(f"name its axes with --axes, as one of {', '.join(AXES)}{hint}")
    world_T_head, palms_m = to_optical(axes, world_T_head, palms_m)
    if message := misplacement_message(axes, palm_directions(world_T_head, palms_m).mean(0)):
        raise EgoForecastError(message if raw.axes else f"{message}; name the axes with --axes")
    return Log(stamps_ns, world_T_head, palms_m, tuple(notes), raw.is_cut_short)


def _thinned(stamps_ns: np.ndarray) -> np.ndarray:
    """The indices of the samples to keep: the first in each period of the highest rate."""
    intervals_ns = np.diff(stamps_ns)
    intervals_ns = intervals_ns[intervals_ns != 0]
    if not len(intervals_ns):
        raise EgoForecastError("it needs samples at two or more times")
    interval_s = np.median(intervals_ns) / NS_PER_S
    if interval_s <= 0:
        raise EgoForecastError("its times run backwards; sort it by time")
    if not 1 / MAX_RATE_HZ <= interval_s <= 1 / MIN_FPS:
        raise EgoForecastError(
            f"its samples are {interval_s:.3g} s apart, and the rate must be {MIN_FPS} to {MAX_RATE_HZ} Hz; "
            "are its times in another unit?"
        )
    periods = stamps_ns // (NS_PER_S // MAX_FPS)
    return np.flatnonzero(np.append(True, np.diff(periods) != 0))


def _rigid_or_nan(poses: np.ndarray) -> np.ndarray:
    poses = np.where((abs(poses) < MAX_COORDINATE_M).all((1, 2), keepdims=True), poses, 0)
    rotations = poses[:, :3, :3]
    errors = abs(rotations @ rotations.swapaxes(1, 2) - np.eye(3)).max((1, 2))
    is_affine = abs(poses[:, 3] - LAST_ROW).max(1) < LAST_ROW_TOLERANCE
    is_rigid = (errors < MAX_ROTATION_ERROR) & (np.linalg.det(rotations) > 0) & is_affine
    if not is_rigid.any():
        raise EgoForecastError(
            "the head never has a valid pose: a unit quaternion, or a rotation with the position in its last column"
        )
    poses[:, 3] = LAST_ROW
    poses[~is_rigid] = np.nan
    return poses


def _check_range(world_T_head: np.ndarray, palms_m: np.ndarray) -> None:
    ranges_m = np.linalg.norm(palms_m - world_T_head[:, None, :3, 3], axis=2)
    if np.isnan(ranges_m).all():
        raise EgoForecastError("the head and a hand are never tracked together")
    range_m = np.nanmedian(ranges_m)
    if not MIN_PALM_RANGE_M <= range_m <= MAX_PALM_RANGE_M:
        raise EgoForecastError(
            f"its palms are typically {range_m:.3g} from the head; both must be in metres, and in one world frame"
        )


def _check_speed(stamps_ns: np.ndarray, palms_m: np.ndarray) -> None:
    """Without a head to measure from, only their speed tells that the palms are not in metres."""
    speeds = np.linalg.norm(np.diff(palms_m, axis=0), axis=2) / abs(np.diff(stamps_ns)[:, None] / NS_PER_S)
    speeds = speeds[speeds > 0]
    if len(speeds) and speeds.mean() > MAX_TYPICAL_SPEED_M_S:
        raise EgoForecastError(f"its palms typically move {speeds.mean():.3g} a second; they must be in metres")


def _stand_in_head(palms_m: np.ndarray) -> np.ndarray:
    centre_m = np.nanmean(palms_m, (0, 1))
    return np.broadcast_to(look_at(centre_m + STAND_IN_OFFSET_M, centre_m, UP), (len(palms_m), 4, 4))
