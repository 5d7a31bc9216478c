"""The scene as coloured points, for RViz."""

import numpy as np

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.poses import transform

COLUMNS, MAX_DEPTH_M = 128, 5.0
# RViz reads `rgb` as the bytes blue, green, red and one unused, in a field that claims to be a float.
POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "rgb")])


def scene_points(frame: Frame | None, world_T_camera: np.ndarray | None) -> np.ndarray:
    """Return one row of records, which is empty without depth or a pose."""
    if frame is None or frame.depth_m is None or frame.intrinsics is None or world_T_camera is None:
        return np.zeros((1, 0), POINT)
    stride = max(frame.size[0] // COLUMNS, 1)
    depth_m = frame.depth_m[::stride, ::stride]
    rows, columns = (stride * index for index in np.nonzero((depth_m > 0) & (depth_m < MAX_DEPTH_M)))
    values = np.zeros((len(rows), 4), "<f4")
    rays = frame.intrinsics.rays(np.column_stack([columns, rows]))
    values[:, :3] = transform(world_T_camera, rays * frame.depth_m[rows, columns, None])
    values.view(np.uint8)[:, 12:15] = frame.rgb[rows, columns, ::-1]
    return values.view(POINT).reshape(1, -1)
