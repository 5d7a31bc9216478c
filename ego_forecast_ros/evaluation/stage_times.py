"""Percentiles of the time that each stage takes, in memory that does not grow with the recording."""

from collections import Counter, defaultdict

import numpy as np


class StageTimes:
    def __init__(self) -> None:
        self._histograms: dict[str, Counter[float]] = defaultdict(Counter)

    def add(self, stages_ms: dict[str, float]) -> None:
        for stage, time_ms in stages_ms.items():
            rounded_ms = float(f"{time_ms:.3g}")  # three digits keep the histogram small
            self._histograms[stage][rounded_ms] += 1

    def summary(self) -> dict[str, dict[str, float]]:
        return {
            stage: {"median_ms": _quantile(histogram, 0.5), "p99_ms": _quantile(histogram, 0.99)}
            for stage, histogram in self._histograms.items()
        }


def _quantile(histogram: Counter[float], fraction: float) -> float:
    values = sorted(histogram)
    cumulative = np.cumsum([histogram[value] for value in values])
    return values[np.searchsorted(cumulative, fraction * cumulative[-1])]
