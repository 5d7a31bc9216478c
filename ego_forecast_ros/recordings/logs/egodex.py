"""EgoDex's HDF5 files: the camera's and each joint's pose at 30 Hz, from a Vision Pro."""

import math
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ego_forecast_ros.errors import EgoForecastError, brief
from ego_forecast_ros.recordings.logs.raw import RawLog, stamps_from_seconds
from ego_forecast_ros.trajectories.types import HAND_NAMES

RATE_HZ = 30
AXES = "optical"  # of its camera; its world is ARKit's, with y up
MAX_FRAMES = 3600 * RATE_HZ  # an episode lasts a few minutes at most
# OpenXR's palm is the middle of this bone.
PALM_JOINTS = ("MiddleFingerMetacarpal", "MiddleFingerKnuckle")
WRIST_JOINT = "Hand"
MIN_WRIST_CONFIDENCE = 0.5  # it is near 1 while a hand is tracked, and near 0 while its pose is guessed


def read_egodex(path: Path) -> RawLog:
    try:
        with h5py.File(path, "r") as file:
            world_T_camera = _rows(file, "transforms/camera", (4, 4))
            count = len(world_T_camera)
            palms_m = np.stack([_palm_m(file, hand, count) for hand in HAND_NAMES], axis=1)
    except Exception as error:  # on bad bytes, h5py raises errors that share no narrower base
        raise EgoForecastError(f"{path} is not an EgoDex episode: {brief(error)}") from error
    return RawLog(stamps_from_seconds(np.arange(count) / RATE_HZ), world_T_camera, palms_m, AXES)


def _palm_m(file: Any, hand: str, count: int) -> np.ndarray:
    joints_m = [_rows(file, f"transforms/{hand}{joint}", (4, 4), count)[:, :3, 3] for joint in PALM_JOINTS]
    palm_m = np.mean(joints_m, axis=0)
    if "confidences" in file:  # some episodes have none
        confidences = _rows(file, f"confidences/{hand}{WRIST_JOINT}", (), count)
        palm_m[confidences < MIN_WRIST_CONFIDENCE] = np.nan
    return palm_m


def _rows(file: Any, name: str, row_shape: tuple[int, ...], count: int | None = None) -> np.ndarray:
    """Read an array only once its header shows that it is small, and that it lies in this file."""
    array = file
    for part in name.split("/"):
        if not isinstance(array.get(part, getlink=True), h5py.HardLink):
            raise EgoForecastError(f"it has no `{name}`")
        array = array[part]
    if array.is_virtual or array.external:
        raise EgoForecastError(f"`{name}` is stored in another file")
    expected = (len(array) if count is None else count, *row_shape)
    if array.shape != expected or array.dtype.kind != "f":
        raise EgoForecastError(f"`{name}` must be {expected} floats, got {array.shape} {array.dtype}")
    if max(array.size, math.prod(array.chunks or ())) > MAX_FRAMES * math.prod(row_shape):
        raise EgoForecastError(f"`{name}` is over the limit of {MAX_FRAMES} frames")
    return array[()].astype(np.float64)
