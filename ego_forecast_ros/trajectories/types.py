"""A forecast of both palms, and the reasons for having none."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from ego_forecast_ros.timing import FUTURE_STEPS, OFFSETS_S

HAND_NAMES = ("left", "right")
# Squared Mahalanobis distance that holds 95% of a Gaussian, by dimension.
CHI2_95 = {2: 5.991, 3: 7.815}


class TrackState(IntEnum):
    """Only FORECAST carries a position. None of the others means that the space is clear."""

    FORECAST = 1
    WARMING_UP = 2  # seen, but not yet for long enough
    NOT_SEEN = 3
    NO_DEPTH = 4  # seen, but with no depth on the palm
    ODOMETRY_LOST = 5
    STALE = 6  # frames have stopped arriving

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True, eq=False)
class Trajectories:
    """Index 0 is the left hand and 1 the right.

    A hand's rows are NaN unless its state is FORECAST, and beyond the horizon of a `paper` model.
    """

    states: tuple[TrackState, ...]
    positions_m: np.ndarray = field(default_factory=lambda: np.full((2, FUTURE_STEPS, 3), np.nan))
    covariances_m2: np.ndarray = field(default_factory=lambda: np.full((2, FUTURE_STEPS, 3, 3), np.nan))
    offsets_s: np.ndarray = field(default_factory=OFFSETS_S.copy)
