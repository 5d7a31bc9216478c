"""Pair colour with depth by stamp, in bounded memory."""

from collections import deque
from dataclasses import dataclass
from typing import Generic, TypeVar

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.recordings.report import Report
from ego_forecast_ros.support.timing import NS_PER_S

# Two stamps pair when they are within half a frame period, so that an image has at most one partner.
# The tolerance is kept between these bounds.
MIN_TOLERANCE_NS = 4_000_000
MAX_TOLERANCE_NS = 20_000_000
QUEUE_LENGTH = 16  # images of one stream that may wait for a partner
PERIOD_WINDOW = 16  # the frame period is the shortest of this many recent intervals
MAX_LATENESS_NS = NS_PER_S // 2  # a stamp further back than this starts a new timeline
MIN_CLOCK_OFFSET_NS = NS_PER_S // 5  # a smaller offset may only be the streams' different delays
CLOCK_FIX = "have the driver stamp both from one clock and synchronise them (realsense2_camera: enable_sync:=true)"

Item = TypeVar("Item")


@dataclass(frozen=True)
class Pair(Generic[Item]):
    stamp_ns: int  # the colour image's
    colour: Item
    depth: Item


class Pairer(Generic[Item]):
    """Each list has an entry for colour and then one for depth, so `is_depth` indexes it."""

    def __init__(self) -> None:
        self.received = [0, 0]
        self.paired = 0
        self.late = 0
        self.rewinds = 0
        self._queues: list[deque[tuple[int, Item]]] = [deque(maxlen=QUEUE_LENGTH), deque(maxlen=QUEUE_LENGTH)]
        self._newest_ns: list[int | None] = [None, None]
        self._intervals_ns: deque[int] = deque(maxlen=PERIOD_WINDOW)

    def advances(self, stamp_ns: int, is_depth: bool) -> bool:
        """Count an image. Return False if it is late or repeated, and should be dropped."""
        self.received[is_depth] += 1
        newest_ns = self._newest_ns[is_depth]
        if newest_ns is not None:
            interval_ns = stamp_ns - newest_ns
            if interval_ns > 0:
                self._intervals_ns.append(interval_ns)
            elif interval_ns >= -MAX_LATENESS_NS:
                self.late += 1
                return False
            else:
                self._rewind(is_depth)
        self._newest_ns[is_depth] = stamp_ns
        return True

    def add(self, stamp_ns: int, item: Item, is_depth: bool) -> Pair[Item] | None:
        """Return the pair that this image completes, if any."""
        if not self.advances(stamp_ns, is_depth):
            return None
        partner = self._take_partner(stamp_ns, self._queues[not is_depth])
        if partner is None:
            self._queues[is_depth].append((stamp_ns, item))
            return None
        self._queues[is_depth].clear()
        self.paired += 1
        partner_ns, partner_item = partner
        if is_depth:
            return Pair(partner_ns, colour=partner_item, depth=item)
        return Pair(stamp_ns, colour=item, depth=partner_item)

    def mismatch(self) -> str:
        """Why images are not being paired, judged by the newest stamp of each stream."""
        colour_ns, depth_ns = self._newest_ns
        problem = "no depth image has a stamp near a colour image's"
        if colour_ns is None or depth_ns is None:
            return problem
        offset_ns = abs(depth_ns - colour_ns)
        direction = "ahead of" if depth_ns > colour_ns else "behind"
        cause = ", so they are on different clocks" if offset_ns >= MIN_CLOCK_OFFSET_NS else ""
        return f"{problem}: depth is {offset_ns / NS_PER_S:.3f} s {direction} colour{cause}; {CLOCK_FIX}"

    def finish(self, report: Report) -> None:
        """At the end of a recording, note what was left out."""
        colour_count, depth_count = self.received
        if colour_count and depth_count and not self.paired:
            raise EgoForecastError(f"{report.name}: {self.mismatch()}")
        for count, stream, other in ((colour_count, "colour", "depth"), (depth_count, "depth", "colour")):
            if self.paired and count > self.paired:
                report.note(f"{count - self.paired} of {count} {stream} images had no {other} image and were skipped")
        if self.late:
            report.note(f"{self.late} images were late or repeated, and were skipped")
        if self.rewinds:
            report.note(f"the stamps jump back {self.rewinds} times; tracking restarts at each")

    def _rewind(self, is_depth: bool) -> None:
        # Queued images are from the old timeline, and a looping recording would repeat their stamps.
        self._queues[is_depth].clear()
        if not is_depth:  # both streams jump, and the jump counts once
            self.rewinds += 1

    def _take_partner(self, stamp_ns: int, queue: deque[tuple[int, Item]]) -> tuple[int, Item] | None:
        """Pop the image nearest to `stamp_ns`, if it is near enough, and drop the older ones."""
        gaps_ns = [abs(queued_ns - stamp_ns) for queued_ns, _ in queue]
        if not gaps_ns or min(gaps_ns) > self._tolerance_ns():
            return None
        for _ in range(gaps_ns.index(min(gaps_ns))):
            queue.popleft()
        return queue.popleft()

    def _tolerance_ns(self) -> int:
        half_period_ns = min(self._intervals_ns, default=0) // 2
        return min(max(half_period_ns, MIN_TOLERANCE_NS), MAX_TOLERANCE_NS)
