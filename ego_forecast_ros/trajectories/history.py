"""The recent tracks of both palms. A track is broken rather than continued with a different object."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.networks.shapes import PAST_STEPS
from ego_forecast_ros.support.timing import NS_PER_S
from ego_forecast_ros.support.windows import Window

# No hand gains this much speed between two frames. A palm that seems to is another hand's, or a false detection.
MAX_SPEED_GAIN_M_S = 3.5
MAX_IMAGE_SPEED_GAIN_PER_S = 3.5  # in normalised image coordinates
POSITION_TOLERANCE = 0.04  # for measurement noise, in the palms' own units


class _Measurement(NamedTuple):
    stamp_ns: int
    palm: list[float]
    speed: float


class History(Window):
    """A window whose rows start with the two palms. A palm that jumps, or swaps with the other, loses its past.

    `on_break` is called with the hand's index whenever that happens.
    """

    def __init__(self, max_speed_gain: float, on_break: Callable[[int], None]) -> None:
        super().__init__(np.arange(PAST_STEPS)[::-1])
        self._max_speed_gain = max_speed_gain
        self._on_break = on_break
        self._last: dict[int, _Measurement] = {}

    def push(self, stamp_ns: int, row: np.ndarray) -> None:
        seen_palms = {hand: palm for hand, palm in enumerate(row[:2].tolist()) if not math.isnan(palm[0])}
        measurements = {}
        for hand, palm in seen_palms.items():
            speed = self._max_speed_gain  # a new track's speed is unknown, and the hand may already be moving
            last = self._last.get(hand)
            if last and stamp_ns > last.stamp_ns:
                elapsed_s = (stamp_ns - last.stamp_ns) / NS_PER_S
                distance = math.dist(palm, last.palm)
                max_distance = POSITION_TOLERANCE + (last.speed + self._max_speed_gain) * elapsed_s
                if distance > max_distance or self._is_swapped(hand, seen_palms, distance):
                    self.forget(hand)
                else:
                    speed = distance / elapsed_s
            measurements[hand] = _Measurement(stamp_ns, palm, speed)
        self._last.update(measurements)
        super().push(stamp_ns, row)

    def forget(self, *hands: int) -> None:
        for hand in hands:
            self._on_break(hand)
            if len(self.rows):
                self.rows[:, hand] = np.nan

    def _is_swapped(self, hand: int, seen_palms: dict[int, list[float]], to_own_track: float) -> bool:
        """Whether a palm fits the other hand's track twice as well as its own, and better than the other palm does."""
        other_hand = 1 - hand
        other_track = self._last.get(other_hand)
        if to_own_track < POSITION_TOLERANCE or not other_track:
            return False
        to_other_track = math.dist(seen_palms[hand], other_track.palm)
        if 2 * to_other_track >= to_own_track:
            return False
        return other_hand not in seen_palms or to_other_track < math.dist(seen_palms[other_hand], other_track.palm)
