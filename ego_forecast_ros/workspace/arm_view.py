"""What a frame's mask and depth say about where an arm is. Everything is in the camera's optical frame."""

import numpy as np

from ego_forecast_ros.geometry.camera import Intrinsics, rescale_px
from ego_forecast_ros.geometry.poses import cross_matrices
from ego_forecast_ros.hands.depth import MAX_REACH_M, MIN_REACH_M
from ego_forecast_ros.images.sampling import read_at
from ego_forecast_ros.networks.shapes import GRID_SIZE

MAX_SURFACE_POINTS = 160  # for each arm; a larger mask is thinned evenly
CELL_CORNERS = np.array([[0, 0], [-0.5, -0.5], [0.5, -0.5], [-0.5, 0.5], [0.5, 0.5]])[:, None]
MAX_DEPTH_SPREAD_M = 0.35  # from the arm's median depth; anything further is background that shows past the mask

# A forearm is tested at these distances from the palm centre, where it has about these radii.
SAMPLE_DISTANCES_M = np.array([0.09, 0.14, 0.19, 0.24, 0.30])[:, None]
SAMPLE_RADII_M = np.array([0.027, 0.032, 0.037, 0.042, 0.045])[:, None]
DEPTH_TOLERANCE_M = 0.04  # covers the sensor's noise, and the difference between a thin arm and a thick sleeve
BESIDE_M = 0.075  # this far from the axis, a ray passes even a loose sleeve
MIN_RIDGE_M = 0.02
# Log-likelihood ratios of one sample. Empirical.
ON_MASK, ON_RIDGE, SEEN_THROUGH = 2.0, 1.5, -2.0


class ArmView:
    """`masks` is (2, 48, 64) bool, left then right."""

    def __init__(self, depth_m: np.ndarray, intrinsics: Intrinsics, masks: np.ndarray) -> None:
        self._depth_m = depth_m
        self._intrinsics = intrinsics
        self._masks = masks
        self._size = depth_m.shape[1], depth_m.shape[0]

    def surface_m(self, side: int) -> np.ndarray:
        """Points (N, 3) on the hand and the bare forearm."""
        rows, columns = np.nonzero(self._masks[side])
        stride = len(rows) // MAX_SURFACE_POINTS + 1
        cells = np.column_stack([columns[::stride], rows[::stride]])
        pixels = rescale_px(cells + CELL_CORNERS, GRID_SIZE, self._size)
        # A cell on the outline also holds background, so the arm is the nearest thing in it.
        around_m = read_at(self._depth_m, pixels)
        depths_m = np.where(around_m > MIN_REACH_M, around_m, np.inf).min(0)
        valid = depths_m < MAX_REACH_M
        if valid.any():
            median_m = np.sort(depths_m[valid])[np.count_nonzero(valid) // 2]
            valid &= abs(depths_m - median_m) < MAX_DEPTH_SPREAD_M
        return self._intrinsics.rays(pixels[0, valid]) * depths_m[valid, None]

    def forearm_scores(self, side: int, palm_m: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """The log-likelihood of a forearm that leaves the palm in each of the directions (N, 3).

        A sample counts for it if a surface is there that is on the mask or, like a sleeve, stands out from what is
        beside it. It counts against it if the camera sees through it. One that is hidden or out of view says nothing.
        """
        axis_m = palm_m + SAMPLE_DISTANCES_M[..., None] * directions
        pixels = np.fmax(self._intrinsics.project(axis_m), -1)  # NaN, behind the camera, becomes out of view
        inside = (pixels >= 0) & (pixels < self._size)
        in_view = inside[..., 0] & inside[..., 1]
        measured_m = read_at(self._depth_m, pixels)
        known = in_view & (measured_m > 0) & (measured_m < np.inf)
        behind_m = np.where(known, measured_m - (axis_m[..., 2] - SAMPLE_RADII_M), -1)
        agreement = np.maximum(1 - (behind_m / DEPTH_TOLERANCE_M) ** 2, 0)

        cells = rescale_px(pixels, self._size, GRID_SIZE)
        on_own_mask = read_at(self._masks[side], cells)
        on_other_mask = read_at(self._masks[1 - side], cells)
        on_ridge = self._on_ridge(pixels, axis_m[..., 2], measured_m, directions @ cross_matrices(palm_m))
        support = ON_MASK * on_own_mask + ON_RIDGE * (on_ridge & ~on_other_mask)
        return (agreement * support + SEEN_THROUGH * (behind_m > DEPTH_TOLERANCE_M)).sum(0)

    def _on_ridge(
        self, pixels: np.ndarray, axis_depths_m: np.ndarray, measured_m: np.ndarray, sideways: np.ndarray
    ) -> np.ndarray:
        """Whether the surface falls away on both sides of each sample. A hole, as beside an edge, counts as that."""
        across = sideways[:, :2] / np.maximum(np.hypot(sideways[:, :1], sideways[:, 1:2]), 1e-9)
        beside_px = BESIDE_M * self._intrinsics.fx / np.maximum(axis_depths_m, MIN_REACH_M)
        offsets_px = across * beside_px[..., None]
        beside_m = read_at(self._depth_m, np.array([pixels + offsets_px, pixels - offsets_px]))
        return ~((beside_m > 0) & (beside_m < measured_m + MIN_RIDGE_M)).any(0)
