"""Register a depth image to the colour camera: reproject it as that camera would have seen it."""

import math

import cv2
import numpy as np

from ego_forecast_ros.geometry.camera import Intrinsics

MAX_POINTS = 130_000  # larger depth images are subsampled
CELL_TO_POINT_SPACING = 1.15  # cells a little coarser than the points leave no cracks between them
# A very wide lens must not make the grid huge.
MAX_RAY_TANGENT = 2.5
MAX_GRID_SIDE = 4000


class Registration:
    """Depth points are projected into a z-buffer on a pinhole grid, and each colour pixel then reads its cell.

    The attributes are lookup tables, which the CUDA kernels use too.
    """

    def __init__(
        self,
        depth: Intrinsics,
        depth_size: tuple[int, int],
        colour: Intrinsics,
        colour_size: tuple[int, int],
        colour_T_depth: np.ndarray,
    ) -> None:
        self.stride = math.ceil(math.sqrt(depth_size[0] * depth_size[1] / MAX_POINTS))
        colour_rays = colour.rays(_pixel_grid(colour_size, 1))[:, :2].clip(-MAX_RAY_TANGENT, MAX_RAY_TANGENT)
        top_left = colour_rays.min(0)
        depth_focal = min(depth.fx, depth.fy) / self.stride
        focal = min(depth_focal / CELL_TO_POINT_SPACING, colour.fx, MAX_GRID_SIDE / np.ptp(colour_rays))

        # The grid has a border of one spare cell, which takes the points that fall outside the colour image.
        cells = ((colour_rays - top_left) * focal + 1).astype(np.int16)
        self.columns, self.rows = (cells.max(0) + 2).tolist()
        self.cells = cells.reshape(*colour_size[::-1], 2)
        cx, cy = 1 - top_left * focal
        grid_matrix = np.array([[focal, 0, cx], [0, focal, cy], [0, 0, 1]])

        # A depth pixel's homogeneous position in the grid is its ray times its depth, plus the shift.
        depth_rays = depth.rays(_pixel_grid(depth_size, self.stride))
        self.rays = (grid_matrix @ colour_T_depth[:3, :3] @ depth_rays.T).astype(np.float32)
        self.shift = (grid_matrix @ colour_T_depth[:3, 3:]).astype(np.float32)

    def __call__(self, depth_m: np.ndarray) -> np.ndarray:
        """Return the depth at each colour pixel; 0 where it is unknown."""
        depths_m = depth_m[:: self.stride, :: self.stride].ravel()
        with np.errstate(all="ignore"):
            x, y, z = self.rays * depths_m + self.shift
            valid = np.flatnonzero((depths_m > 0) & (z > 0) & (z < np.inf))
            z = z[valid]
            columns = (x[valid] / z).clip(0, self.columns - 1).astype(np.intp)
            rows = (y[valid] / z).clip(0, self.rows - 1).astype(np.intp)
        z_buffer = np.full(self.rows * self.columns, np.inf, np.float32)
        np.minimum.at(z_buffer, rows * self.columns + columns, z)
        z_buffer[z_buffer == np.inf] = 0
        grid = z_buffer.reshape(self.rows, self.columns)
        return cv2.remap(grid, self.cells, None, cv2.INTER_NEAREST)  # type: ignore[call-overload]


def _pixel_grid(size: tuple[int, int], stride: int) -> np.ndarray:
    """The coordinates (N, 2) of every `stride`th pixel, row by row."""
    width, height = size
    x, y = np.meshgrid(np.arange(0.0, width, stride), np.arange(0.0, height, stride))
    return np.column_stack([x.ravel(), y.ravel()])
