"""`paper` EgoGAN's video input, and the way from its single mask to two hands."""

import cv2
import numpy as np

from ego_forecast_ros.geometry.camera import shrink
from ego_forecast_ros.masks.head_motion import PAPER_CELL_PX, PAPER_HEIGHT_PX

PAPER_FRAMES, PAPER_SPAN_STEPS = 8, 64  # every ninth frame at 30 Hz
MAX_WIDTH_PX = 2 * PAPER_HEIGHT_PX


def fit_frame(rgb: np.ndarray) -> np.ndarray:
    """Resize a whole frame to the paper's height and the nearest width that the decoder's skips allow."""
    cells = round(PAPER_HEIGHT_PX * rgb.shape[1] / rgb.shape[0] / PAPER_CELL_PX)
    return shrink(rgb, (min(max(cells, 1) * PAPER_CELL_PX, MAX_WIDTH_PX), PAPER_HEIGHT_PX))


def normalise_video(frames: np.ndarray) -> np.ndarray:
    """Map bytes (..., 8, H, W, 3) to (..., 3, 8, H, W)."""
    return np.moveaxis((frames.astype(np.float32) / 255 - 0.45) / 0.225, -1, -4)


def split_by_hand(masks: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Give each pixel of masks (N, H, W) to the nearer of the current hands (2, h, w); with none, to its own side."""
    present = current > 0.5
    if present.any():
        left, right = (cv2.distanceTransform((~hand).view(np.uint8), cv2.DIST_L2, 3).clip(0, 1e4) for hand in present)
        is_right = cv2.resize(left - right, masks.shape[:0:-1]) > 0
    else:
        is_right = np.arange(masks.shape[2]) >= masks.shape[2] / 2
    return np.stack([masks * ~is_right, masks * is_right], 1)
