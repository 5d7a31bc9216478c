"""Join a headset's streams, from TF or pose topics, into samples. They may differ in rate, and a palm's may stop."""

from collections.abc import Sequence

import numpy as np

from ego_forecast_ros.geometry.poses import Estimate
from ego_forecast_ros.head.external import MAX_POSE_GAP_NS
from ego_forecast_ros.head.locator import Locator
from ego_forecast_ros.head.tf_buffer import TransformError, follow
from ego_forecast_ros.head.timeline import MAX_LATENESS_NS
from ego_forecast_ros.support.placement import Placement
from ego_forecast_ros.support.timing import NS_PER_S
from ego_forecast_ros.tracked.sample import Sample
from ego_forecast_ros.trajectories.types import HAND_NAMES

MIN_PERIOD_NS = NS_PER_S // 65  # every pose at 60 Hz passes despite jitter; faster ones would only cost time
NO_ROTATION = (0.0, 0.0, 0.0, 1.0)


class Streams:
    """The head is the locator's pose topic, or else `head_frame`. For one thread.

    Each of `palms` is a TF frame, a topic whose poses come through `add_palm`, or empty for a hand that is not tracked.
    """

    def __init__(self, locator: Locator, head_frame: str, palms: Sequence[str]) -> None:
        self._locator = locator
        self._head_frame = head_frame
        self._palms = palms
        self._stamp_ns: int | None = None
        self._ever_placed = [not palm for palm in palms]
        self._why_not_placed = [""] * len(palms)

    def add_palm(self, topic: str, frame: str, stamp_ns: int, palm: Estimate | None) -> None:
        """A topic is kept as one more edge of TF, so its poses may be in any frame. `palm` is None if it is lost."""
        x, y, z = palm.pose[:3, 3].tolist() if palm else (np.nan,) * 3
        self._locator.buffer.add_moving(frame, topic, stamp_ns, (x, y, z, *NO_ROTATION))

    def next_stamp(self) -> int | None:
        """The latest time that every running stream has reached, unless it is too soon after the last one."""
        head_ns = self._newest_head_ns()
        if head_ns is None:
            return None
        palms_ns = (self._newest_ns(palm) for palm in self._palms if palm)
        running_ns = [ns for ns in palms_ns if ns is not None and head_ns - ns <= MAX_POSE_GAP_NS]
        stamp_ns = min([head_ns, *running_ns])
        if self._stamp_ns is not None and -MAX_LATENESS_NS < stamp_ns - self._stamp_ns < MIN_PERIOD_NS:
            return None
        self._stamp_ns = stamp_ns
        return stamp_ns

    def at(self, stamp_ns: int) -> tuple[Sample, Placement]:
        """The head still has the tracker's own axes."""
        head, placement = self._locator.locate(stamp_ns, self._head_frame)
        palms_m = np.full((len(HAND_NAMES), 3), np.nan)
        for hand, palm in enumerate(self._palms):
            if not palm:
                continue
            try:
                hops = self._locator.buffer.route(placement.world, [palm])
                palms_m[hand] = follow(placement.world, hops, [stamp_ns], stamp_ns)[palm][0, :3, 3]
                self._ever_placed[hand] = True
            except TransformError as error:
                self._why_not_placed[hand] = str(error)
        return Sample(stamp_ns, head, palms_m), placement

    def head_problem(self) -> str:
        """Empty once the head has had a pose."""
        if self._newest_head_ns() is not None:
            return ""
        if self._locator.poses:
            return self._locator.poses.fault(0).message
        return f"waiting for /tf to move {self._head_frame!r}; if it is the wrong frame, set head_frame:="

    def palm_problem(self) -> str:
        """A palm that is lost for a while is no problem, but one that has never been placed may be misnamed."""
        reasons = zip(HAND_NAMES, self._ever_placed, self._why_not_placed, strict=True)
        return "; ".join(f"{hand}_palm has had no pose: {why}" for hand, placed, why in reasons if why and not placed)

    def _newest_head_ns(self) -> int | None:
        if self._locator.poses:
            return next(reversed(self._locator.poses.track.stamps_ns), None)
        return self._newest_ns(self._head_frame)

    def _newest_ns(self, frame: str) -> int | None:
        """The stamp of the nearest moving edge above a frame, which is the one that its tracker publishes."""
        buffer = self._locator.buffer
        to_root = buffer.route(frame, buffer.lineage(frame)[-1:])
        stamps_ns = next((hop.edge.timeline.stamps_ns for hop in to_root if not hop.edge.static), [])
        return next(reversed(stamps_ns), None)


def is_topic(palm: str) -> bool:
    return palm.startswith("/")
