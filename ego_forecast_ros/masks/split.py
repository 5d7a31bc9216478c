"""Divide `paper` EgoGAN's single mask between the two hands."""

import cv2
import numpy as np


def split_by_hand(masks: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Give each pixel of masks (N, H, W) to the nearer of the current hands (2, h, w); with none, to its own side."""
    present = current > 0.5
    if present.any():
        left, right = (cv2.distanceTransform((~hand).view(np.uint8), cv2.DIST_L2, 3).clip(0, 1e4) for hand in present)
        is_right = cv2.resize(left - right, masks.shape[:0:-1]) > 0
    else:
        is_right = np.arange(masks.shape[2])[None] >= masks.shape[2] / 2
    return masks[:, None] * np.array([~is_right, is_right], np.float32)
