"""Hold forecasts until what happened is known, including a guess at what happened out of view."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ego_forecast_ros.support.timing import FUTURE_STEPS, MAX_GAP_S, NS_PER_S, STEP_HZ, STEP_NS, is_contiguous
from ego_forecast_ros.support.windows import Window, resample
from ego_forecast_ros.trajectories.types import error_draws

# A centred quadratic fit, so that the sensor's noise is not learned.
SMOOTHING = np.array([-3, 12, 17, 12, -3]) / 35
SMOOTH = np.array([np.roll(np.pad(SMOOTHING, (0, FUTURE_STEPS - 1)), step) for step in range(FUTURE_STEPS)])
WANTED_NS = np.arange(-1, FUTURE_STEPS + 3) * STEP_NS
DRAWS = error_draws(200)

Forecast = TypeVar("Forecast")


class Outcome(NamedTuple):
    """Rows are steps ahead. Where the hand was hidden, its last forecast stands in."""

    palm_m: np.ndarray  # (30, 3), smoothed
    plausible_m: np.ndarray  # as observed; where hidden, drawn at random from that last forecast's region
    seen: np.ndarray  # (30,) bool
    noise_m: np.ndarray  # (seen, 3): what smoothing removed


class Outcomes(Generic[Forecast]):
    """One hand's. The large motions are the ones that leave the view, so dropping them would flatter the forecasts."""

    def __init__(self) -> None:
        self._track = Window(np.array([len(WANTED_NS) + MAX_GAP_S * STEP_HZ]))
        self._waiting: deque[tuple[int, Forecast]] = deque()
        self._latest: tuple[int, np.ndarray, np.ndarray] | None = None
        self._draw: np.ndarray | None = None
        self._rng = np.random.default_rng(0)

    def clear(self) -> None:
        self._track.clear()
        self._waiting.clear()
        self._latest = None

    def expect(self, stamp_ns: int, positions_m: np.ndarray, factors_m: np.ndarray) -> None:
        """Note the newest forecast, and its covariances' factors, in case the hand now disappears."""
        self._latest, self._draw = (stamp_ns, positions_m, factors_m), None

    def hold(self, stamp_ns: int, forecast: Forecast) -> None:
        self._waiting.append((stamp_ns, forecast))

    def step(self, stamp_ns: int, palm_m: np.ndarray) -> Iterator[tuple[Forecast, Outcome]]:
        """Take the palm now, and yield each held forecast whose second has passed."""
        if len(self._track.stamps_ns) and not is_contiguous(int(self._track.stamps_ns[-1]), stamp_ns):
            self.clear()
        row = np.zeros(7)
        if math.isnan(palm_m[0]):
            row[:6], row[6] = self._guess(stamp_ns), 1
        else:
            row[:3] = palm_m
        self._track.push(stamp_ns, row)
        while self._waiting and stamp_ns - self._waiting[0][0] >= WANTED_NS[-1]:
            made_ns, forecast = self._waiting.popleft()
            rows = resample(self._track.stamps_ns, self._track.rows, made_ns + WANTED_NS)
            if not np.isnan(rows).any():
                path_m, middle = SMOOTH @ rows[:, :3], rows[2:-2]
                seen = middle[:, 6] < 0.5
                yield forecast, Outcome(path_m, middle[:, :3] + middle[:, 3:6], seen, (middle[:, :3] - path_m)[seen])

    def _guess(self, stamp_ns: int) -> np.ndarray:
        if self._latest is None:
            return np.full(6, np.nan)
        made_ns, positions_m, factors_m = self._latest
        if self._draw is None:
            self._draw = DRAWS[self._rng.integers(len(DRAWS))]
        step = min(max(round((stamp_ns - made_ns) * STEP_HZ / NS_PER_S), 1), FUTURE_STEPS) - 1
        return np.concatenate([positions_m[step], factors_m[step] @ self._draw])
