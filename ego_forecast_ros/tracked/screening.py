"""The first stage for tracked hands: take out of each sample whatever cannot be a measurement."""

import numpy as np

from ego_forecast_ros.geometry.poses import Estimate
from ego_forecast_ros.head.external import is_jump
from ego_forecast_ros.head.sources import INVALID_POSE, JUMPED, is_rigid
from ego_forecast_ros.support.faults import Cause, Fault
from ego_forecast_ros.support.stopwatch import stage
from ego_forecast_ros.support.timing import is_contiguous
from ego_forecast_ros.tracked.axes import MAX_PALM_RANGE_M, misplacement_message, palm_directions
from ego_forecast_ros.tracked.dropouts import HoldDetector
from ego_forecast_ros.tracked.sample import Sample

NO_HEAD = Fault(Cause.POSE_LOST, "the head is not tracked")
HELD_HEAD = Fault(Cause.POSE_LOST, "the head stopped dead, so the tracker has lost it and repeats one pose")
OUT_OF_REACH = Fault(
    Cause.WRONG_FRAME, f"the palms are over {MAX_PALM_RANGE_M} m from the head; all must be in metres, in one frame"
)


class Screen:
    def __init__(self) -> None:
        self._head_hold = HoldDetector()
        self._palm_holds = (HoldDetector(), HoldDetector())
        self._last_head: tuple[int, np.ndarray] | None = None

    @stage("screening")
    def step(self, sample: Sample) -> tuple[Sample, Fault | None]:
        """With a fault, the sample that is returned holds nothing."""
        stamp_ns, head, palms_m = sample
        fault = self._head_fault(stamp_ns, head)
        palms_m = self._measured(stamp_ns, palms_m)
        if head and not fault:
            ranges_m = np.linalg.norm(palms_m - head.pose[:3, 3], axis=1)
            is_too_far = ranges_m > MAX_PALM_RANGE_M
            palms_m[is_too_far] = np.nan
            if not is_too_far.all():
                return Sample(stamp_ns, head, palms_m), None
            fault = OUT_OF_REACH
        return Sample(stamp_ns, None, np.full((2, 3), np.nan)), fault

    def _head_fault(self, stamp_ns: int, head: Estimate | None) -> Fault | None:
        if head is None:
            return NO_HEAD
        if not is_rigid(head.pose):
            return INVALID_POSE
        last = self._last_head
        self._last_head = stamp_ns, head.pose.copy()
        is_held = self._head_hold.is_held(stamp_ns, head.pose[:3, 3])
        if last and is_contiguous(last[0], stamp_ns) and is_jump(last[1], head.pose, stamp_ns - last[0]):
            return JUMPED
        return HELD_HEAD if is_held else None

    def _measured(self, stamp_ns: int, palms_m: np.ndarray) -> np.ndarray:
        palms_m = without_placeholders(palms_m)
        for hold, palm_m in zip(self._palm_holds, palms_m, strict=True):
            if hold.is_held(stamp_ns, palm_m):
                palm_m[:] = np.nan
        return palms_m


class AxesMonitor:
    """Judges the axes by every sample so far, since they never change while a hand may be anywhere for a moment."""

    def __init__(self, axes: str) -> None:
        self._axes = axes
        self._direction_sum = np.zeros(3)
        self._count = 0

    def step(self, sample: Sample) -> Fault | None:
        if sample.head:
            directions = palm_directions(sample.head.pose, sample.palms_m)
            self._direction_sum += directions.sum(0)
            self._count += len(directions)
        message = misplacement_message(self._axes, self._direction_sum / max(self._count, 1))
        return Fault(Cause.WRONG_FRAME, message) if message else None


def without_placeholders(palms_m: np.ndarray) -> np.ndarray:
    """A palm (..., 3) that is exactly at the origin, or not finite, is not tracked."""
    is_tracked = np.isfinite(palms_m).all(-1, keepdims=True) & palms_m.any(-1, keepdims=True)
    return np.where(is_tracked, palms_m, np.nan)
