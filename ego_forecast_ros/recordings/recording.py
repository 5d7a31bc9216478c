"""Open any kind of recording."""

import math
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import TypeVar

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.head.locator import Locator
from ego_forecast_ros.images.depth_unit import NearViewCheck
from ego_forecast_ros.recordings.bags.locating import placed_without_tf
from ego_forecast_ros.recordings.bags.storage import is_bag
from ego_forecast_ros.recordings.folder import read_folder
from ego_forecast_ros.recordings.frame_rate import UNUSED_FPS_NOTE, check_fps
from ego_forecast_ros.recordings.report import Report
from ego_forecast_ros.recordings.video import read_video
from ego_forecast_ros.settings import BagTopics
from ego_forecast_ros.support.timing import NS_PER_S

Item = TypeVar("Item")


class Recording(Iterator[Frame]):
    """Frames, and a `report` of what was skipped or lost, which is complete once they have all been read."""

    def __init__(self, frames: Iterator[Frame], report: Report) -> None:
        self.report = report
        self._frames = frames
        self._near_view = NearViewCheck()
        self._peeked = self._read()  # so that an unreadable recording fails when it is opened

    def __next__(self) -> Frame:
        frame = self._peeked or self._read()
        self._peeked = None
        if frame is None:
            raise StopIteration
        return frame

    def is_empty(self) -> bool:
        """Valid until the first frame is taken."""
        return self._peeked is None

    def _read(self) -> Frame | None:
        frame = next(self._frames, None)
        if frame is None:
            self.report.finish()
            self._near_view.finish(self.report.name)
        elif frame.depth_m is not None:
            self._near_view.doubts(frame.depth_m)
        return frame


def open_recording(
    path: str | PathLike[str],
    topics: BagTopics | None = None,
    start_s: float = 0,
    duration_s: float = math.inf,
    fps: float | None = None,
    locator: Locator | None = None,
) -> Recording:
    """Return the frames of a bag, RGB-D folder or video. A recording without one good frame fails here, at once.

    `fps` is the rate of a folder whose images are named by their index. `locator` places the frames by a bag's TF.
    """
    if fps is not None:
        check_fps(fps)
    path = Path(path).expanduser()
    if not path.exists():
        raise EgoForecastError(f"{path} does not exist")
    report = Report(str(path))
    frames = _read_frames(path, topics or BagTopics(), start_s, fps, report, locator)
    stamped = ((frame.stamp_ns, frame) for frame in frames)
    recording = Recording(within(stamped, start_s, duration_s), report)
    if recording.is_empty():
        where = f" from {start_s:g} s on" if start_s else ""
        raise EgoForecastError(f"{path} holds no frames{where}")
    return recording


def within(stamped: Iterable[tuple[int, Item]], start_s: float, duration_s: float) -> Iterator[Item]:
    """Yield `duration_s` of items, from `start_s` after the first. Where stamps jump back, no time passes."""
    start_ns = round(start_s * NS_PER_S)
    end_ns = (start_s + duration_s) * NS_PER_S
    elapsed_ns = 0
    previous_ns = None
    for stamp_ns, item in stamped:
        if previous_ns is not None:
            elapsed_ns += max(stamp_ns - previous_ns, 0)
        previous_ns = stamp_ns
        if elapsed_ns >= end_ns:
            return
        if elapsed_ns >= start_ns:
            yield item


def _read_frames(
    path: Path, topics: BagTopics, start_s: float, fps: float | None, report: Report, locator: Locator | None
) -> Iterator[Frame]:
    if path.is_dir() and not is_bag(path):
        return placed_without_tf(read_folder(path, report, fps), locator)
    if fps:
        report.note(UNUSED_FPS_NOTE)
    if is_bag(path):
        from ego_forecast_ros.recordings.bags.frames import read_bag  # rosbags is slow to import

        return read_bag(path, topics, report, round(start_s * NS_PER_S), locator)
    return placed_without_tf(read_video(path, report), locator)
