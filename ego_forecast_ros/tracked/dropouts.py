"""Recognise what a tracker reports while it has lost the head or a hand."""

import math

import numpy as np

from ego_forecast_ros.head.external import MAX_POSE_GAP_NS

# A point at rest may repeat if it is rounded to a millimetre, but it comes to rest by smaller steps than this.
MIN_ABRUPT_STEP_M = 0.002


class HoldDetector:
    """Many trackers repeat a lost point's last place, or a placeholder. It then stops dead, which no body does.

    Brief repeats pass, because a log may be written faster than its tracker updates.
    """

    def __init__(self) -> None:
        self._point_m: list[float] | None = None
        self._since_ns = 0
        self._stopped_abruptly = False

    def is_held(self, stamp_ns: int, point_m: np.ndarray) -> bool:
        point = point_m.tolist()
        if math.isnan(point[0]):
            return False
        if point != self._point_m:
            self._stopped_abruptly = math.dist(point, self._point_m or point) > MIN_ABRUPT_STEP_M
            self._point_m = point
            self._since_ns = stamp_ns
        return self._stopped_abruptly and not 0 <= stamp_ns - self._since_ns <= MAX_POSE_GAP_NS
