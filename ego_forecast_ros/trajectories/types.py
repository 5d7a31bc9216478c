"""A forecast of both palms, and the reasons for having none."""

import math
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from ego_forecast_ros.support.faults import Fault
from ego_forecast_ros.support.timing import FUTURE_STEPS, OFFSETS_S

HAND_NAMES = ("left", "right")
# Squared Mahalanobis distance that holds 95% of a Gaussian, by dimension.
CHI2_95 = {2: 5.991, 3: 7.815}
# The 95% region in 3D reaches this many standard deviations along each of its axes.
REGION_SIGMAS = math.sqrt(CHI2_95[3])
MISS_FRACTION = 0.05  # the fraction of outcomes that a region should miss
# The increments of the R2 low-discrepancy sequence: the plastic number to the powers -1 and -2.
R2_INCREMENTS = (0.7548777, 0.5698403)


class TrackState(IntEnum):
    """Only FORECAST, BRIDGED and TOO_NEAR carry a position. In any other state the hand may be anywhere."""

    FORECAST = 1
    WARMING_UP = 2  # seen, but not yet for long enough
    NOT_SEEN = 3
    NO_DEPTH = 4  # seen, but with no depth on the palm
    ODOMETRY_LOST = 5
    STALE = 6  # frames have stopped arriving
    BRIDGED = 7  # forecast, but the palm's depth is carried over a brief hole
    NOT_ANCHORED = 8  # forecast, but not yet placed in the robot's frame
    TOO_NEAR = 9  # forecast, but the palm is inside the sensor's minimum range and its depth comes from its size

    @property
    def has_forecast(self) -> bool:
        return self in (TrackState.FORECAST, TrackState.BRIDGED, TrackState.TOO_NEAR)

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True, eq=False)
class Trajectories:
    """Index 0 is the left hand and 1 the right.

    A hand's rows are NaN unless its state `has_forecast`, and beyond the horizon of a `paper` model.
    """

    states: tuple[TrackState, ...]
    positions_m: np.ndarray = field(default_factory=lambda: np.full((2, FUTURE_STEPS, 3), np.nan))
    covariances_m2: np.ndarray = field(default_factory=lambda: np.full((2, FUTURE_STEPS, 3, 3), np.nan))
    offsets_s: np.ndarray = field(default_factory=OFFSETS_S.copy)
    faults: tuple[Fault, ...] = ()  # of the camera or the pose; with any, the forecast cannot show a zone to be clear


def squared_mahalanobis(errors: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Of errors (..., D) under covariances (..., D, D), whose leading axes broadcast.

    An error lies in the 95% region if this is at most `CHI2_95[D]`.
    """
    columns = errors[..., None]
    # NumPy 1 takes a right-hand side with one axis fewer than the matrices for a stack of vectors.
    columns = columns[(None,) * (covariances.ndim - columns.ndim)]
    return (columns * np.linalg.solve(covariances, columns)).sum((-2, -1))


def mean_radii_m(covariances_m2: np.ndarray) -> np.ndarray:
    """The radii of spheres with the same volume as the 95% regions of covariances (..., 3, 3)."""
    with np.errstate(invalid="ignore"):
        return REGION_SIGMAS * np.linalg.det(covariances_m2) ** (1 / 6)


def error_draws(count: int) -> np.ndarray:
    """Evenly spread sample errors (count, 3), to be multiplied by a covariance's factor. 95% lie in its region.

    Most real errors are small and a few are large, so the lengths are exponential rather than Gaussian.
    """
    index = np.arange(count)
    z = 2 * (index * R2_INCREMENTS[0] % 1) - 1
    azimuth_rad = 2 * np.pi * index * R2_INCREMENTS[1]
    ring_radius = np.sqrt(1 - z**2)
    directions = np.column_stack([ring_radius * np.cos(azimuth_rad), ring_radius * np.sin(azimuth_rad), z])
    quantiles = (index + 0.5) / count
    lengths = REGION_SIGMAS * np.log1p(-quantiles) / np.log(MISS_FRACTION)
    return directions * lengths[:, None]
