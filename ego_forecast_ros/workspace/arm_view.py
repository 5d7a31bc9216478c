"""What a frame's mask and depth say about where an arm is. Everything is in the camera's optical frame."""

from functools import lru_cache

import cv2
import numpy as np

from ego_forecast_ros.geometry.camera import Intrinsics, rescale_px
from ego_forecast_ros.geometry.poses import cross_matrices
from ego_forecast_ros.hands.depth import MAX_REACH_M, MIN_REACH_M
from ego_forecast_ros.images.sampling import read_at
from ego_forecast_ros.networks.shapes import GRID_SIZE

MAX_SURFACE_POINTS = 160  # for each arm; a larger mask is thinned evenly
CELL_CORNERS = np.array([[0, 0], [-0.5, -0.5], [0.5, -0.5], [-0.5, 0.5], [0.5, 0.5]])[:, None]
GRID_SIZE_PX = np.array(GRID_SIZE, np.float32)[:, None, None]
MAX_DEPTH_SPREAD_M = 0.35  # from the arm's median depth; anything further is background that shows past the mask

# A forearm is tested at these distances from the palm centre, where it has about these radii.
SAMPLE_DISTANCES_M = np.array([0.09, 0.14, 0.19, 0.24, 0.30])[:, None]
SAMPLE_RADII_M = np.array([0.027, 0.032, 0.037, 0.042, 0.045], np.float32)[:, None]
DEPTH_TOLERANCE_M = 0.04  # covers the sensor's noise, and the difference between a thin arm and a thick sleeve
BESIDE_M = 0.075  # this far from the axis, a ray passes even a loose sleeve
MIN_RIDGE_M = 0.02
# Log-likelihood ratios of one sample. Empirical.
ON_MASK, ON_RIDGE, SEEN_THROUGH = np.array([2.0, 1.5, -2.0], np.float32)


@lru_cache(maxsize=2)
def _cell_pixels(size: tuple[int, int]) -> np.ndarray:
    """The centre and the corners (5, cells, 2) of each cell of the masks, in an image of this size."""
    rows, columns = np.indices(GRID_SIZE[::-1]).reshape(2, -1)
    return rescale_px(np.column_stack([columns, rows]) + CELL_CORNERS, GRID_SIZE, size).astype(np.float32)


class ArmView:
    """`masks` is (2, 48, 64) bool, left then right."""

    def __init__(self, depth_m: np.ndarray, intrinsics: Intrinsics, masks: np.ndarray) -> None:
        self._depth_m = depth_m
        self._intrinsics = intrinsics
        self._masks = masks
        self._size = depth_m.shape[1], depth_m.shape[0]

    def surface_m(self, side: int) -> np.ndarray:
        """Points (N, 3) on the hand and the bare forearm."""
        cells = np.flatnonzero(self._masks[side])
        pixels = _cell_pixels(self._size).take(cells[:: len(cells) // MAX_SURFACE_POINTS + 1], 1)
        # A cell on the outline also holds background, so the arm is the nearest thing in it.
        around_m = read_at(self._depth_m, pixels)
        depths_m = np.where(around_m > MIN_REACH_M, around_m, np.inf).min(0)
        valid = depths_m < MAX_REACH_M
        if valid_count := np.count_nonzero(valid):
            median_m = np.sort(depths_m)[valid_count // 2]
            valid &= abs(depths_m - median_m) < MAX_DEPTH_SPREAD_M
        return self._intrinsics.rays(pixels[0].compress(valid, 0)) * depths_m[valid][:, None]

    def forearm_scores(self, side: int, palm_m: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """The log-likelihood of a forearm that leaves the palm in each of the directions (N, 3).

        A sample counts for it if a surface is there that is on the mask or, like a sleeve, stands out from what is
        beside it. It counts against it if the camera sees through it. One that is hidden or out of view says nothing.
        """
        # Each coordinate is a plane of (samples, N), because NumPy is slow along a short last axis.
        directions = np.ascontiguousarray(directions.T)
        axis_m = palm_m[:, None, None] + SAMPLE_DISTANCES_M * directions[:, None]
        pixels = self._intrinsics.project(axis_m.transpose(1, 2, 0)).transpose(2, 0, 1)
        pixels = np.fmax(pixels, -1, dtype=np.float32, order="C")  # NaN, behind the camera, becomes out of view
        depths_m = axis_m[2].astype(np.float32)
        size = np.array(self._size, np.float32)[:, None, None]
        inside = (pixels >= 0) & (pixels < size)
        measured_m = _read(self._depth_m, pixels)
        known = inside[0] & inside[1] & (measured_m > 0) & (measured_m < np.inf)
        behind_m = np.where(known, measured_m - (depths_m - SAMPLE_RADII_M), -1)
        agreement = np.maximum(1 - (behind_m / DEPTH_TOLERANCE_M) ** 2, 0)

        cells = (pixels + 0.5) * (GRID_SIZE_PX / size) - 0.5
        on_own_mask = _read(self._masks[side], cells)
        on_other_mask = _read(self._masks[1 - side], cells)
        on_ridge = self._on_ridge(pixels, depths_m, measured_m, cross_matrices(palm_m).T[:2] @ directions)
        support = ON_MASK * on_own_mask + ON_RIDGE * (on_ridge & ~on_other_mask)
        return (agreement * support + SEEN_THROUGH * (behind_m > DEPTH_TOLERANCE_M)).sum(0)

    def _on_ridge(
        self, pixels: np.ndarray, axis_depths_m: np.ndarray, measured_m: np.ndarray, sideways: np.ndarray
    ) -> np.ndarray:
        """Whether the surface falls away on both sides of each sample. A hole, as beside an edge, counts as that."""
        across = (sideways / np.maximum(np.hypot(*sideways), 1e-9)).astype(np.float32)
        beside_px = float(BESIDE_M * self._intrinsics.fx) / np.maximum(axis_depths_m, MIN_REACH_M)
        offsets_px = across[:, None] * beside_px
        beside_m = np.array([_read(self._depth_m, pixels + offsets_px), _read(self._depth_m, pixels - offsets_px)])
        level = (beside_m > 0) & (beside_m < measured_m + MIN_RIDGE_M)
        return ~(level[0] | level[1])


def _read(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """`read_at` for float32 planes (2, samples, N) of columns and rows, which OpenCV takes without a copy."""
    source = image.view(np.uint8) if image.dtype == bool else image
    return cv2.remap(source, pixels[0], pixels[1], cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE).view(image.dtype)
