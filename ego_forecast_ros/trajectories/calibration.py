"""Size 95% regions from a model's own recent errors, for models that cannot tell how wrong they are."""

import math
from array import array
from collections import deque

import numpy as np

from ego_forecast_ros.support.timing import FUTURE_STEPS, NS_PER_S, STEP_HZ
from ego_forecast_ros.trajectories.types import CHI2_95

REMEMBERED_ERRORS = 3600  # per step: a minute of both hands
# Until outcomes say otherwise a region spans arm's reach. They must outnumber these imagined ones 19 to 1.
PRIOR_RADIUS_M, PRIOR_ERRORS = 1.0, 6
REFRESH_FRAMES = 10
MIN_RADIUS_M = 0.005


class ErrorCalibration:
    """Spheres that held 95% of recent outcomes. Only hands that stay in view have an outcome."""

    def __init__(self) -> None:
        self._pending: deque[tuple[int, np.ndarray]] = deque()
        self._errors_m = [array("d", [PRIOR_RADIUS_M] * PRIOR_ERRORS) for _ in range(FUTURE_STEPS)]
        self._radii_m: np.ndarray = np.full(FUTURE_STEPS, PRIOR_RADIUS_M)
        self._frames = 0

    def forget_pending(self, hand: int) -> None:
        for _, forecast_m in self._pending:
            forecast_m[hand] = np.nan

    def step(self, stamp_ns: int, palms_m: np.ndarray, positions_m: np.ndarray) -> np.ndarray:
        """Score earlier forecasts against palms (2, 3), and return covariances for the new one (2, 30, 3)."""
        pending, self._pending, now_m = self._pending, deque(), palms_m.tolist()
        for made_ns, forecast_m in pending:
            step = round((stamp_ns - made_ns) * STEP_HZ / NS_PER_S)
            if made_ns < stamp_ns and step <= FUTURE_STEPS:
                self._pending.append((made_ns, forecast_m))
                if step:
                    errors_m = map(math.dist, forecast_m[:, step - 1].tolist(), now_m)
                    self._errors_m[step - 1].extend(filter(math.isfinite, errors_m))
        self._pending.append((stamp_ns, positions_m.copy()))
        self._frames += 1
        if self._frames % REFRESH_FRAMES == 0:
            radii_m = np.array([_trim_to_radius(errors_m) for errors_m in self._errors_m])
            # A slow camera leaves some steps without outcomes; they borrow from the next that has them.
            scored = np.flatnonzero([len(errors_m) > PRIOR_ERRORS for errors_m in self._errors_m])
            following = np.searchsorted(scored, np.arange(FUTURE_STEPS))
            self._radii_m = np.append(radii_m[scored], PRIOR_RADIUS_M)[following].clip(MIN_RADIUS_M)
        variances_m2 = np.where(np.isnan(positions_m[..., 0]), np.nan, self._radii_m**2 / CHI2_95[3])
        return variances_m2[..., None, None] * np.eye(3)


def _trim_to_radius(errors_m: "array[float]") -> float:
    """Drop the oldest errors, and return what 95% of the rest lie within."""
    del errors_m[:-REMEMBERED_ERRORS]
    rank = math.ceil(0.95 * (len(errors_m) - 1))
    return float(np.partition(np.asarray(errors_m), rank)[rank])
