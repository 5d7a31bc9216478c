"""Pair each forecast with its outcome: the path that the palm then took, estimated wherever it was out of view."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ego_forecast_ros.support.timing import FUTURE_STEPS, MAX_GAP_S, NS_PER_S, STEP_HZ, STEP_NS, is_contiguous
from ego_forecast_ros.support.windows import Window, resample
from ego_forecast_ros.trajectories.types import error_draws

# A five-point quadratic Savitzky-Golay filter, so that the sensor's noise is not learned.
SMOOTHING_KERNEL = np.array([-3, 12, 17, 12, -3]) / 35
MARGIN_STEPS = len(SMOOTHING_KERNEL) // 2
# The times after a forecast at which the track is sampled: its steps, and the filter's margin at each end.
SAMPLE_OFFSETS_NS = np.arange(1 - MARGIN_STEPS, FUTURE_STEPS + 1 + MARGIN_STEPS) * STEP_NS
SMOOTHING_MATRIX = np.array([np.pad(SMOOTHING_KERNEL, (step, FUTURE_STEPS - 1 - step)) for step in range(FUTURE_STEPS)])
UNIT_ERRORS = error_draws(200)

# The columns of a track's row.
POSITION = slice(0, 3)  # measured, or taken from the latest forecast while the hand is hidden
SAMPLED_ERROR = slice(3, 6)  # drawn from that forecast's covariance; zero while the hand is seen
HIDDEN = 6  # 1 or 0
ROW_LENGTH = 7

Forecast = TypeVar("Forecast")


class Outcome(NamedTuple):
    """Each row is a future step. Where the hand was hidden, its last forecast stands in for the measurement."""

    smoothed_m: np.ndarray  # (30, 3)
    sampled_m: np.ndarray  # (30, 3), as measured; where hidden, a random sample of that last forecast's distribution
    seen: np.ndarray  # (30,) bool
    residuals_m: np.ndarray  # (seen steps, 3): measured minus smoothed


class Outcomes(Generic[Forecast]):
    """One hand's pending forecasts, and its recent track.

    Outcomes that leave the view are kept. They are the large motions, and without them the regions would be too small.
    """

    def __init__(self) -> None:
        span_steps = len(SAMPLE_OFFSETS_NS) + MAX_GAP_S * STEP_HZ
        self._track = Window(np.array([span_steps]))
        self._pending: deque[tuple[int, Forecast]] = deque()
        self._latest: tuple[int, np.ndarray, np.ndarray] | None = None
        self._unit_error: np.ndarray | None = None  # drawn once each time that the hand disappears
        self._rng = np.random.default_rng(0)

    def clear(self) -> None:
        self._track.clear()
        self._pending.clear()
        self._latest = None

    def set_latest(self, stamp_ns: int, positions_m: np.ndarray, factors_m: np.ndarray) -> None:
        """Record the newest forecast and its covariances' factors, which stand in for the hand if it disappears."""
        self._latest = (stamp_ns, positions_m, factors_m)
        self._unit_error = None

    def add_pending(self, stamp_ns: int, forecast: Forecast) -> None:
        self._pending.append((stamp_ns, forecast))

    def step(self, stamp_ns: int, palm_m: np.ndarray) -> Iterator[tuple[Forecast, Outcome]]:
        """Take the present palm, NaN if hidden, and yield each pending forecast whose horizon has passed."""
        if len(self._track.stamps_ns) and not is_contiguous(int(self._track.stamps_ns[-1]), stamp_ns):
            self.clear()
        row = np.zeros(ROW_LENGTH)
        if math.isnan(palm_m[0]):
            row[POSITION], row[SAMPLED_ERROR] = self._impute(stamp_ns)
            row[HIDDEN] = 1
        else:
            row[POSITION] = palm_m
        self._track.push(stamp_ns, row)

        while self._pending and stamp_ns - self._pending[0][0] >= SAMPLE_OFFSETS_NS[-1]:
            made_ns, forecast = self._pending.popleft()
            rows = resample(self._track.stamps_ns, self._track.rows, made_ns + SAMPLE_OFFSETS_NS)
            if not np.isnan(rows).any():
                yield forecast, _outcome(rows)

    def _impute(self, stamp_ns: int) -> tuple[np.ndarray, np.ndarray]:
        """A hidden palm's position by the latest forecast, and a sample of its error; NaN without a forecast."""
        if self._latest is None:
            return np.full(3, np.nan), np.full(3, np.nan)
        made_ns, positions_m, factors_m = self._latest
        if self._unit_error is None:
            self._unit_error = UNIT_ERRORS[self._rng.integers(len(UNIT_ERRORS))]
        elapsed_steps = round((stamp_ns - made_ns) * STEP_HZ / NS_PER_S)
        index = min(max(elapsed_steps, 1), FUTURE_STEPS) - 1
        return positions_m[index], factors_m[index] @ self._unit_error


def _outcome(rows: np.ndarray) -> Outcome:
    """From the track's rows at SAMPLE_OFFSETS_NS."""
    smoothed_m = SMOOTHING_MATRIX @ rows[:, POSITION]
    steps = rows[MARGIN_STEPS:-MARGIN_STEPS]
    positions_m = steps[:, POSITION]
    seen = steps[:, HIDDEN] < 0.5  # the flag has been interpolated
    return Outcome(
        smoothed_m=smoothed_m,
        sampled_m=positions_m + steps[:, SAMPLED_ERROR],
        seen=seen,
        residuals_m=(positions_m - smoothed_m)[seen],
    )
