"""Play frames in real time."""

import time
from collections.abc import Iterable, Iterator

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.support.timing import MAX_GAP_S, NS_PER_S


def paced(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Yield the frames at the pace of their stamps. Long gaps are shortened, and lost time is not made up."""
    due_s = time.monotonic()
    previous_ns = None
    for frame in frames:
        if previous_ns is not None:
            interval_s = (frame.stamp_ns - previous_ns) / NS_PER_S
            due_s += min(max(interval_s, 0), MAX_GAP_S)
        previous_ns = frame.stamp_ns
        now_s = time.monotonic()
        due_s = max(due_s, now_s)
        time.sleep(due_s - now_s)
        yield frame
