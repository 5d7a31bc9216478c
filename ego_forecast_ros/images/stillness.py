"""Notice a frozen colour stream whose pixels still flicker, as they do after a lossy video codec."""

import cv2
import numpy as np

GRID_SIZE = (96, 64)
CELLS_SIZE = (24, 16)  # each cell averages 16 of the grid's pixels, which removes most noise
MAX_STILL_LEVELS = 12  # a change of colour in any one cell; empirical
# A change of depth counts only where it is near, large, and solid. Far depth and the edges of objects flicker.
MAX_RANGE_M = 1.5
MIN_CHANGE_M = 0.05
SOLID = np.ones((3, 3), np.uint8)
MIN_CHANGED_PIXELS = 6


class StillColourDetector:
    """Something has arrived in depth, and yet no part of the colour image has changed."""

    def __init__(self) -> None:
        # Both images as they were when the colour last changed.
        self._colour: np.ndarray | None = None
        self._depth_m = np.zeros(GRID_SIZE[::-1], np.float32)
        self._since_ns = 0

    def contradicted_for_ns(self, clock_ns: int, rgb: np.ndarray, depth_m: np.ndarray) -> int:
        """The age of a colour image that the depth contradicts, or 0."""
        colour = cv2.resize(_on_grid(rgb), CELLS_SIZE, interpolation=cv2.INTER_AREA)
        depth_m = _on_grid(depth_m)
        if self._colour is None or cv2.norm(colour, self._colour, cv2.NORM_INF) > MAX_STILL_LEVELS:
            self._colour = colour
            self._depth_m = depth_m
            self._since_ns = clock_ns
            return 0
        return clock_ns - self._since_ns if _has_arrived(self._depth_m, depth_m) else 0


def _has_arrived(before_m: np.ndarray, after_m: np.ndarray) -> bool:
    """Depth that recedes is no evidence, because a sensor sometimes sees through a hand."""
    nearer = (after_m > 0) & (after_m < MAX_RANGE_M) & (before_m > after_m + MIN_CHANGE_M) & np.isfinite(before_m)
    return cv2.countNonZero(cv2.erode(nearer.view(np.uint8), SOLID)) >= MIN_CHANGED_PIXELS


def _on_grid(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, GRID_SIZE, interpolation=cv2.INTER_NEAREST)
