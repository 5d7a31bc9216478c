"""Precision, recall and F1 of masks, pooled over pixels: by EgoGAN's protocol, and by a strict one."""

import numpy as np

from ego_forecast_ros.masks.features import MASK_THRESHOLD
from ego_forecast_ros.masks.head_motion import resize_maps

THRESHOLD_STEPS = 40
PAPER_TRUTH, STRICT_TRUTH = 0.01, 0.5

Score = dict[str, float]


class MaskCounts:
    def __init__(self, horizons: int = 3) -> None:
        # Pixels by protocol, horizon, truth, and the highest threshold that their probability reaches.
        self._pixels = np.zeros((2, horizons, 2, THRESHOLD_STEPS + 1), np.int64)

    def add(self, probabilities: np.ndarray, truths: np.ndarray) -> None:
        """Count (horizons, h, w) against (horizons, H, W). A NaN horizon, which the model lacks, stays unscored."""
        for horizon, (forecast, truth) in enumerate(zip(probabilities, truths, strict=True)):
            if np.isnan(forecast.flat[0]):
                continue
            levels = (resize_maps(forecast, truth.shape[::-1]).clip(0, 1) * THRESHOLD_STEPS + 1e-5).astype(int)
            for protocol, hand in enumerate((truth > PAPER_TRUTH, truth > STRICT_TRUTH)):
                if protocol or hand.any():
                    counts = np.bincount(
                        (levels + hand * (THRESHOLD_STEPS + 1)).ravel(), minlength=2 * THRESHOLD_STEPS + 2
                    )
                    self._pixels[protocol, horizon] += counts.reshape(2, -1)

    def paper(self) -> list[Score]:
        """Frames without a hand are skipped, and each horizon takes the threshold that suits these very frames best."""
        return [max(_scores(pixels), key=lambda score: score["f1"]) for pixels in self._pixels[0]]

    def strict(self) -> list[Score]:
        """Every frame counts, at one threshold that is fixed beforehand."""
        return [_scores(pixels)[round(MASK_THRESHOLD * THRESHOLD_STEPS)] for pixels in self._pixels[1]]


def _scores(pixels: np.ndarray) -> list[Score]:
    wrong, right = pixels[:, ::-1].cumsum(1)[:, ::-1] * (1 if pixels.any() else np.nan)
    precision, recall = right / (right + wrong + 1e-6), right / (right[0] + 1e-6)
    rows = 100 * np.column_stack([precision, recall, 2 * precision * recall / (precision + recall + 1e-6)])
    return [
        {"precision": p, "recall": r, "f1": f1, "threshold": n / THRESHOLD_STEPS}
        for n, (p, r, f1) in enumerate(rows.tolist())
    ]
