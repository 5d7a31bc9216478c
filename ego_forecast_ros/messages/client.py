"""Ask where a hand will be at any moment, on the clock of the camera's stamps."""

from typing import Any, NamedTuple

import numpy as np

from ego_forecast_ros.errors import EgoForecastError, NoForecastError
from ego_forecast_ros.messages.cloud import covariances_of, points_from_cloud, positions_of
from ego_forecast_ros.messages.images import stamp_of
from ego_forecast_ros.support.timing import NS_PER_S
from ego_forecast_ros.trajectories.types import HAND_NAMES, TrackState

DEFAULT_MAX_AGE_S = 0.35


class HandState(NamedTuple):
    position_m: np.ndarray
    velocity_m_s: np.ndarray
    covariance_m2: np.ndarray
    frame: str


class ForecastClient:
    """Give `update` each `trajectories` message. Another thread may call `at` meanwhile."""

    def __init__(self, max_age_s: float = DEFAULT_MAX_AGE_S) -> None:
        self._max_age_s = max_age_s
        self._latest: tuple[int, str, np.ndarray] | None = None

    def update(self, cloud: Any) -> None:
        self._latest = (
            stamp_of(cloud),
            cloud.header.frame_id,
            points_from_cloud(cloud).copy(),
        )

    def at(self, hand: str, time_ns: int, now_ns: int | None = None) -> HandState:
        """Raise NoForecastError unless the forecast covers `time_ns` and, if `now_ns` is given, is recent."""
        if hand not in HAND_NAMES:
            raise EgoForecastError(f"hand must be 'left' or 'right', got {hand!r}")
        if (latest := self._latest) is None:
            raise NoForecastError("no forecast has arrived")
        stamp_ns, frame, points = latest[0], latest[1], latest[2][HAND_NAMES.index(hand)]
        if not (state := TrackState(points["state"][0])).has_forecast:
            raise NoForecastError(f"the {hand} hand has no forecast: {state.label}")
        if now_ns is not None and (age_s := (now_ns - stamp_ns) / NS_PER_S) > self._max_age_s:
            raise NoForecastError(f"the forecast has expired: it is {age_s:.2f} s old")
        points = points[~np.isnan(points["x"])]
        times_s, offset_s = points["offset_s"].astype(np.float64), (time_ns - stamp_ns) / NS_PER_S
        if not 0 <= offset_s <= times_s[-1]:
            why = "has expired" if offset_s > 0 else "is later than that; do the clocks agree?"
            raise NoForecastError(f"the forecast {why} (it covers 0 to {times_s[-1]:.2f} s, not {offset_s:.2f})")
        path_m = positions_of(points)
        # The first point is a measurement, whose noise is not motion.
        velocities_m_s = np.gradient(path_m[1:], times_s[1:], axis=0)[[0, *range(len(path_m) - 1)]]
        before = min(int(np.searchsorted(times_s, offset_s, "right")), len(times_s) - 1) - 1
        share = (offset_s - times_s[before]) / (times_s[before + 1] - times_s[before])
        position_m, velocity_m_s, covariance_m2 = (
            (1 - share) * rows[before] + share * rows[before + 1]
            for rows in (path_m, velocities_m_s, covariances_of(points))
        )
        return HandState(position_m, velocity_m_s, covariance_m2, frame)
