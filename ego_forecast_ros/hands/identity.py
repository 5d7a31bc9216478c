"""Decide whose hand each segmented blob is, and which hand, from this frame's logits and those of recent frames.

The thresholds are empirical.
"""

from typing import NamedTuple

import numpy as np

from ego_forecast_ros.networks.shapes import GRID_SIZE
from ego_forecast_ros.support.timing import NS_PER_S, STEP_HZ

GRID_WIDTH, GRID_HEIGHT = GRID_SIZE

# A blob that is someone else's by less than this is doubted. Either mistake could clear a zone that is not clear, so it
# stays in the wearer's mask, but gives no palm that would stand in for the wearer's own.
DOUBT_LOGIT = 5.0

# Each cell accumulates log-odds over the frames. They decay, but outlast a brief occlusion.
LOG_ODDS_HALF_LIFE_S = 0.15
MAX_LOG_ODDS = 10.0
MAX_LOGIT_PER_FRAME = 3.0

# A blob holds two hands if its minority class reaches either size. A smaller minority is a mislabelled part of one.
MIN_SECOND_HAND_FRACTION = 0.2
MIN_SECOND_HAND_CELLS = 40
# The two parts' mean logits must also differ by this much. On one arm that the network is unsure of, they are close.
MIN_SIDE_CONTRAST = 5.5
MIN_OWNER_CONTRAST = 4.0
SPLIT_HISTORY_WEIGHT = 0.15  # where two hands touch, either may have moved onto a cell, so its past counts for less
SPLIT_LOG_ODDS = MAX_LOG_ODDS / 2


class Labels(NamedTuple):
    """On the grid: 1 for the wearer's left hand, 2 for their right, and 0 for all else."""

    possible: np.ndarray
    certain: np.ndarray  # without the doubted blobs


class Identities:
    """Filters binary decisions over time: left or right, and the wearer's or a bystander's."""

    def __init__(self) -> None:
        self._stamp_ns = 0
        self._log_odds = np.zeros((3, GRID_WIDTH * GRID_HEIGHT), np.float32)

    def step(
        self, stamp_ns: int, blobs: list[np.ndarray], side_logits: np.ndarray, bystander_logits: np.ndarray
    ) -> Labels:
        frame_weight = self._advance(stamp_ns)
        of_right, of_bystander, of_doubted = self._log_odds
        labels = Labels(*np.zeros((2, *side_logits.shape), np.uint8))
        for cells in blobs:
            owner_logits = bystander_logits.take(cells)
            is_kept = ~_classify(cells, owner_logits - DOUBT_LOGIT, of_bystander, frame_weight, MIN_OWNER_CONTRAST)
            is_doubted = _classify(cells, owner_logits, of_doubted, frame_weight, MIN_OWNER_CONTRAST)[is_kept]
            cells = cells[is_kept]
            if len(cells):
                hands = 1 + _classify(cells, side_logits.take(cells), of_right, frame_weight, MIN_SIDE_CONTRAST)
                labels.possible.put(cells, hands)
                labels.certain.put(cells, hands * ~is_doubted)
        return labels

    def _advance(self, stamp_ns: int) -> float:
        """Decay the log-odds up to this frame, and return the frame's weight, which is less on a fast camera."""
        elapsed_s = (stamp_ns - self._stamp_ns) / NS_PER_S
        self._stamp_ns = stamp_ns
        if elapsed_s <= 0:
            self._log_odds.fill(0)
            return 1
        self._log_odds *= 0.5 ** (elapsed_s / LOG_ODDS_HALF_LIFE_S)
        return min(elapsed_s * STEP_HZ, 1)


def _classify(
    cells: np.ndarray, logits: np.ndarray, log_odds: np.ndarray, frame_weight: float, min_contrast: float
) -> np.ndarray:
    """Make a binary decision for each cell of a blob, and update the grid's `log_odds` in place.

    All cells get the same answer, unless the blob holds two hands.
    """
    previous = log_odds[cells]
    cell_logits = logits + SPLIT_HISTORY_WEIGHT * previous
    if _holds_two_hands(cell_logits, min_contrast):
        is_positive = cell_logits > 0
        log_odds[cells] = np.where(is_positive, SPLIT_LOG_ODDS, -SPLIT_LOG_ODDS)
        return is_positive
    evidence = np.minimum(np.maximum(logits, -MAX_LOGIT_PER_FRAME), MAX_LOGIT_PER_FRAME)  # faster than `clip`
    mean_log_odds = float((previous + frame_weight * evidence).sum()) / len(cells)
    log_odds[cells] = min(max(mean_log_odds, -MAX_LOG_ODDS), MAX_LOG_ODDS)
    return np.full(len(cells), mean_log_odds > 0)


def _holds_two_hands(logits: np.ndarray, min_contrast: float) -> bool:
    is_positive = logits > 0
    positive_count = np.count_nonzero(is_positive)
    minority_count = min(positive_count, len(logits) - positive_count)
    if minority_count < min(MIN_SECOND_HAND_FRACTION * len(logits), MIN_SECOND_HAND_CELLS):
        return False
    return bool(logits[is_positive].mean() - logits[~is_positive].mean() >= min_contrast)
