"""Read recorded head and hand motion: 30 Hz, in a world whose y axis is up."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.geometry.poses import look_at
from ego_forecast_ros.support.timing import STEP_HZ

UP = np.array([0.0, 1.0, 0.0])


def read_motion(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """Return palms (N, 2, 3), NaN where untracked, and world_T_head (N, 4, 4) if the head was recorded."""
    try:
        with np.load(path) as data:
            times_s, palms_m = data["t"], data["hands"].astype(np.float64)
            world_T_head = data["world_T_head"].astype(np.float64) if "world_T_head" in data else None
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise EgoForecastError(f"{path} is not a motion recording with `t` and `hands`: {error}") from error
    if palms_m.shape != (len(times_s), 2, 3) or not np.isfinite(palms_m).any():
        raise EgoForecastError(f"{path}: `hands` must be (N, 2, 3) with a tracked hand, got {palms_m.shape}")
    if world_T_head is not None and world_T_head.shape != (len(times_s), 4, 4):
        raise EgoForecastError(f"{path}: `world_T_head` must be (N, 4, 4), got {world_T_head.shape}")
    if not np.allclose(np.diff(times_s), 1 / STEP_HZ, atol=2e-3):
        raise EgoForecastError(f"{path}: `t` must be in seconds, evenly spaced at {STEP_HZ} Hz")
    return palms_m, world_T_head


def still_head(palms_m: np.ndarray, distance_m: float, pitch_rad: float, yaw_rad: float) -> np.ndarray:
    """For recordings without a head: poses (N, 4, 4) of a camera that looks down at the hands' mean position."""
    centre_m = np.nanmean(palms_m, (0, 1))
    back = np.array([np.sin(yaw_rad) * np.cos(pitch_rad), np.sin(pitch_rad), np.cos(yaw_rad) * np.cos(pitch_rad)])
    return np.tile(look_at(centre_m + distance_m * back, centre_m, UP), (len(palms_m), 1, 1))
