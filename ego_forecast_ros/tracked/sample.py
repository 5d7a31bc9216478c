"""What a headset reports at one instant."""

from typing import NamedTuple

import numpy as np

from ego_forecast_ros.geometry.poses import Estimate


class Sample(NamedTuple):
    """The head has optical axes, and the world is right-handed."""

    stamp_ns: int
    head: Estimate | None  # None if it is not tracked
    palms_m: np.ndarray  # (2, 3), left then right, in the world; NaN if not tracked
