"""What is known of each zone after one frame."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.support.faults import Cause, Fault
from ego_forecast_ros.workspace.body import BodyPart


class ZoneState(IntEnum):
    """In rising order of concern."""

    CLEAR = 0
    UNKNOWN = 1
    PREDICTED = 2
    OCCUPIED = 3

    @property
    def label(self) -> str:
        return self.name.lower()


class ZoneSummary(NamedTuple):
    """One zone, over the whole body."""

    state: ZoneState
    parts: list[BodyPart]  # that cause the state; none if it is clear
    reason: str  # why it is unknown; empty otherwise
    probability: float  # the largest of any part; NaN if unknown
    earliest_s: float


class ZoneReport(NamedTuple):
    """The first three are (zones, parts), with a column for each `BodyPart`. A zone's state is its row's gravest."""

    states: np.ndarray  # of ZoneState
    probabilities: np.ndarray  # of entering within a second; NaN if unknown
    earliest_s: np.ndarray  # the first plausible entry; infinite if none
    reasons: tuple[str, ...]  # for each part, why it is unknown in the zones where it is
    distances_m: np.ndarray  # (zones,): to the nearest part whose place is known; 0 inside, and NaN without evidence
    # (zones,): the least within a second, allowing for margins, 95% regions and unseen arms; 0 without evidence
    plausible_distances_m: np.ndarray

    @staticmethod
    def unknown(zone_count: int, faults: Sequence[Fault] = ()) -> "ZoneReport":
        """Without a fault to name, the reason is that no frames arrive."""
        shape = (zone_count, len(BodyPart))
        reason = "; ".join(fault.cause.value for fault in faults) or Cause.STALE.value
        return ZoneReport(
            states=np.full(shape, ZoneState.UNKNOWN),
            probabilities=np.full(shape, np.nan),
            earliest_s=np.zeros(shape),
            reasons=(reason,) * len(BodyPart),
            distances_m=np.full(zone_count, np.nan),
            plausible_distances_m=np.zeros(zone_count),
        )

    def summary(self, zone: int) -> ZoneSummary:
        states = self.states[zone].tolist()
        state = ZoneState(max(states))
        parts = [] if state == ZoneState.CLEAR else [part for part in BodyPart if states[part] == state]
        earliest_s = float(self.earliest_s[zone].min())
        if state != ZoneState.UNKNOWN:
            return ZoneSummary(state, parts, "", float(np.fmax.reduce(self.probabilities[zone])), earliest_s)
        reason = "; ".join(dict.fromkeys(self.reasons[part] for part in parts))
        return ZoneSummary(state, parts, reason, math.nan, earliest_s)
