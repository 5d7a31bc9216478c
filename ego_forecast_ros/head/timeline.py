"""Stamped samples of something that moves, to be interpolated."""

from bisect import bisect_left
from typing import Generic, NamedTuple, TypeVar

from ego_forecast_ros.support.timing import NS_PER_S

Sample = TypeVar("Sample")
MAX_LATENESS_NS = NS_PER_S // 2  # a sample that is older still starts a new timeline


class Bracket(NamedTuple):
    """The samples on either side of a stamp, by index. They are one and the same if it has that very stamp."""

    before: int
    after: int
    gap_ns: int
    fraction: float


class Timeline(Generic[Sample]):
    """Samples in time order. At least the last `kept` are held, and at most twice as many."""

    def __init__(self, kept: float) -> None:
        self._kept = kept
        self.stamps_ns: list[int] = []
        self.samples: list[Sample] = []

    def add(self, stamp_ns: int, sample: Sample) -> None:
        if self.reaches(stamp_ns):
            if self.stamps_ns[-1] - stamp_ns < MAX_LATENESS_NS:
                return
            self.stamps_ns.clear()
            self.samples.clear()
        self.stamps_ns.append(stamp_ns)
        self.samples.append(sample)
        if len(self.samples) > 2 * self._kept:
            half = len(self.samples) // 2
            del self.stamps_ns[:half]
            del self.samples[:half]

    def reaches(self, stamp_ns: int) -> bool:
        """Whether there is a sample at or after this stamp, so that there is no need to wait for more."""
        return bool(self.stamps_ns) and self.stamps_ns[-1] >= stamp_ns

    def is_about_to_reach(self, stamp_ns: int) -> bool:
        """Whether the samples end a little before this stamp. Further behind, they have stopped."""
        return bool(self.stamps_ns) and 0 < stamp_ns - self.stamps_ns[-1] < MAX_LATENESS_NS

    def bracket(self, stamp_ns: int) -> Bracket | None:
        if not self.reaches(stamp_ns) or stamp_ns < self.stamps_ns[0]:
            return None
        after = bisect_left(self.stamps_ns, stamp_ns)
        before = after if self.stamps_ns[after] == stamp_ns else after - 1
        gap_ns = self.stamps_ns[after] - self.stamps_ns[before]
        return Bracket(before, after, gap_ns, (stamp_ns - self.stamps_ns[before]) / max(gap_ns, 1))
