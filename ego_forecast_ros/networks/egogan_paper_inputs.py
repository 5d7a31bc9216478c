"""`paper` EgoGAN's video input, and the way from its single mask to two hands."""

from typing import Any

import numpy as np

from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.networks.shapes import PAPER_CELL_PX, PAPER_HEIGHT_PX

PAPER_FRAMES, PAPER_SPAN_STEPS = 8, 64  # every ninth frame at 30 Hz
MAX_WIDTH_PX = 2 * PAPER_HEIGHT_PX


def fitted_size(width: int, height: int) -> tuple[int, int]:
    """The paper's height, and the nearest width that the decoder's skips allow."""
    cells = round(PAPER_HEIGHT_PX * width / height / PAPER_CELL_PX)
    return min(max(cells, 1) * PAPER_CELL_PX, MAX_WIDTH_PX), PAPER_HEIGHT_PX


def fit_frame(rgb: np.ndarray) -> np.ndarray:
    return shrink(rgb, fitted_size(rgb.shape[1], len(rgb)))


def scale_video(levels: Any) -> Any:
    """Standardise an array or a tensor of values from 0 to 255."""
    return (levels / 255 - 0.45) / 0.225


def normalise_video(frames: np.ndarray) -> np.ndarray:
    """Map bytes (..., 8, H, W, 3) to (..., 3, 8, H, W)."""
    return np.moveaxis(scale_video(frames.astype(np.float32)), -1, -4)
