"""Tell whether a calibration can describe an image, and whether two describe the same one."""

import math
from functools import lru_cache

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.geometry.camera import Intrinsics

# Across the longer side. A narrower lens cannot hold a hand at arm's length, and no pinhole lens is wider.
MIN_FIELD_OF_VIEW_DEG = 20
MAX_FIELD_OF_VIEW_DEG = 165
MAX_FOCAL_RATIO = 2.5  # pixels are square, unless the image was binned or resized along one side
# As a fraction of the image. The calibration of an image half as large is 0.25 from the centre on both axes.
MAX_DIAGONAL_OFFSET = 0.2
SAME_LENS_TOLERANCE_PX = 2.0  # empirical
COMPARED_FRACTIONS = (0.05, 0.25, 0.5, 0.75, 0.95)  # of the width and the height: where two lenses are compared


def check_calibration(intrinsics: Intrinsics, size: tuple[int, int], source: str) -> None:
    """Refuse a calibration that no head camera's whole image of `size` can have. The error calls it `source`."""
    problem = _impossibility(intrinsics, size)
    if problem:
        raise EgoForecastError(
            f"{source} is an impossible calibration for {size[0]}x{size[1]} images: {problem}; "
            "calibrate the camera, in pixels and at this size"
        )


@lru_cache(maxsize=2)
def is_same_lens(first: Intrinsics, second: Intrinsics, size: tuple[int, int]) -> bool:
    """Whether both put each ray on nearly the same pixel."""
    if first == second:
        return True
    if abs(first.matrix - second.matrix).max() > SAME_LENS_TOLERANCE_PX:
        return False
    pixels = np.array([(x, y) for x in COMPARED_FRACTIONS for y in COMPARED_FRACTIONS]) * size
    rays = first.rays(pixels)
    return bool(abs(first.project(rays) - second.project(rays)).max() <= SAME_LENS_TOLERANCE_PX)


def _impossibility(lens: Intrinsics, size: tuple[int, int]) -> str | None:
    width, height = size
    principal_point = f"the principal point ({lens.cx:g}, {lens.cy:g})"
    if not (0 < lens.cx < width and 0 < lens.cy < height):
        return f"{principal_point} is not inside the image"
    offsets = (lens.cx / width - 0.5, lens.cy / height - 0.5)
    if min(offsets) > MAX_DIAGONAL_OFFSET or max(offsets) < -MAX_DIAGONAL_OFFSET:
        return f"{principal_point} is the centre of an image of another size"

    focal_lengths = f"the focal lengths ({lens.fx:g}, {lens.fy:g})"
    field_of_view_deg = 2 * math.degrees(math.atan(max(width / lens.fx, height / lens.fy) / 2))
    if not MIN_FIELD_OF_VIEW_DEG <= field_of_view_deg <= MAX_FIELD_OF_VIEW_DEG:
        return f"{focal_lengths} give a field of view of {field_of_view_deg:.0f} degrees"
    if max(lens.fx, lens.fy) > MAX_FOCAL_RATIO * min(lens.fx, lens.fy):
        return f"{focal_lengths} are too unequal"
    return None
