"""`paper` EgoGAN's video input, resized and normalised as its authors do."""

from typing import Any

import numpy as np

from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.networks.shapes import PAPER_CELL_PX, PAPER_HEIGHT_PX

# It reads 8 frames spread over 64, which is every ninth frame at 30 Hz.
PAPER_FRAMES = 8
PAPER_SPAN_STEPS = 64
MAX_WIDTH_PX = 2 * PAPER_HEIGHT_PX
# PySlowFast's statistics for Kinetics, on a scale from 0 to 1.
VIDEO_MEAN = 0.45
VIDEO_STD = 0.225


def fitted_size(width: int, height: int) -> tuple[int, int]:
    """The paper's height, and the nearest width that the decoder's skip connections allow."""
    cells = round(PAPER_HEIGHT_PX * width / height / PAPER_CELL_PX)
    width_px = max(cells, 1) * PAPER_CELL_PX
    return min(width_px, MAX_WIDTH_PX), PAPER_HEIGHT_PX


def fit_frame(rgb: np.ndarray) -> np.ndarray:
    height, width = rgb.shape[:2]
    return shrink(rgb, fitted_size(width, height))


def scale_video(levels: Any) -> Any:
    """Standardise an array or a tensor of values from 0 to 255."""
    return (levels / 255 - VIDEO_MEAN) / VIDEO_STD


def normalise_video(frames: np.ndarray) -> np.ndarray:
    """Map bytes (..., 8, H, W, 3) to (..., 3, 8, H, W)."""
    return np.moveaxis(scale_video(frames.astype(np.float32)), -1, -4)
