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


class _Forecast(NamedTuple):
    stamp_ns: int
    frame: str
    points: np.ndarray


class ForecastClient:
    """Give `update` each `trajectories` message. Another thread may call `at` meanwhile."""

    def __init__(self, max_age_s: float = DEFAULT_MAX_AGE_S) -> None:
        self._max_age_s = max_age_s
        self._latest: _Forecast | None = None

    def update(self, cloud: Any) -> None:
        self._latest = _Forecast(stamp_of(cloud), cloud.header.frame_id, points_from_cloud(cloud).copy())

    def at(self, hand: str, time_ns: int, now_ns: int | None = None) -> HandState:
        """Raise NoForecastError unless the forecast covers `time_ns` and, if `now_ns` is given, is recent."""
        if hand not in HAND_NAMES:
            raise EgoForecastError(f"hand must be 'left' or 'right', got {hand!r}")
        forecast = self._latest  # read once, because `update` may replace it
        if forecast is None:
            raise NoForecastError("no forecast has arrived")
        points = forecast.points[HAND_NAMES.index(hand)]
        state = TrackState(points["state"][0])
        if not state.has_forecast:
            raise NoForecastError(f"the {hand} hand has no forecast: {state.label}")
        if now_ns is not None:
            age_s = (now_ns - forecast.stamp_ns) / NS_PER_S
            if age_s > self._max_age_s:
                raise NoForecastError(f"the forecast has expired: it is {age_s:.2f} s old")
        offset_s = (time_ns - forecast.stamp_ns) / NS_PER_S
        return interpolate_hand(points, offset_s, forecast.frame)


def interpolate_hand(points: np.ndarray, offset_s: float, frame: str) -> HandState:
    """Interpolate one hand's points linearly, `offset_s` after the forecast's stamp."""
    points = points[~np.isnan(points["x"])]
    if not len(points):
        raise NoForecastError("the hand has no forecast")
    times_s = points["offset_s"].astype(np.float64)
    if not 0 <= offset_s <= times_s[-1]:
        problem = "has expired" if offset_s > 0 else "is later than that; do the clocks agree?"
        raise NoForecastError(f"the forecast {problem} (it covers 0 to {times_s[-1]:.2f} s, not {offset_s:.2f})")

    positions_m = positions_of(points)
    # The first point is a measurement, whose noise is not motion, so it takes the velocity of the second.
    future_velocities_m_s = np.gradient(positions_m[1:], times_s[1:], axis=0)
    velocities_m_s = np.concatenate([future_velocities_m_s[:1], future_velocities_m_s])

    after = min(int(np.searchsorted(times_s, offset_s, "right")), len(times_s) - 1)
    before = after - 1
    fraction = (offset_s - times_s[before]) / (times_s[after] - times_s[before])

    def blend(values: np.ndarray) -> np.ndarray:
        return (1 - fraction) * values[before] + fraction * values[after]

    return HandState(blend(positions_m), blend(velocities_m_s), blend(covariances_of(points)), frame)
