"""Find the blobs that may be the wearer's hands.

A blob is a connected component on the segmenter's grid, held as the ascending flat indices of its cells.
The thresholds are empirical.
"""

import math

import cv2
import numpy as np

from ego_forecast_ros.hands.depth import MAX_REACH_M

MIN_BLOB_CELLS = 5
MIN_PEAK_LOGIT = 1.0
FAR_PEAK_LOGIT = 6.5  # what a blob beyond USUAL_REACH_M needs
USUAL_REACH_M = 0.8
MAX_FAR_FRACTION = 0.7  # background shows past a mask's edge, and through a hand that is too near for the sensor


def find_blobs(hand_logits: np.ndarray, depth_m: np.ndarray | None) -> list[np.ndarray]:
    """From logits and depth on the grid."""
    is_hand = hand_logits > 0
    count, components = cv2.connectedComponents(is_hand.view(np.uint8))
    (foreground,) = is_hand.ravel().nonzero()
    component_of_cell = components.take(foreground)
    blobs = [foreground[component_of_cell == component] for component in range(1, count)]
    return [cells for cells in blobs if len(cells) >= MIN_BLOB_CELLS and _is_plausible(cells, hand_logits, depth_m)]


def _is_plausible(cells: np.ndarray, hand_logits: np.ndarray, depth_m: np.ndarray | None) -> bool:
    peak_logit = hand_logits.take(cells).max()
    reach_m = MAX_REACH_M if peak_logit > FAR_PEAK_LOGIT else USUAL_REACH_M
    return peak_logit > MIN_PEAK_LOGIT and (depth_m is None or not _is_beyond(depth_m.take(cells), reach_m))


def _is_beyond(depths_m: np.ndarray, reach_m: float) -> bool:
    """Whether most of a blob has depth, and that depth puts it out of reach."""
    valid_m = depths_m[(depths_m > 0) & (depths_m < math.inf)]
    if len(valid_m) <= len(depths_m) / 2:
        return False
    return bool(np.count_nonzero(valid_m > reach_m) > MAX_FAR_FRACTION * len(valid_m))
