"""Running sums of errors, in memory that does not grow with the recording."""

from collections import Counter
from typing import Any

import numpy as np

from ego_forecast_ros.support.timing import FUTURE_STEPS, OFFSETS_S, to_steps
from ego_forecast_ros.trajectories.baselines import DECAYS
from ego_forecast_ros.trajectories.types import CHI2_95, MISS_SHARE, mean_radii_m

FORECAST = "forecast"
METHODS = (FORECAST, *DECAYS)
HORIZONS_S = (0.1, 0.5, 1.0)
HORIZON_STEPS = np.array(to_steps(HORIZONS_S)) - 1
FIRST_BLOCK_S, MAX_BLOCKS = 2.0, 128
MIN_BLOCKS, RESAMPLES = 4, 400
ERROR_EDGES = np.geomspace(1e-4, 10, 501)
# Squared Mahalanobis distances that hold these shares of a 3D Gaussian.
LEVELS = {0.2: 1.005, 0.5: 2.366, 0.8: 4.642, 0.9: 6.251, 0.95: CHI2_95[3], 0.99: 11.345}


class Blocks:
    """Sums over stretches of time. Neighbouring samples are alike, so intervals resample whole stretches."""

    def __init__(self, *shape: int) -> None:
        self.block_s, self.sums = FIRST_BLOCK_S, np.zeros((MAX_BLOCKS, *shape))

    def add(self, time_s: float, values: np.ndarray) -> None:
        while time_s >= self.block_s * MAX_BLOCKS:
            self.sums = np.concatenate([self.sums[::2] + self.sums[1::2], np.zeros_like(self.sums[::2])])
            self.block_s *= 2
        self.sums[int(time_s / self.block_s)] += values

    def resampled(self) -> np.ndarray:
        """The total, and then its resamples if there are enough stretches for them."""
        used = self.sums[self.sums.reshape(MAX_BLOCKS, -1).any(1)]
        picks = np.ones((1, len(used)))
        if len(used) >= MIN_BLOCKS:
            picks = np.vstack([picks, np.random.default_rng(0).multinomial(len(used), picks[0] / len(used), RESAMPLES)])
        return np.tensordot(picks, used, 1)


def with_interval(values: np.ndarray) -> dict[str, Any]:
    """From a figure and its resamples, the figure and its 95% interval."""
    resamples = values[1:][np.isfinite(values[1:])]
    return {
        "value": float(values[0]),
        "interval": np.quantile(resamples, [0.025, 0.975]).tolist() if len(resamples) else None,
    }


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.nan)


