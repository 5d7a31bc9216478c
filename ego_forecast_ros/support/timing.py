"""The time step and the forecast horizons, shared by inference and training, and rate limiting by stamp."""

from collections.abc import Sequence

import numpy as np

NS_PER_S = 1_000_000_000
# For sources without a clock of their own. Not zero, which means "the latest" to TF.
FIRST_STAMP_NS = NS_PER_S
STEP_HZ = 30
STEP_NS = NS_PER_S // STEP_HZ
FUTURE_STEPS = 30
OFFSETS_S = np.arange(1, FUTURE_STEPS + 1) / STEP_HZ
OFFSETS_S.flags.writeable = False
MASK_HORIZON_STEPS = (1, 15, 30)
MASK_HORIZONS_S = tuple(step / STEP_HZ for step in MASK_HORIZON_STEPS)
# A longer gap between frames, or a stamp that does not advance, empties every sliding window.
MAX_GAP_S = 0.35


def to_steps(times_s: Sequence[float]) -> list[int]:
    return [round(time_s * STEP_HZ) for time_s in times_s]


def is_contiguous(previous_ns: int | None, stamp_ns: int) -> bool:
    """Whether a frame follows the previous one closely enough to share its history."""
    return previous_ns is not None and 0 < stamp_ns - previous_ns <= MAX_GAP_S * NS_PER_S


class Throttle:
    """Lets something happen at most once in a period, by the frames' stamps. A jump back in time starts a new one."""

    def __init__(self, period_ns: int) -> None:
        self._period_ns = period_ns
        self._last_ns: int | None = None

    def allows(self, stamp_ns: int) -> bool:
        """Whether a period has passed. If so, the next one starts now."""
        if self._last_ns is not None and 0 <= stamp_ns - self._last_ns < self._period_ns:
            return False
        self._last_ns = stamp_ns
        return True
