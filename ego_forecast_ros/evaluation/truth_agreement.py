"""Measure how well ground truth agrees with what the camera saw: its own motion, and the palms in front of it.

Both are relative to the camera, so neither the truth's world frame nor the odometry's drift matters.
"""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.evaluation.frame_record import FrameRecord
from ego_forecast_ros.evaluation.truth_tracks import pose_distances_m
from ego_forecast_ros.geometry.poses import invert, untransform_each
from ego_forecast_ros.support.timing import NS_PER_S, Throttle, is_contiguous

FIRST_SAMPLE_PERIOD_NS = NS_PER_S // 10
MAX_SAMPLES = 600  # beyond this, every other sample goes and the period doubles
MIN_SAMPLES = 8  # fewer are no evidence
MOTION_SPAN_NS = NS_PER_S  # the camera's motion is compared over a forecast's length

# The tolerances are empirical. Within them there is nothing to explain.
MOTION_TOLERANCE_M = 0.015  # allows for the noise of both trackers
MOTION_TOLERANCE_FRACTION = 0.25  # of the motion; allows for drift, latency and a roughly measured mount
PALM_TOLERANCE_M = 0.05  # allows for a marker on the back of the hand
MIN_MOTION_M = 0.02  # a camera that moves less says little about the truth's axes
MAX_REACH_M = 1.2  # from the camera to a palm, with room to spare
# Beyond these, no ordinary error is the cause.
MOTION_LIMIT_TOLERANCES = 2.0
PALM_LIMIT_M = 0.2
# A hand that was seldom seen may only ever have been a false detection.
MIN_SEEN_FRACTION = 0.1  # of the samples
MIN_SEEN_RATIO = 1 / 3  # of how often the other hand was seen


class Observations(NamedTuple):
    """What the camera saw at N times. NaN means unknown."""

    times_s: np.ndarray
    earlier_times_s: np.ndarray  # about a second before
    motions: np.ndarray  # (N, 4, 4): the camera's pose in its own earlier frame
    palms_m: np.ndarray  # (N, 2, 3), in the camera's frame


class TruthSamples(NamedTuple):
    """The truth at the times of the observations."""

    earlier_head: np.ndarray  # (N, 4, 4)
    head: np.ndarray
    hands: np.ndarray  # (N, 2, 4, 4)
    head_T_camera: np.ndarray

    def motions(self) -> np.ndarray:
        earlier = self.earlier_head @ self.head_T_camera
        later = self.head @ self.head_T_camera
        return invert_each(earlier) @ later

    def palms_m(self) -> np.ndarray:
        """In the camera's frame."""
        return untransform_each((self.head @ self.head_T_camera)[:, None], self.hands[..., :3, 3])


class Observer:
    """Collects observations evenly over a recording of any length."""

    def __init__(self) -> None:
        self._rows: list[tuple[float, float, np.ndarray, np.ndarray]] = []
        self._period_ns = FIRST_SAMPLE_PERIOD_NS
        self._throttle = Throttle(self._period_ns)
        self._poses: deque[tuple[int, np.ndarray]] = deque()  # of the last second, while the odometry is unbroken
        self._world_frame = ""

    def add(self, record: FrameRecord) -> None:
        """`record` must still be in the forecaster's own world."""
        is_unbroken = self._poses and is_contiguous(self._poses[-1][0], record.stamp_ns)
        if not is_unbroken or record.has_pose_fault or record.world_frame != self._world_frame:
            self._poses.clear()
        self._world_frame = record.world_frame
        if record.world_T_camera is None:
            return
        if not record.has_pose_fault:
            self._poses.append((record.stamp_ns, record.world_T_camera))
        while len(self._poses) > 1 and record.stamp_ns - self._poses[1][0] >= MOTION_SPAN_NS:
            self._poses.popleft()
        if self._throttle.allows(record.stamp_ns):
            self._sample(record, record.world_T_camera)

    def observations(self) -> Observations | None:
        return Observations(*map(np.array, zip(*self._rows, strict=True))) if self._rows else None

    def _sample(self, record: FrameRecord, world_T_camera: np.ndarray) -> None:
        earlier_s = np.nan
        motion = np.full((4, 4), np.nan)
        if self._poses and record.stamp_ns - self._poses[0][0] >= MOTION_SPAN_NS:
            earlier_ns, world_T_earlier = self._poses[0]
            earlier_s = earlier_ns / NS_PER_S
            motion = invert(world_T_earlier) @ world_T_camera
        palms_m = untransform_each(world_T_camera, record.palms_m)
        self._rows.append((record.stamp_ns / NS_PER_S, earlier_s, motion, palms_m))
        if len(self._rows) > MAX_SAMPLES:
            del self._rows[1::2]
            self._period_ns *= 2
            self._throttle = Throttle(self._period_ns)


