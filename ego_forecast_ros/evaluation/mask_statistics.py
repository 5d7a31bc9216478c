"""Running statistics of future masks and their baselines, in memory that does not grow with the recording."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from ego_forecast_ros.evaluation.baselines import BASELINES, DAMPED, METHODS, baseline_masks
from ego_forecast_ros.evaluation.bootstrap import BlockSums, with_interval
from ego_forecast_ros.evaluation.metrics import TRUE_MASK_THRESHOLD, count_pixels, mask_scores, ratio
from ego_forecast_ros.masks.features import MASK_THRESHOLD
from ego_forecast_ros.support.timing import MASK_HORIZONS_S

MASK_METHODS = (*METHODS, f"{DAMPED}, blurred")
BLUR_SIGMAS_CELLS = (0.3, 2.0, 2.5)  # of the blurred baseline, at each horizon; empirical
PROBABILITY_BINS = 10


class MaskStatistics:
    """Masks are of either hand, on the segmenter's grid."""

    def __init__(self) -> None:
        horizons = len(MASK_HORIZONS_S)
        self._counts = BlockSums(horizons, len(MASK_METHODS), 3)  # those of `count_pixels`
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
        """
        predicted = _predicted_masks(forecast, current_masks, palm_velocities)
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
        scores = mask_scores(self._counts.resampled())._asdict()
        rows = []
        for horizon, horizon_s in enumerate(MASK_HORIZONS_S):
            for index, method in enumerate(MASK_METHODS):
                figures = {name: with_interval(values[:, horizon, index]) for name, values in scores.items()}
                outcomes = int(self._outcomes[horizon])
                rows.append({"horizon_s": horizon_s, "method": method, "outcomes": outcomes, **figures})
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


def _predicted_masks(forecast: np.ndarray, current_masks: np.ndarray, palm_velocities: np.ndarray) -> np.ndarray:
    """Each method's boolean masks (methods, horizons, h, w). Probabilities and plain masks have their own threshold."""
    shifted = baseline_masks(current_masks, palm_velocities, MASK_HORIZONS_S)
    damped = shifted[BASELINES.index(DAMPED)]
    blurred = np.array(
        [cv2.GaussianBlur(mask, (0, 0), sigma) for mask, sigma in zip(damped, BLUR_SIGMAS_CELLS, strict=True)]
    )
    return np.array([forecast >= MASK_THRESHOLD, *(shifted > TRUE_MASK_THRESHOLD), blurred >= MASK_THRESHOLD])
