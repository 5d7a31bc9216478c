"""Divide `paper` EgoGAN's single mask between the two hands."""

import cv2
import numpy as np

MAX_DISTANCE_CELLS = 1e4  # the distance to an absent hand, which must stay finite through interpolation


def split_by_hand(masks: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Give each pixel of masks (N, H, W) to the nearer of the current hands (2, h, w). Returns (N, 2, H, W).

    If no hand is in view, the image is split down the middle.
    """
    height, width = masks.shape[1:]
    regions = current > 0.5
    if regions.any():
        to_left, to_right = map(_distance_to, regions)
        is_right = cv2.resize(to_left - to_right, (width, height)) > 0
    else:
        is_right = np.arange(width)[None] >= width / 2
    return masks[:, None] * np.array([~is_right, is_right], np.float32)


def _distance_to(region: np.ndarray) -> np.ndarray:
    distances = cv2.distanceTransform((~region).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_3)
    return distances.clip(0, MAX_DISTANCE_CELLS)
