"""Check a depth stream's unit against what a head camera sees: something near, such as hands or a table."""

from collections import Counter, deque
from collections.abc import Callable

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.images.raw import RawDepth

MILLIMETRE_M = 0.001
SAMPLES_PER_SIDE = 32
MIN_VALID_FRACTION = 0.1  # a covered lens gives less
NEAR_QUANTILE = 0.05
FAR_QUANTILE = 0.95
MIN_FAR_TO_NEAR = 1.2  # a flatter image may be a wall or a cover, at any distance
# Where the nearest surfaces may be. At 0.1 mm to the unit, hands seem to be 3 m away or more.
MIN_NEAR_M = 0.07
MAX_NEAR_M = 2.5
MAX_DISTANT_M = 20  # up to here it may instead be a distant view; no head camera's depth reaches further
MIN_FLOAT_MILLIMETRES = 150  # smaller values may well be centimetres
VOTES_TO_SETTLE = 15  # half a second at 30 Hz
NOTHING_NEAR = (
    f"the depth seems to be in the wrong unit, since nothing in view is within {MAX_NEAR_M} m; publish 16UC1 in "
    "millimetres or 32FC1 in metres, or correct a folder's depth_scale_m. If the unit is right, bring a hand into view"
)


class DepthUnitError(EgoForecastError):
    """The depth is implausible in its stated unit. A later image, with something near in it, may still be usable."""


class DepthUnit:
    """Recent images vote for a unit. Once they all agree it is settled, and no further image is examined."""

    def __init__(self, stream: str, fix: str, note: Callable[[str], None]) -> None:
        self.settled_m: float | None = None
        self._stream = stream
        self._fix = fix
        self._note = note
        self._votes: deque[float | None] = deque(maxlen=VOTES_TO_SETTLE)  # None: no unit is certain
        self._has_noted = False

    def unit_m(self, depth: RawDepth) -> float:
        """Return the true metres per unit of this image, or raise `DepthUnitError`."""
        unit_m = self.settled_m or self._vote(depth)
        if unit_m != depth.unit_m and not self._has_noted:
            self._has_noted = True
            self._note(f"{self._stream} holds floats in millimetres, which are converted to metres")
        return unit_m

    def _vote(self, depth: RawDepth) -> float:
        near, far = _near_and_far(depth.samples)
        vote = _only_unit_m(near, depth)
        is_too_near = 0 < near * depth.unit_m < MIN_NEAR_M  # whole metres look flat too
        if far > MIN_FAR_TO_NEAR * near or is_too_near:
            self._votes.append(vote)
        if not self._votes:
            return vote or depth.unit_m

        winner, count = Counter(reversed(self._votes)).most_common(1)[0]  # the newer wins a tie
        if count == VOTES_TO_SETTLE:
            self.settled_m = winner
        if winner is None:
            raise DepthUnitError(
                f"{self._stream} seems to be in the wrong unit: at {depth.unit_m:g} m to the unit, the nearest things "
                f"in view are {near * depth.unit_m:.3g} m away, not {MIN_NEAR_M} to {MAX_DISTANT_M} m; {self._fix}. "
                "If the unit is right, bring a hand into view"
            )
        return winner


class NearViewCheck:
    """Only something near, such as a hand, tells a distant view from depth in too fine a unit, such as 0.1 mm."""

    def __init__(self) -> None:
        self._near_in_a_row = 0
        self._distant_lead = 0  # how many more images have been distant than near

    def doubts(self, depth_m: np.ndarray) -> bool:
        """Whether this image leaves the unit in doubt. None does once enough in a row have had something near."""
        if self._near_in_a_row >= VOTES_TO_SETTLE:
            return False
        near_m, far_m = _near_and_far(depth_m)
        if near_m > MAX_NEAR_M:
            self._near_in_a_row = 0
            self._distant_lead += far_m > MIN_FAR_TO_NEAR * near_m
        elif near_m:
            self._near_in_a_row += 1
            self._distant_lead -= 1
        return near_m > MAX_NEAR_M

    def finish(self, name: str) -> None:
        """Refuse a whole recording that was mostly distant, and still was at its end."""
        if self._distant_lead > 0 and not self._near_in_a_row:
            raise DepthUnitError(f"{name}: {NOTHING_NEAR}")


def _near_and_far(samples: np.ndarray) -> tuple[float, float]:
    """In the image's own unit; zeros if it is nearly empty."""
    height, width = samples.shape
    grid = samples[:: max(height // SAMPLES_PER_SIDE, 1), :: max(width // SAMPLES_PER_SIDE, 1)]
    with np.errstate(invalid="ignore"):  # a signalling NaN means unknown, like any other
        valid = np.sort(grid[np.isfinite(grid) & (grid > 0)])
    if len(valid) < MIN_VALID_FRACTION * grid.size:
        return 0.0, 0.0
    return float(valid[int(NEAR_QUANTILE * len(valid))]), float(valid[int(FAR_QUANTILE * len(valid))])


def _only_unit_m(near: float, depth: RawDepth) -> float | None:
    """Integers are never converted, because sensors count in 0.1, 0.2 and 0.25 mm, which look alike."""
    if MIN_NEAR_M <= near * depth.unit_m <= MAX_DISTANT_M:
        return depth.unit_m
    is_float = depth.samples.dtype.kind == "f"
    if is_float and MIN_FLOAT_MILLIMETRES <= near <= MAX_DISTANT_M / MILLIMETRE_M:
        return MILLIMETRE_M
    return None
