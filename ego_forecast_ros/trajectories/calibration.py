"""Size the 95% regions from a model's recent errors, for models that give no calibrated covariance."""

import math
from array import array
from collections import deque

import numpy as np

from ego_forecast_ros.support.timing import FUTURE_STEPS, NS_PER_S, STEP_HZ
from ego_forecast_ros.trajectories.types import CHI2_95, MISS_FRACTION

MAX_ERRORS = 3600  # kept for each step: a minute of both hands
# Each step starts with a few errors as large as an arm's reach. Its region keeps that radius until real errors
# outnumber them 19 to 1.
PRIOR_RADIUS_M = 1.0
PRIOR_ERRORS = 6
REFRESH_FRAMES = 10
MIN_RADIUS_M = 0.005


class ErrorCalibration:
    """Spheres that held 95% of recent outcomes. Only hands that stay in view have an outcome."""

    def __init__(self) -> None:
        self._pending: deque[tuple[int, np.ndarray]] = deque()
        self._errors_m = [array("d", [PRIOR_RADIUS_M] * PRIOR_ERRORS) for _ in range(FUTURE_STEPS)]
        self._radii_m: np.ndarray = np.full(FUTURE_STEPS, PRIOR_RADIUS_M)
        self._frame_count = 0

    def forget_pending(self, hand: int) -> None:
        for _, forecast_m in self._pending:
            forecast_m[hand] = np.nan

    def step(self, stamp_ns: int, palms_m: np.ndarray, positions_m: np.ndarray) -> np.ndarray:
        """Score earlier forecasts against the palms (2, 3), and return covariances for the new forecast (2, 30, 3)."""
        self._score_pending(stamp_ns, palms_m.tolist())
        self._pending.append((stamp_ns, positions_m.copy()))
        self._frame_count += 1
        if self._frame_count % REFRESH_FRAMES == 0:
            self._refresh_radii()
        variances_m2 = np.where(np.isnan(positions_m[..., 0]), np.nan, self._radii_m**2 / CHI2_95[3])
        return variances_m2[..., None, None] * np.eye(3)

    def _score_pending(self, stamp_ns: int, palms_m: list[list[float]]) -> None:
        """Record each pending forecast's error at the step that it has reached, and drop those that have ended."""
        still_pending: deque[tuple[int, np.ndarray]] = deque()
        for made_ns, forecast_m in self._pending:
            step = round((stamp_ns - made_ns) * STEP_HZ / NS_PER_S)
            if made_ns >= stamp_ns or step > FUTURE_STEPS:
                continue
            still_pending.append((made_ns, forecast_m))
            if step > 0:
                errors_m = map(math.dist, forecast_m[:, step - 1].tolist(), palms_m)
                self._errors_m[step - 1].extend(filter(math.isfinite, errors_m))
        self._pending = still_pending

    def _refresh_radii(self) -> None:
        # A slow camera leaves some steps without outcomes. They take the radius of the next step that has some.
        radius_m = PRIOR_RADIUS_M
        for index in reversed(range(FUTURE_STEPS)):
            errors_m = self._errors_m[index]
            del errors_m[:-MAX_ERRORS]
            if len(errors_m) > PRIOR_ERRORS:
                radius_m = _percentile_95(np.array(errors_m))
            self._radii_m[index] = max(radius_m, MIN_RADIUS_M)


def _percentile_95(errors_m: np.ndarray) -> float:
    rank = math.ceil((1 - MISS_FRACTION) * (len(errors_m) - 1))
    return float(np.partition(errors_m, rank)[rank])
