"""Read recorded head and hand motion: 30 Hz, in a world whose y axis is up."""

from pathlib import Path

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.geometry.poses import look_at
from ego_forecast_ros.support.npz import NpzReader, open_npz
from ego_forecast_ros.support.timing import STEP_HZ

UP = np.array([0.0, 1.0, 0.0])
MAX_SAMPLES = 12 * 3600 * STEP_HZ  # twelve hours, which take 240 MB
SPACING_TOLERANCE_S = 2e-3
MAX_COORDINATE_M = 1e7


def read_motion(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """Return palms (N, 2, 3), NaN where untracked, and world_T_head (N, 4, 4) if the head was recorded."""
    with open_npz(path, "a motion recording with `t` and `hands`") as npz:
        times_s = npz.rows("t", (), MAX_SAMPLES).astype(np.float64)
        if not np.isfinite(times_s).all() or not np.allclose(np.diff(times_s), 1 / STEP_HZ, atol=SPACING_TOLERANCE_S):
            raise EgoForecastError(f"`t` must be in seconds, evenly spaced at {STEP_HZ} Hz")
        palms_m = _coordinates(npz, "hands", (len(times_s), 2, 3))
        if not np.isfinite(palms_m).all(2).any():
            raise EgoForecastError("no hand is ever tracked")
        if "world_T_head" not in npz:
            return palms_m, None
        return palms_m, _coordinates(npz, "world_T_head", (len(times_s), 4, 4))


def still_head(palms_m: np.ndarray, distance_m: float, pitch_rad: float, yaw_rad: float) -> np.ndarray:
    """For recordings without a head: poses (N, 4, 4) of a camera that looks down at the hands' mean position."""
    centre_m = np.nanmean(palms_m, (0, 1))
    back = np.array([np.sin(yaw_rad) * np.cos(pitch_rad), np.sin(pitch_rad), np.cos(yaw_rad) * np.cos(pitch_rad)])
    return np.tile(look_at(centre_m + distance_m * back, centre_m, UP), (len(palms_m), 1, 1))


def _coordinates(npz: NpzReader, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """An infinity means untracked, as NaN does."""
    values = npz.numbers(name, shape).astype(np.float64, copy=False)
    values[np.isinf(values)] = np.nan
    if (values > MAX_COORDINATE_M).any() or (values < -MAX_COORDINATE_M).any():
        raise EgoForecastError(f"`{name}` must be in metres, within {MAX_COORDINATE_M:g} of the origin")
    return values
