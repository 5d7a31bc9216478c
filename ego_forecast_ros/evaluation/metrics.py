"""The metrics that every evaluation shares: ADE and FDE of paths, and precision, recall and F1 of masks."""

from typing import NamedTuple

import numpy as np

from ego_forecast_ros.masks.features import MASK_THRESHOLD
from ego_forecast_ros.masks.head_motion import resize_maps
from ego_forecast_ros.support.timing import MASK_HORIZONS_S

# A pixel of a true mask, from 0 to 1, is a hand above this value. EgoGAN's protocol counts the faintest trace.
TRUE_MASK_THRESHOLD = 0.5
PAPER_TRUE_MASK_THRESHOLD = 0.01
THRESHOLD_STEPS = 40  # the thresholds that EgoGAN's protocol chooses from are 0, 1/40, ..., 1
THRESHOLD_TOLERANCE = 1e-5  # in steps; keeps a probability that equals a threshold from rounding below it

Score = dict[str, float]


class MaskScores(NamedTuple):
    """Each in percent, and NaN where it is undefined."""

    precision: np.ndarray
    recall: np.ndarray
    f1: np.ndarray


def ratio(numerator: np.ndarray, denominator: np.ndarray | float) -> np.ndarray:
    """Divide by a count or a sum of errors, giving NaN where that is zero."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def displacement_errors(predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """The distances (..., steps) between paths (..., steps, D)."""
    return np.linalg.norm(predicted - actual, axis=-1)


def ade(errors: np.ndarray, counts: np.ndarray | int = 1) -> np.ndarray:
    """Average displacement error: the mean of `errors` (..., steps) over the steps.

    To pool many paths, pass each step's summed error, and in `counts` how many paths it sums.
    """
    return ratio(errors.sum(-1), np.broadcast_to(counts, errors.shape).sum(-1))


def fde(errors: np.ndarray, counts: np.ndarray | int = 1) -> np.ndarray:
    """Final displacement error: the error at the last step. The arguments are as for `ade`."""
    return ratio(errors[..., -1], np.broadcast_to(counts, errors.shape)[..., -1])


def count_pixels(predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """From boolean masks (..., H, W), count (..., 3) the true positive, the predicted and the actual pixels.

    Counts add up, so sum them over frames before calling `mask_scores`.
    """
    counts = [mask.sum((-2, -1)) for mask in (predicted & actual, predicted, actual)]
    return np.stack(np.broadcast_arrays(*counts), -1)


def mask_scores(counts: np.ndarray) -> MaskScores:
    """Precision, recall and F1 (...) from the counts (..., 3) of `count_pixels`."""
    true_positives, predicted, actual = np.moveaxis(counts, -1, 0)
    return MaskScores(
        precision=100 * ratio(true_positives, predicted),
        recall=100 * ratio(true_positives, actual),
        f1=100 * ratio(2 * true_positives, predicted + actual),
    )


class MaskCounts:
    """Pools the pixels of many forecasts, to score them by EgoGAN's protocol and by a strict one."""

    def __init__(self, horizons: int = len(MASK_HORIZONS_S)) -> None:
        # Pixels by horizon, by true class (background, hand), and by the highest threshold that they reach.
        shape = (horizons, 2, THRESHOLD_STEPS + 1)
        self._paper_histograms = np.zeros(shape, np.int64)
        self._strict_histograms = np.zeros(shape, np.int64)

    def add(self, probabilities: np.ndarray, truths: np.ndarray) -> None:
        """Count (horizons, h, w) against (horizons, H, W). A NaN horizon, which the model lacks, stays unscored."""
        for horizon, (forecast, truth) in enumerate(zip(probabilities, truths, strict=True)):
            if np.isnan(forecast.flat[0]):
                continue
            resized = resize_maps(forecast, truth.shape[::-1]).clip(0, 1)
            levels = (resized * THRESHOLD_STEPS + THRESHOLD_TOLERANCE).astype(int)
            self._strict_histograms[horizon] += _histogram(levels, truth > TRUE_MASK_THRESHOLD)
            paper_hand = truth > PAPER_TRUE_MASK_THRESHOLD
            if paper_hand.any():
                self._paper_histograms[horizon] += _histogram(levels, paper_hand)

    def paper(self) -> list[Score]:
        """Frames without a hand are skipped, and each horizon takes the threshold that suits these very frames best."""
        by_horizon = map(_scores_by_threshold, self._paper_histograms)
        return [max(scores, key=lambda score: score["f1"]) for scores in by_horizon]

    def strict(self) -> list[Score]:
        """Every frame counts, at one threshold that is fixed beforehand."""
        level = round(MASK_THRESHOLD * THRESHOLD_STEPS)
        return [_scores_by_threshold(histogram)[level] for histogram in self._strict_histograms]


def _histogram(levels: np.ndarray, is_hand: np.ndarray) -> np.ndarray:
    """Count the background's pixels, and then the hand's, at each level."""
    return np.array([np.bincount(levels[chosen], minlength=THRESHOLD_STEPS + 1) for chosen in (~is_hand, is_hand)])


def _scores_by_threshold(histogram: np.ndarray) -> list[Score]:
    """An undefined score is 0, as in EgoGAN's protocol. With no pixels at all, every score is NaN."""
    false_positives, true_positives = np.flip(np.flip(histogram, 1).cumsum(1), 1)  # at or above each threshold
    actual = np.full_like(true_positives, true_positives[0])
    scores = np.column_stack(mask_scores(np.column_stack([true_positives, true_positives + false_positives, actual])))
    if histogram.any():
        scores = np.nan_to_num(scores)
    return [
        {"precision": precision, "recall": recall, "f1": f1, "threshold": level / THRESHOLD_STEPS}
        for level, (precision, recall, f1) in enumerate(scores.tolist())
    ]
