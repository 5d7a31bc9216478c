"""Count and time the frames that the node processes."""

import math
import time
from collections import deque
from statistics import median

from ego_forecast_ros.trajectories.types import TrackState

TIMED_FRAMES = 100  # about three seconds
AGED_FRAMES = 30  # about one second


class Counters:
    """One thread adds frames while another reads."""

    def __init__(self) -> None:
        self.processed = 0
        self.with_forecast = 0
        self.rejected = 0
        self._track_ms: deque[float] = deque(maxlen=TIMED_FRAMES)
        self._stamp_ages_s: deque[float] = deque(maxlen=AGED_FRAMES)
        self._rate_start_s = time.monotonic()
        self._rate_start_count = 0

    def add(self, states: tuple[TrackState, ...], track_ms: float, stamp_age_s: float) -> None:
        self.processed += 1
        if any(state.has_forecast for state in states):
            self.with_forecast += 1
        self._track_ms.append(track_ms)
        self._stamp_ages_s.append(stamp_age_s)

    def take_rate_hz(self) -> float:
        """Frames processed per second, since the last call."""
        now_s = time.monotonic()
        count = self.processed
        rate_hz = (count - self._rate_start_count) / (now_s - self._rate_start_s)
        self._rate_start_s = now_s
        self._rate_start_count = count
        return rate_hz

    @property
    def track_ms(self) -> float:
        return median(self._track_ms.copy()) if self._track_ms else math.nan

    @property
    def stamp_age_s(self) -> float | None:
        """How far the stamps are behind the node's clock when their forecasts go out."""
        return median(self._stamp_ages_s.copy()) if self._stamp_ages_s else None
