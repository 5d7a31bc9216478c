"""The recent past of both palms, which never joins two different things into one track."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.networks.shapes import PAST_STEPS
from ego_forecast_ros.support.timing import NS_PER_S
from ego_forecast_ros.support.windows import Window

# No hand gains this much speed between two frames: a palm that does is another hand's, or a glitch.
WORLD_SPEED_M_S, IMAGE_SPEED_PER_S = 3.5, 3.5
SLACK = 0.04


class _Sighting(NamedTuple):
    stamp_ns: int
    palm: list[float]
    speed: float


class History(Window):
    """A window whose rows start with the two palms. A palm that jumps, or takes the other's place, loses its past."""

    def __init__(self, speed_gain: float, on_break: Callable[[int], None]) -> None:
        super().__init__(np.arange(PAST_STEPS)[::-1])
        self._speed_gain, self._on_break = speed_gain, on_break
        self._last: dict[int, _Sighting] = {}

    def push(self, stamp_ns: int, row: np.ndarray) -> None:
        palms = {hand: palm for hand, palm in enumerate(row[:2].tolist()) if not math.isnan(palm[0])}
        sightings = {}
        for hand, palm in palms.items():
            speed = self._speed_gain  # a new track may be under way
            if (last := self._last.get(hand)) and (elapsed_s := (stamp_ns - last.stamp_ns) / NS_PER_S) > 0:
                moved = math.dist(palm, last.palm)
                if moved > SLACK + (last.speed + self._speed_gain) * elapsed_s or self._swapped(hand, palms, moved):
                    self.forget(hand)
                else:
                    speed = moved / elapsed_s
            sightings[hand] = _Sighting(stamp_ns, palm, speed)
        self._last |= sightings
        super().push(stamp_ns, row)

    def forget(self, *hands: int) -> None:
        for hand in hands:
            self._on_break(hand)
            if len(self.rows):
                self.rows[:, hand] = np.nan

    def _swapped(self, hand: int, palms: dict[int, list[float]], moved: float) -> bool:
        """Whether this palm continues the other hand's track better than its own, and better than the other does."""
        if moved < SLACK or not (other := self._last.get(1 - hand)):
            return False
        to_other = math.dist(palms[hand], other.palm)
        return 2 * to_other < moved and (1 - hand not in palms or to_other < math.dist(palms[1 - hand], other.palm))
