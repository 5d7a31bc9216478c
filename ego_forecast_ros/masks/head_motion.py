"""Head motion, as the sparse optical flow of the future frames, in each preset's layout.

`paper` and datasets: (2, 4, h, w), x and y over four equal intervals, in FLOW_RANGE_PX per frame at PAPER_HEIGHT_PX.
`realtime`: (6, 3, 4), x and y over each of MOTION_INTERVALS_STEPS, as the tanh of grid cells per frame.
"""

from itertools import pairwise

import cv2
import numpy as np

from ego_forecast_ros.networks.shapes import GRID_SIZE, MOTION_INTERVALS_STEPS, PAPER_HEIGHT_PX, PAPER_INTERVALS
from ego_forecast_ros.support.timing import FUTURE_STEPS

FLOW_RANGE_PX = 20  # an assumption: the authors do not give the range of their 8-bit flow images
MOTION_GAIN = 2.5  # scales flow before the tanh; empirical
MAX_TANH = 0.9999  # keeps the inverse finite
BACKGROUND_WEIGHT = 1.001  # just over 1, so that a cell that is all hand does not divide by zero


def resize_maps(maps: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize (..., h, w) to (width, height), averaging where it shrinks."""
    method = cv2.INTER_AREA if size[0] < maps.shape[-1] else cv2.INTER_LINEAR
    planes = np.asarray(maps, np.float32).reshape(-1, *maps.shape[-2:])
    resized = np.array([cv2.resize(plane, size, interpolation=method) for plane in planes])
    return resized.reshape(*maps.shape[:-2], *size[::-1])


def background_flow(flow: np.ndarray, hands: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Pool flow (..., 2, h, w) to `size`, leaving out the hands (..., 1, h, w), which do not move with the head."""
    weights = BACKGROUND_WEIGHT - hands.clip(0, 1)
    return resize_maps(flow * weights, size) / resize_maps(weights, size)


def paper_motion(flow_cells: np.ndarray, aspect: float) -> np.ndarray:
    """From each future frame's flow (N, 2, h, w), in cells of the segmenter's grid, to the `paper` layout."""
    intervals = np.array([part.mean(0) for part in np.array_split(flow_cells, PAPER_INTERVALS)])
    return (intervals * _paper_units_per_cell(aspect)).swapaxes(0, 1)


def flow_from_paper(motion: np.ndarray, aspect: float) -> np.ndarray:
    """The inverse of `paper_motion`, for 30 frames."""
    interval_of_frame = np.arange(FUTURE_STEPS) * PAPER_INTERVALS // FUTURE_STEPS
    return motion.swapaxes(0, 1)[interval_of_frame] / _paper_units_per_cell(aspect)


def realtime_motion(flow_cells: np.ndarray) -> np.ndarray:
    """From 30 future frames' flow (30, 2, 3, 4) to the `realtime` layout."""
    intervals = [flow_cells[start:end].mean(0) for start, end in pairwise(MOTION_INTERVALS_STEPS)]
    return np.tanh(MOTION_GAIN * np.concatenate(intervals))


def flow_from_realtime(motion: np.ndarray) -> np.ndarray:
    """The inverse of `realtime_motion`."""
    channels = np.arctanh(motion.clip(-MAX_TANH, MAX_TANH)) / MOTION_GAIN
    intervals = channels.reshape(-1, 2, *motion.shape[1:])
    return intervals.repeat(np.diff(MOTION_INTERVALS_STEPS), 0)


def _paper_units_per_cell(aspect: float) -> np.ndarray:
    """The factors (2, 1, 1) along x and y, for an image whose width is `aspect` times its height."""
    cell_size_px = np.array([aspect, 1]) * PAPER_HEIGHT_PX / GRID_SIZE
    return (cell_size_px / FLOW_RANGE_PX).astype(np.float32)[:, None, None]
