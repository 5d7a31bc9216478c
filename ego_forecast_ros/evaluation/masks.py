"""Score future masks against the masks later seen, beside the current mask moved by each baseline."""

from typing import Any

import cv2
import numpy as np

from ego_forecast_ros.evaluation.tally import METHODS, Blocks, ratio, with_interval
from ego_forecast_ros.masks.features import MASK_THRESHOLD, carry
from ego_forecast_ros.support.timing import FUTURE_STEPS, MASK_HORIZONS_S
from ego_forecast_ros.trajectories.baselines import DECAYS, extrapolate

MASK_METHODS = (*METHODS, "damped velocity, blurred")
BLUR_CELLS = (0.3, 2.0, 2.5)  # one sigma, at each horizon
PROBABILITY_BINS = 10


class MaskTally:
    def __init__(self) -> None:
        self._counts = Blocks(len(MASK_HORIZONS_S), len(MASK_METHODS), 3)  # right, marked and true cells
        self._frames = np.zeros(len(MASK_HORIZONS_S), int)
        self._reliability = np.zeros((3, len(MASK_HORIZONS_S), PROBABILITY_BINS))  # cells, probabilities, hits

    def add(
        self,
        time_s: float,
        forecast: np.ndarray,
        masks: np.ndarray,
        velocities: np.ndarray,
        truths: list[np.ndarray | None],
    ) -> None:
        """A missing forecast, which is NaN, marks nothing."""
        paths = (extrapolate(velocities, decay, FUTURE_STEPS) for decay in DECAYS.values())
        carried = [carry(masks, path, MASK_HORIZONS_S).sum(1) for path in paths]
        blurred = [cv2.GaussianBlur(mask, (0, 0), sigma) for mask, sigma in zip(carried[-1], BLUR_CELLS, strict=True)]
        marked = np.array([forecast >= MASK_THRESHOLD, *(np.array(carried) > 0.5), np.array(blurred) >= MASK_THRESHOLD])
        counts = np.zeros(self._counts.sums.shape[1:])
        for horizon, truth in enumerate(truths):
            if truth is not None:
                truth, guesses = (truth.sum(0) > 0.5).ravel(), marked[:, horizon].reshape(len(marked), -1)
                counts[horizon] = [
                    [np.count_nonzero(part) for part in (guess & truth, guess, truth)] for guess in guesses
                ]
                self._frames[horizon] += 1
                if not np.isnan((probabilities := forecast[horizon].ravel())[0]):
                    bins = np.minimum(probabilities * PROBABILITY_BINS, PROBABILITY_BINS - 1).astype(int)
                    self._reliability[:, horizon] += [
                        np.bincount(bins, w, PROBABILITY_BINS) for w in (None, probabilities, truth)
                    ]
        self._counts.add(time_s, counts)

    def summary(self) -> dict[str, Any] | None:
        if not self._counts.sums.any():
            return None
        right, marked, true = np.moveaxis(self._counts.resampled(), -1, 0)
        figures = {
            "precision": ratio(right, marked),
            "recall": ratio(right, true),
            "f1": ratio(2 * right, marked + true),
        }
        rows = [
            {"horizon_s": horizon_s, "method": method, "outcomes": int(self._frames[h])}
            | {name: with_interval(100 * values[:, h, m]) for name, values in figures.items()}
            for h, horizon_s in enumerate(MASK_HORIZONS_S)
            for m, method in enumerate(MASK_METHODS)
        ]
        cells, probabilities, hits = self._reliability
        calibration = {f"{t:.2g} s": ratio(hits[h], cells[h]).tolist() for h, t in enumerate(MASK_HORIZONS_S)}
        return {"rows": rows, "calibration": {"x": ratio(probabilities.sum(0), cells.sum(0)).tolist(), **calibration}}
