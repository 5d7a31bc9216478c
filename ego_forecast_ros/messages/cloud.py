"""The layout of the `trajectories` topic, a PointCloud2 with a row per hand: now, then 30 steps."""

from typing import Any

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.support.timing import FUTURE_STEPS, OFFSETS_S
from ego_forecast_ros.trajectories.types import TrackState, Trajectories

COVARIANCE_FIELDS = ("cov_xx", "cov_xy", "cov_xz", "cov_yy", "cov_yz", "cov_zz")
FLOAT_FIELDS = ("x", "y", "z", "offset_s", *COVARIANCE_FIELDS, "u", "v")
POINT = np.dtype([*((name, "<f4") for name in FLOAT_FIELDS), ("state", "<u4")])
SHAPE = (2, 1 + FUTURE_STEPS)
UPPER_ROWS, UPPER_COLUMNS = np.triu_indices(3)  # of the entries in COVARIANCE_FIELDS

# Where each group of FLOAT_FIELDS lies in a point.
POSITION = slice(0, 3)
OFFSET = 3
COVARIANCE = slice(4, 10)
PIXEL = slice(10, 12)


def pack_points(trajectories: Trajectories, palms_m: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Return POINT records. `pixels` is (2, 31, 2). The current palm takes the first step's covariance."""
    points = np.empty(SHAPE, POINT)
    floats = points.view("<f4").reshape(*SHAPE, -1)
    future = floats[:, 1:]
    future[..., POSITION] = trajectories.positions_m
    future[..., OFFSET] = OFFSETS_S
    future[..., COVARIANCE] = trajectories.covariances_m2[..., UPPER_ROWS, UPPER_COLUMNS]
    current = floats[:, 0]
    current[:, POSITION] = np.where(np.isnan(trajectories.positions_m[:, 0]), np.nan, palms_m)
    current[:, OFFSET] = 0
    current[:, COVARIANCE] = future[:, 0, COVARIANCE]
    floats[..., PIXEL] = pixels
    points["state"] = np.array(trajectories.states)[:, None]
    return points


def points_from_cloud(cloud: Any) -> np.ndarray:
    """Return a message's (2, 31) POINT records, which hold the current palms and pixel positions too."""
    field_names = tuple(field.name for field in cloud.fields)
    if field_names != POINT.names or (cloud.height, cloud.width) != SHAPE:
        raise EgoForecastError("this PointCloud2 is not from ego_forecast's `trajectories` topic")
    return np.frombuffer(cloud.data, POINT).reshape(SHAPE)


def trajectories_from_cloud(cloud: Any) -> Trajectories:
    """Turn a `trajectories` message, from rclpy or rosbags, back into the Python type."""
    points = points_from_cloud(cloud)[:, 1:]
    states = tuple(TrackState(state) for state in points["state"][:, 0])
    return Trajectories(states, positions_of(points), covariances_of(points))


def positions_of(points: np.ndarray) -> np.ndarray:
    return np.stack([points[axis] for axis in "xyz"], -1).astype(np.float64)


def covariances_of(points: np.ndarray) -> np.ndarray:
    covariances_m2 = np.empty((*points.shape, 3, 3))
    for name, row, column in zip(COVARIANCE_FIELDS, UPPER_ROWS, UPPER_COLUMNS, strict=True):
        covariances_m2[..., row, column] = points[name]
        covariances_m2[..., column, row] = points[name]
    return covariances_m2
