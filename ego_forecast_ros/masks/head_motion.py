"""Head motion, as the sparse optical flow of the future frames, in each preset's layout.

`paper` and datasets: (2, 4, h, w), x and y over four equal intervals, in FLOW_RANGE_PX per frame at PAPER_HEIGHT_PX.
`realtime`: (6, 3, 4), x and y over each of MOTION_INTERVALS_STEPS, as the tanh of grid cells per frame.
"""

from itertools import pairwise

import cv2
import numpy as np

from ego_forecast_ros.networks.shapes import (
    GRID_SIZE,
    MOTION_INTERVALS_STEPS,
    PAPER_HEIGHT_PX,
    PAPER_INTERVALS,
)
from ego_forecast_ros.support.timing import FUTURE_STEPS

FLOW_RANGE_PX = 20  # an assumption: the authors do not say what their flow images' bytes span
MOTION_GAIN = 2.5


def resize_maps(maps: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize (..., h, w) to (width, height), averaging where it shrinks."""
    method = cv2.INTER_AREA if size[0] < maps.shape[-1] else cv2.INTER_LINEAR
    planes = np.asarray(maps, np.float32).reshape(-1, *maps.shape[-2:])
    return np.array([cv2.resize(plane, size, interpolation=method) for plane in planes]).reshape(
        *maps.shape[:-2], *size[::-1]
    )


def background_flow(flow: np.ndarray, hands: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Pool flow (..., 2, h, w) to `size`, leaving out the hands (..., 1, h, w), which do not move with the head."""
    weights = 1.001 - hands.clip(0, 1)
    return resize_maps(flow * weights, size) / resize_maps(weights, size)


def paper_motion(flow_cells: np.ndarray, aspect: float) -> np.ndarray:
    """From each future frame's flow (N, 2, h, w), in cells of the segmenter's grid, to the `paper` layout."""
    intervals = np.array([part.mean(0) for part in np.array_split(flow_cells, PAPER_INTERVALS)])
    return (intervals * _paper_units_per_cell(aspect)).swapaxes(0, 1)


def flow_from_paper(motion: np.ndarray, aspect: float) -> np.ndarray:
    """The inverse of `paper_motion`, for 30 frames."""
    return motion.swapaxes(0, 1)[np.arange(FUTURE_STEPS) * PAPER_INTERVALS // FUTURE_STEPS] / _paper_units_per_cell(
        aspect
    )


def realtime_motion(flow_cells: np.ndarray) -> np.ndarray:
    """From 30 future frames' flow (30, 2, 3, 4) to the `realtime` layout."""
    intervals = [flow_cells[start:end].mean(0) for start, end in pairwise(MOTION_INTERVALS_STEPS)]
    return np.tanh(MOTION_GAIN * np.concatenate(intervals))


def flow_from_realtime(motion: np.ndarray) -> np.ndarray:
    """The inverse of `realtime_motion`."""
    intervals = np.arctanh(motion.clip(-0.9999, 0.9999)).reshape(-1, 2, *motion.shape[1:]) / MOTION_GAIN
    return intervals.repeat(np.diff(MOTION_INTERVALS_STEPS), 0)


def _paper_units_per_cell(aspect: float) -> np.ndarray:
    return (np.array([aspect, 1]) * PAPER_HEIGHT_PX / GRID_SIZE / FLOW_RANGE_PX).astype(np.float32)[:, None, None]
