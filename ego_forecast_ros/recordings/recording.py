"""Open any kind of recording."""

import math
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import TypeVar

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.recordings.bags.storage import is_bag
from ego_forecast_ros.recordings.folder import read_folder
from ego_forecast_ros.recordings.report import Report
from ego_forecast_ros.recordings.video import read_video
from ego_forecast_ros.settings import BagTopics
from ego_forecast_ros.support.timing import NS_PER_S

Item = TypeVar("Item")


class Recording(Iterator[Frame]):
    """Frames, and a `report` of what was skipped or lost, which is complete once they have all been read."""

    def __init__(self, frames: Iterator[Frame], report: Report) -> None:
        self.report, self._frames = report, frames
        self._first: Frame | None = None
        self._first = next(self, None)

    def __next__(self) -> Frame:
        frame, self._first = self._first or next(self._frames, None), None
        if frame is None:
            self.report.finish()
            raise StopIteration
        return frame

    def is_empty(self) -> bool:
        return self._first is None


def open_recording(
    path: str | PathLike[str], topics: BagTopics | None = None, start_s: float = 0, duration_s: float = math.inf
) -> Recording:
    """Return the frames of a bag, RGB-D folder or video. A recording without one good frame fails here, at once."""
    path = Path(path).expanduser()
    if not path.exists():
        raise EgoForecastError(f"{path} does not exist")
    report = Report(str(path))
    if is_bag(path):
        from ego_forecast_ros.recordings.bags.frames import read_bag  # rosbags is slow to import

        frames = read_bag(path, topics or BagTopics(), report, round(start_s * NS_PER_S))
    else:
        frames = read_folder(path, report) if path.is_dir() else read_video(path, report)
    recording = Recording(within(((frame.stamp_ns, frame) for frame in frames), start_s, duration_s), report)
    if recording.is_empty():
        raise EgoForecastError(f"{path} holds no frames" + (f" from {start_s:g} s on" if start_s else ""))
    return recording


def within(stamped: Iterable[tuple[int, Item]], start_s: float, duration_s: float) -> Iterator[Item]:
    """The items from `start_s` after the first. Where stamps jump back, no time passes."""
    elapsed_ns, previous_ns = 0, None
    for stamp_ns, item in stamped:
        elapsed_ns, previous_ns = elapsed_ns + (0 if previous_ns is None else max(stamp_ns - previous_ns, 0)), stamp_ns
        if elapsed_ns >= (start_s + duration_s) * NS_PER_S:
            return
        if elapsed_ns >= round(start_s * NS_PER_S):
            yield item
