"""Pair colour with depth by stamp, in bounded memory."""

from collections import deque
from dataclasses import dataclass
from typing import Generic, TypeVar

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.recordings.report import Report
from ego_forecast_ros.support.timing import NS_PER_S

# Stamps pair within half a frame period, which no two frames of one stream can share.
MIN_TOLERANCE_NS, MAX_TOLERANCE_NS = 4_000_000, 20_000_000
MAX_WAITING = 16
MAX_LATENESS_NS = NS_PER_S // 2  # a stamp further back than this starts a new timeline

Item = TypeVar("Item")


@dataclass(frozen=True)
class Pair(Generic[Item]):
    stamp_ns: int  # the colour image's
    colour: Item
    depth: Item


class Pairer(Generic[Item]):
    def __init__(self) -> None:
        self.paired = 0
        self.received = [0, 0]  # colour, depth
        self.late = self.rewinds = 0
        self._waiting: list[deque[tuple[int, Item]]] = [deque(maxlen=MAX_WAITING) for _ in range(2)]
        self._newest_ns: list[int | None] = [None, None]
        self._periods_ns: deque[int] = deque(maxlen=MAX_WAITING)

    def advances(self, stamp_ns: int, is_depth: bool) -> bool:
        """Count an image in. False if it is late or repeated, and should be dropped."""
        self.received[is_depth] += 1
        newest_ns = self._newest_ns[is_depth]
        if newest_ns is not None:
            if 0 <= newest_ns - stamp_ns <= MAX_LATENESS_NS:
                self.late += 1
                return False
            if stamp_ns > newest_ns:
                self._periods_ns.append(stamp_ns - newest_ns)
            else:  # what waits is from the old timeline, and a loop would bring its stamps round again
                self.rewinds += not is_depth
                self._waiting[is_depth].clear()
        self._newest_ns[is_depth] = stamp_ns
        return True

    def add(self, stamp_ns: int, item: Item, is_depth: bool) -> Pair[Item] | None:
        """Return the pair that this image completes, if any."""
        if not self.advances(stamp_ns, is_depth):
            return None
        own, others = self._waiting[is_depth], self._waiting[not is_depth]
        tolerance_ns = min(max(min(self._periods_ns, default=0) // 2, MIN_TOLERANCE_NS), MAX_TOLERANCE_NS)
        gap_ns, index = min(((abs(t - stamp_ns), n) for n, (t, _) in enumerate(others)), default=(0, None))
        if index is None or gap_ns > tolerance_ns:
            own.append((stamp_ns, item))
            return None
        other_ns, other = [others.popleft() for _ in range(index + 1)][-1]
        own.clear()
        self.paired += 1
        return Pair(other_ns, other, item) if is_depth else Pair(stamp_ns, item, other)

    def finish(self, report: Report) -> None:
        """At the end of a recording, say what was left out."""
        if all(self.received) and not self.paired:
            raise EgoForecastError(f"{report.name}: no depth image has a stamp near a colour image's")
        for count, own, other in zip(self.received, ("colour", "depth"), ("depth", "colour"), strict=True):
            if self.paired and count > self.paired:
                report.note(f"{count - self.paired} of {count} {own} images had no {other} image and were skipped")
        if self.late:
            report.note(f"{self.late} images were late or repeated, and were skipped")
        if self.rewinds:
            report.note(f"the stamps jump back {self.rewinds} times; tracking restarts at each")