@dataclass(frozen=True)
class Agreement:
    """Each error is zero where there is too little evidence. The palms' are those of the worse hand."""

    motion_samples: int
    motion_error: float  # the median, in tolerances
    motion_error_when_moving: float  # the same, while the camera moved, if it did
    palm_samples: int
    palm_error_m: float  # the median
    palm_upper_error_m: float  # the upper quartile, which also shows what is wrong only while a hand moves
    reach_m: float  # the median distance from the camera to the true palm, seen or not

    @property
    def misfit(self) -> float:
        """The worst error, in tolerances."""
        overreach_m = self.reach_m - MAX_REACH_M
        return max(self.motion_error_when_moving, max(self.palm_upper_error_m, overreach_m) / PALM_TOLERANCE_M)

    @property
    def is_gross(self) -> bool:
        """Whether the misfit is more than an offset between a marker and the palm can cause."""
        return self.motion_error_when_moving > 1 or self.palm_upper_error_m > PALM_LIMIT_M or self.reach_m > MAX_REACH_M

    def contradiction(self) -> str | None:
        """Why the truth cannot be right, if it disagrees beyond the limits for most of the recording."""
        if self.reach_m > MAX_REACH_M:
            return f"a true palm is typically {self.reach_m:.1f} m from the camera, which is out of reach"
        if self.palm_error_m > PALM_LIMIT_M:
            return f"a true palm is typically {100 * self.palm_error_m:.0f} cm from the one seen"
        # Palms that agree vouch for the head's truth. It is then the odometry that is wrong, which scoring should show.
        if not self.palm_samples and self.motion_error > MOTION_LIMIT_TOLERANCES:
            return "the true head moves otherwise than the camera did"
        return None


def measure_agreement(seen: Observations, truth: TruthSamples) -> Agreement:
    travel_m = pose_distances_m(seen.motions, np.eye(4))
    tolerances_m = MOTION_TOLERANCE_M + MOTION_TOLERANCE_FRACTION * travel_m
    motion_errors = pose_distances_m(seen.motions, truth.motions()) / tolerances_m
    all_errors = _evidence(motion_errors)
    moving_errors = _evidence(motion_errors[travel_m > MIN_MOTION_M])

    true_palms_m = truth.palms_m()
    distances_m = np.linalg.norm(true_palms_m - seen.palms_m, axis=2)
    palm_errors_m = [_evidence(distances_m[:, hand]) for hand in reliably_seen_hands(seen)]
    reaches_m = [_evidence(reach_m) for reach_m in np.linalg.norm(true_palms_m, axis=2).T]
    return Agreement(
        motion_samples=len(all_errors),
        motion_error=_worst_quantile([all_errors], 0.5),
        motion_error_when_moving=_worst_quantile([moving_errors if len(moving_errors) else all_errors], 0.5),
        palm_samples=sum(map(len, palm_errors_m)),
        palm_error_m=_worst_quantile(palm_errors_m, 0.5),
        palm_upper_error_m=_worst_quantile(palm_errors_m, 0.75),
        reach_m=_worst_quantile(reaches_m, 0.5),
    )


def reliably_seen_hands(seen: Observations) -> np.ndarray:
    fractions = np.isfinite(seen.palms_m[..., 0]).mean(0)
    return np.flatnonzero(fractions >= max(MIN_SEEN_FRACTION, MIN_SEEN_RATIO * fractions.max()))


def invert_each(a_T_b: np.ndarray) -> np.ndarray:
    """Invert poses (..., 4, 4). NaN stays NaN."""
    b_T_a = a_T_b.copy()
    b_T_a[..., :3, :3] = a_T_b[..., :3, :3].swapaxes(-1, -2)
    b_T_a[..., :3, 3] = untransform_each(a_T_b, np.zeros(3))
    return b_T_a


def _evidence(values: np.ndarray) -> np.ndarray:
    """The known values, or none if they are too few."""
    known = values[np.isfinite(values)]
    return known if len(known) >= MIN_SAMPLES else known[:0]


def _worst_quantile(groups: list[np.ndarray], fraction: float) -> float:
    """A diagnosis calls this thousands of times, and on so few values sorting is quicker than `np.quantile`."""
    return max((float(np.sort(values)[int(fraction * len(values))]) for values in groups if len(values)), default=0.0)
