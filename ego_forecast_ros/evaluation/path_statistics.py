"""Running statistics of palm forecasts and their baselines, in memory that does not grow with the recording."""

from typing import Any

import numpy as np

from ego_forecast_ros.evaluation.baselines import DAMPED, FORECAST, METHODS
from ego_forecast_ros.evaluation.bootstrap import BlockSums, with_interval
from ego_forecast_ros.evaluation.metrics import ade, displacement_errors, fde, ratio
from ego_forecast_ros.support.timing import FUTURE_STEPS, OFFSETS_S, to_steps
from ego_forecast_ros.trajectories.types import CHI2_95, MISS_FRACTION, mean_radii_m, squared_mahalanobis

HORIZONS_S = (0.1, 0.5, 1.0)
HORIZON_INDICES = np.array(to_steps(HORIZONS_S)) - 1  # into a forecast's steps
ERROR_BIN_EDGES = np.geomspace(1e-4, 10, 501)  # 2.3% apart, which is the precision of a baseline's radius
# By probability, the squared Mahalanobis distance that holds that much of a 3D Gaussian.
CHI2_QUANTILES = {0.2: 1.005, 0.5: 2.366, 0.8: 4.642, 0.9: 6.251, 0.95: CHI2_95[3], 0.99: 11.345}


class PathStatistics:
    """The errors of every method on the same samples. A sample is one hand in one frame."""

    def __init__(self) -> None:
        self.samples = 0
        self.missed = 0
        self._errors = BlockSums(len(METHODS) + 1, FUTURE_STEPS)  # the last row counts the outcomes
        self._histograms = np.zeros((len(METHODS), len(HORIZONS_S), len(ERROR_BIN_EDGES)), int)
        self._regions = _RegionStatistics()

    def add(self, time_s: float, paths: np.ndarray, outcome: np.ndarray, covariances: np.ndarray | None) -> None:
        """Score each method's path (methods, 30, D) against the outcome (30, D), which is NaN where unknown.

        Where the forecast is NaN it takes the worst baseline's error and is outside its region, so missing never pays.
        """
        has_outcome = ~np.isnan(outcome[:, 0])
        has_forecast = ~np.isnan(paths[0, :, 0])
        errors = displacement_errors(paths, outcome)
        errors[0] = np.where(has_forecast, errors[0], errors[1:].max(0))
        self.samples += 1
        self.missed += not has_forecast.any()
        self._errors.add(time_s, np.vstack([np.where(has_outcome, errors, 0), has_outcome]))

        horizons = np.flatnonzero(has_outcome[HORIZON_INDICES])
        bins = np.searchsorted(ERROR_BIN_EDGES[:-1], errors[:, HORIZON_INDICES[horizons]])
        self._histograms[np.arange(len(METHODS))[:, None], horizons, bins] += 1
        if covariances is not None:
            self._regions.add(time_s, paths[0, HORIZON_INDICES], outcome[HORIZON_INDICES], covariances[HORIZON_INDICES])

    def summary(self) -> dict[str, Any] | None:
        """The `world` or `image` part of a report."""
        if not self.samples:
            return None
        return {
            "samples": self.samples,
            "missed": self.missed,
            "rows": [row for horizon in range(len(HORIZONS_S)) for row in self._rows(horizon)],
            "by_horizon": self._errors_by_horizon(),
            "over_time": self._errors_over_time(),
            "calibration": self._regions.calibration() if self._regions.has_outcomes() else None,
        }

    def _rows(self, horizon: int) -> list[dict[str, Any]]:
        sums = self._errors.resampled()[..., : HORIZON_INDICES[horizon] + 1]
        errors, outcomes = sums[:, :-1], sums[:, -1:]
        final = fde(errors, outcomes)
        average = np.where(np.isnan(final), np.nan, ade(errors, outcomes))  # only if an outcome reaches the horizon
        damped = average[:, METHODS.index(DAMPED)]
        best = average[:, 1:].min(1)  # chosen afresh in each resample, so the interval allows for the choice
        rows = []
        for index, method in enumerate(METHODS):
            row = {
                "horizon_s": HORIZONS_S[horizon],
                "method": method,
                "outcomes": int(outcomes[0, 0, -1]),
                "outcome_steps": int(outcomes[0, 0].sum()),  # what `ade` averages over
                "ade": with_interval(average[:, index]),
                "fde": with_interval(final[:, index]),
                "ade_over_damped": with_interval(ratio(average[:, index], damped)),
                "ade_over_best": with_interval(ratio(average[:, index], best)),
            }
            if self._regions.has_outcomes():
                is_forecast = method == FORECAST
                row |= self._regions.figures(horizon) if is_forecast else _best_sphere(self._histograms[index, horizon])
            rows.append(row)
        return rows

    def _errors_by_horizon(self) -> dict[str, list[float]]:
        total = self._errors.sums.sum(0)
        mean_errors = ratio(total[:-1], total[-1])
        return {"x": OFFSETS_S.tolist(), **dict(zip(METHODS, mean_errors.tolist(), strict=True))}

    def _errors_over_time(self) -> dict[str, list[float]]:
        last_block = np.flatnonzero(self._errors.sums[:, -1].any(1))[-1]
        blocks = self._errors.sums[: last_block + 1]
        middles_s = self._errors.block_s * (np.arange(len(blocks)) + 0.5)
        averages = ade(blocks[:, :-1], blocks[:, -1:])
        return {"x": middles_s.tolist(), **dict(zip(METHODS, averages.T.tolist(), strict=True))}