class PathTally:
    """Errors of every method on the same samples."""

    def __init__(self) -> None:
        self.samples = self.missed = 0
        self._errors = Blocks(len(METHODS) + 1, FUTURE_STEPS)  # the last row counts outcomes
        self._regions = Blocks(4, len(HORIZONS_S))  # covered, outcomes, radii, forecasts
        self._histograms = np.zeros((len(METHODS), len(HORIZONS_S), len(ERROR_EDGES)), int)
        self._within = np.zeros((len(HORIZONS_S), len(LEVELS)))

    def add(self, time_s: float, paths: np.ndarray, outcome: np.ndarray, covariances: np.ndarray | None) -> np.ndarray:
        """Score each method's path (4, 30, D), and return the forecast's errors.

        Where the forecast is NaN it takes the worst baseline's error and is outside its region, so missing never pays.
        """
        misses, known = paths - outcome, ~np.isnan(outcome[:, 0])
        errors = np.sqrt(np.einsum("msd,msd->ms", misses, misses))
        made = ~np.isnan(paths[0, :, 0])
        errors[0] = np.where(made, errors[0], errors[1:].max(0))
        self.samples, self.missed = self.samples + 1, self.missed + (not made.any())
        self._errors.add(time_s, np.vstack([np.where(known, errors, 0), known]))
        scored = np.flatnonzero(known[HORIZON_STEPS])
        bins = np.searchsorted(ERROR_EDGES[:-1], errors[:, HORIZON_STEPS[scored]])
        self._histograms[np.arange(len(METHODS))[:, None], scored, bins] += 1
        if covariances is not None:
            sums = np.zeros((4, len(HORIZONS_S)))
            sums[1, scored], scored = 1, scored[made[HORIZON_STEPS[scored]]]
            miss, covariances = misses[0, HORIZON_STEPS[scored], :, None], covariances[HORIZON_STEPS[scored]]
            distances2 = (miss * np.linalg.solve(covariances, miss)).sum((1, 2))
            sums[0, scored], sums[3, scored] = distances2 <= CHI2_95[3], 1
            sums[2, scored] = mean_radii_m(covariances)
            self._within[scored] += distances2[:, None] <= list(LEVELS.values())
            self._regions.add(time_s, sums)
        return errors[0]

    def summary(self) -> dict[str, Any] | None:
        if not self.samples:
            return None
        sums, regions = self._errors.resampled(), self._regions.resampled()
        ade = ratio(sums[:, :-1].cumsum(2), sums[:, -1:].cumsum(2))
        fde = ratio(sums[:, :-1], sums[:, -1:])
        ade[np.isnan(fde)] = np.nan
        rows = []
        for n, (horizon_s, step) in enumerate(zip(HORIZONS_S, HORIZON_STEPS, strict=True)):
            for m, method in enumerate(METHODS):
                row = {"horizon_s": horizon_s, "method": method, "outcomes": int(sums[0, -1, step])}
                row |= {"ade": with_interval(ade[:, m, step]), "fde": with_interval(fde[:, m, step])}
                row["ade_over_damped"] = with_interval(ratio(ade[:, m, step], ade[:, -1, step]))
                if regions.any():
                    covered, outcomes, radii, forecasts = regions[..., n].T
                    if method != FORECAST:  # the one sphere that, in hindsight, holds 95% of its errors
                        counts = self._histograms[m, n].cumsum()
                        edge = int(np.searchsorted(counts, (1 - MISS_SHARE) * counts[-1]))
                        covered, outcomes = counts[edge, None], counts[-1:]
                        radii, forecasts = ERROR_EDGES[edge] * outcomes, outcomes
                    row |= {
                        "coverage": with_interval(ratio(covered, outcomes)),
                        "radius": with_interval(ratio(radii, forecasts)),
                    }
                rows.append(row)
        by_block = self._errors.sums.sum(2)
        by_block = by_block[: np.flatnonzero(by_block[:, -1])[-1] + 1]
        return {
            "samples": self.samples,
            "missed": self.missed,
            "rows": rows,
            "by_horizon": {"x": OFFSETS_S.tolist(), **dict(zip(METHODS, fde[0].tolist(), strict=True))},
            "over_time": {
                "x": (self._errors.block_s * (np.arange(len(by_block)) + 0.5)).tolist(),
                **dict(zip(METHODS, ratio(by_block[:, :-1], by_block[:, -1:]).T.tolist(), strict=True)),
            },
            "calibration": {
                "x": list(LEVELS),
                **{f"{t:g} s": ratio(self._within[n], regions[0, 3, n]).tolist() for n, t in enumerate(HORIZONS_S)},
            }
            if regions.any()
            else None,
        }


class StageTally:
    def __init__(self) -> None:
        self._counts: dict[str, Counter[float]] = {}

    def add(self, stages_ms: dict[str, float]) -> None:
        for stage, time_ms in stages_ms.items():
            self._counts.setdefault(stage, Counter())[float(f"{time_ms:.3g}")] += 1

    def summary(self) -> dict[str, dict[str, float]]:
        figures = {}
        for stage, counts in self._counts.items():
            times_ms, weights = np.array(sorted(counts.items())).T
            middle_ms, tail_ms = times_ms[
                np.searchsorted(weights.cumsum(), np.array([0.5, 0.99]) * weights.sum())
            ].tolist()
            figures[stage] = {"median_ms": middle_ms, "p99_ms": tail_ms}
        return figures
