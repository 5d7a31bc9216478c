"""What each format's reader returns."""

from typing import NamedTuple

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.support.timing import NS_PER_S

MAX_SAMPLES = 1_500_000  # twelve hours at 30 Hz, or three at 120 Hz
MAX_TIME_S = 2**31 - 1  # of a ROS stamp
TIME_OUT_OF_RANGE = f"its times must be finite and within {MAX_TIME_S} s of zero; are they in another unit?"


class RawLog(NamedTuple):
    """In the tracker's own axes. NaN means not tracked."""

    stamps_ns: np.ndarray  # (N,) int64
    world_T_head: np.ndarray | None  # (N, 4, 4); None if the head was not recorded
    palms_m: np.ndarray  # (N, 2, 3)
    axes: str | None = None  # if the file states them
    is_cut_short: bool = False


def stamps_from_seconds(times_s: np.ndarray) -> np.ndarray:
    times_s = times_s.astype(np.float64)
    if not (abs(times_s) <= MAX_TIME_S).all():
        raise EgoForecastError(TIME_OUT_OF_RANGE)
    return np.round(times_s * NS_PER_S).astype(np.int64)