class _RegionStatistics:
    """How often the forecast's regions held the outcome, and how large they were, at each horizon."""

    def __init__(self) -> None:
        self._sums = BlockSums(4, len(HORIZONS_S))  # covered outcomes, outcomes, radii, forecasts
        self._forecasts = np.zeros(len(HORIZONS_S))
        self._within_quantiles = np.zeros((len(HORIZONS_S), len(CHI2_QUANTILES)))

    def add(self, time_s: float, forecast_m: np.ndarray, outcome_m: np.ndarray, covariances_m2: np.ndarray) -> None:
        """Each array has a row for each horizon."""
        errors_m = forecast_m - outcome_m
        has_outcome = ~np.isnan(outcome_m[:, 0])
        has_both = ~np.isnan(errors_m[:, 0])
        squared_distances = np.full(len(HORIZONS_S), np.inf)
        squared_distances[has_both] = squared_mahalanobis(errors_m[has_both], covariances_m2[has_both])
        radii_m = np.where(has_both, mean_radii_m(covariances_m2), 0)
        self._sums.add(time_s, np.array([squared_distances <= CHI2_95[3], has_outcome, radii_m, has_both]))
        self._forecasts += has_both
        self._within_quantiles += squared_distances[:, None] <= list(CHI2_QUANTILES.values())

    def has_outcomes(self) -> bool:
        return bool(self._sums.sums.any())

    def figures(self, horizon: int) -> dict[str, Any]:
        covered, outcomes, radii_m, forecasts = self._sums.resampled()[..., horizon].T
        return {"coverage": with_interval(ratio(covered, outcomes)), "radius": with_interval(ratio(radii_m, forecasts))}

    def calibration(self) -> dict[str, list[float]]:
        """For each stated probability, the fraction of outcomes inside. Missed forecasts are left out."""
        fractions = ratio(self._within_quantiles, self._forecasts[:, None])
        curves = {f"{horizon_s:g} s": row for horizon_s, row in zip(HORIZONS_S, fractions.tolist(), strict=True)}
        return {"x": list(CHI2_QUANTILES), **curves}


def _best_sphere(histogram: np.ndarray) -> dict[str, Any]:
    """A baseline states no region, so it is given the one sphere that, in hindsight, holds 95% of its errors."""
    cumulative = histogram.cumsum()
    total = cumulative[-1]
    edge = np.searchsorted(cumulative, (1 - MISS_FRACTION) * total)
    coverage = ratio(cumulative[edge], total)
    radius_m = ERROR_BIN_EDGES[edge] if total else np.nan
    return {"coverage": with_interval(np.array([coverage])), "radius": with_interval(np.array([radius_m]))}
