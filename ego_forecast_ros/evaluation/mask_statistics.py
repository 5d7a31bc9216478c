"""Running statistics of future masks and their baselines, in memory that does not grow with the recording."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from ego_forecast_ros.evaluation.baselines import BASELINES, DAMPED, FORECAST, baseline_masks
from ego_forecast_ros.evaluation.bootstrap import BlockSums, with_interval
from ego_forecast_ros.evaluation.metrics import TRUE_MASK_THRESHOLD, count_pixels, mask_scores, ratio
from ego_forecast_ros.masks.features import MASK_THRESHOLD
from ego_forecast_ros.masks.recent_average import RecentAverageRule
from ego_forecast_ros.support.timing import MASK_HORIZONS_S, NS_PER_S

MASK_METHODS = (FORECAST, *BASELINES, f"{DAMPED}, blurred", "recent average")
BLUR_SIGMAS_CELLS = (0.3, 2.0, 2.5)  # of the blurred baseline, at each horizon; empirical
PROBABILITY_BINS = 10


class MaskStatistics:
    """Masks are of either hand, on the segmenter's grid."""

    def __init__(self) -> None:
        horizons = len(MASK_HORIZONS_S)
        self._counts = BlockSums(horizons, len(MASK_METHODS), 3)  # those of `count_pixels`
        self._recent_average = RecentAverageRule()
        self._outcomes = np.zeros(horizons, int)
        # For the calibration curve, by horizon and by bin of the forecast's probability.
        self._cells = np.zeros((horizons, PROBABILITY_BINS))
        self._probability_sums = np.zeros((horizons, PROBABILITY_BINS))
        self._hand_cells = np.zeros((horizons, PROBABILITY_BINS))

    def add(
        self,
        time_s: float,
        forecast: np.ndarray,
        current_masks: np.ndarray,
        palm_velocities: np.ndarray,
        true_masks: Sequence[np.ndarray | None],
    ) -> None:
        """Score a forecast (horizons, h, w) against each horizon's true masks (2, h, w), where they are known.

        A missing forecast is NaN, and counts as an empty mask. The baselines are made from the other arguments.
        Add every frame, because one baseline averages them; a gap in `time_s` starts that average afresh.
        """
        recent_average = self._recent_average.step(round(time_s * NS_PER_S), current_masks.sum(0))
        predicted = _predicted_masks(forecast, current_masks, palm_velocities, recent_average)
        counts = np.zeros(self._counts.sums.shape[1:])
        for horizon, masks in enumerate(true_masks):
            if masks is None:
                continue
            actual = masks.sum(0) > TRUE_MASK_THRESHOLD
            counts[horizon] = count_pixels(predicted[:, horizon], actual)
            self._outcomes[horizon] += 1
            if not np.isnan(forecast[horizon, 0, 0]):
                self._add_to_calibration(horizon, forecast[horizon].ravel(), actual.ravel())
        self._counts.add(time_s, counts)

    def summary(self) -> dict[str, Any] | None:
        """The `masks` part of a report."""
        if not self._counts.sums.any():
            return None
        counts = self._counts.resampled()
        scores = mask_scores(counts)._asdict()
        scores["f1_over_best"] = scores["f1"] - np.fmax.reduce(scores["f1"][..., 1:], axis=-1, keepdims=True)
        rows = []
        for horizon, horizon_s in enumerate(MASK_HORIZONS_S):
            for index, method in enumerate(MASK_METHODS):
                figures = {name: with_interval(values[:, horizon, index]) for name, values in scores.items()}
                totals = {"outcomes": int(self._outcomes[horizon]), "counts": counts[0, horizon, index].tolist()}
                rows.append({"horizon_s": horizon_s, "method": method, **totals, **figures})
        return {"rows": rows, "calibration": self._calibration()}

    def _add_to_calibration(self, horizon: int, probabilities: np.ndarray, is_hand: np.ndarray) -> None:
        bins = np.minimum(probabilities * PROBABILITY_BINS, PROBABILITY_BINS - 1).astype(int)
        self._cells[horizon] += np.bincount(bins, minlength=PROBABILITY_BINS)
        self._probability_sums[horizon] += np.bincount(bins, probabilities, PROBABILITY_BINS)
        self._hand_cells[horizon] += np.bincount(bins, is_hand, PROBABILITY_BINS)

    def _calibration(self) -> dict[str, list[float]]:
        """For each bin of stated probability, the fraction of cells that turned out to be a hand."""
        stated = ratio(self._probability_sums.sum(0), self._cells.sum(0))
        observed = ratio(self._hand_cells, self._cells).tolist()
        curves = {f"{horizon_s:.2g} s": row for horizon_s, row in zip(MASK_HORIZONS_S, observed, strict=True)}
        return {"x": stated.tolist(), **curves}


def _predicted_masks(
    forecast: np.ndarray, current_masks: np.ndarray, palm_velocities: np.ndarray, recent_average: np.ndarray
) -> np.ndarray:
    """Each method's boolean masks (methods, horizons, h, w). Probabilities and plain masks have their own threshold."""
    shifted = baseline_masks(current_masks, palm_velocities, MASK_HORIZONS_S)
    damped = shifted[BASELINES.index(DAMPED)]
    blurred = np.array(
        [cv2.GaussianBlur(mask, (0, 0), sigma) for mask, sigma in zip(damped, BLUR_SIGMAS_CELLS, strict=True)]
    )
    averaged = np.broadcast_to(recent_average >= MASK_THRESHOLD, forecast.shape)
    return np.array([forecast >= MASK_THRESHOLD, *(shifted > TRUE_MASK_THRESHOLD), blurred >= MASK_THRESHOLD, averaged])
