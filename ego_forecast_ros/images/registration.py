"""Redraw a depth image as the colour camera would have seen it."""

import math

import cv2
import numpy as np

from ego_forecast_ros.geometry.camera import Intrinsics

MAX_POINTS = 130_000  # larger depth images are thinned
CELL_SPACINGS = 1.15  # cells a little coarser than the points leave no cracks between them
MAX_TANGENT = 2.5


class Registration:
    """Points are dropped into a pinhole grid, the nearest winning; each colour pixel then reads its cell."""

    def __init__(
        self,
        depth: Intrinsics,
        depth_size: tuple[int, int],
        colour: Intrinsics,
        colour_size: tuple[int, int],
        colour_T_depth: np.ndarray,
    ) -> None:
        self.stride = math.ceil(math.sqrt(depth_size[0] * depth_size[1] / MAX_POINTS))
        view = colour.rays(_pixels(colour_size, 1))[:, :2].clip(-MAX_TANGENT, MAX_TANGENT)
        focal = min(min(depth.fx, depth.fy) / self.stride / CELL_SPACINGS, colour.fx, 4000 / np.ptp(view))
        cells = ((view - view.min(0)) * focal + 1).astype(np.int16)
        # A ring of spare cells takes the points that fall outside the view.
        self.columns, self.rows = (cells.max(0) + 2).tolist()
        self.cells = cells.reshape(*colour_size[::-1], 2)
        to_grid = np.array([[focal, 0, 0], [0, focal, 0], [0, 0, 1]])
        to_grid[:2, 2] = 1 - view.min(0) * focal
        rays = depth.rays(_pixels(depth_size, self.stride))
        self.rays = (to_grid @ colour_T_depth[:3, :3] @ rays.T).astype(np.float32)
        self.shift = (to_grid @ colour_T_depth[:3, 3:]).astype(np.float32)

    def __call__(self, depth_m: np.ndarray) -> np.ndarray:
        depths_m = depth_m[:: self.stride, :: self.stride].ravel()
        with np.errstate(all="ignore"):
            x, y, z = self.rays * depths_m + self.shift
            known = np.flatnonzero((depths_m > 0) & (z > 0) & (z < np.inf))
            z = z[known]
            columns = (x[known] / z).clip(0, self.columns - 1).astype(np.intp)
            rows = (y[known] / z).clip(0, self.rows - 1).astype(np.intp)
        grid = np.full(self.rows * self.columns, np.inf, np.float32)
        np.minimum.at(grid, rows * self.columns + columns, z)
        grid[grid == np.inf] = 0
        return cv2.remap(grid.reshape(self.rows, -1), self.cells, None, cv2.INTER_NEAREST)  # type: ignore[call-overload]


def _pixels(size: tuple[int, int], stride: int) -> np.ndarray:
    return np.stack(np.meshgrid(*(np.arange(0.0, side, stride) for side in size)), -1).reshape(-1, 2)
