"""Bound an arm where no forecast covers it: it is not seen, has no forecast yet, or its forecast ends early."""

from typing import NamedTuple

import numpy as np

from ego_forecast_ros.support.timing import NS_PER_S, is_contiguous
from ego_forecast_ros.workspace import anatomy
from ego_forecast_ros.workspace.body import ARM_PARTS, TIMES_S, Body, BodyPart
from ego_forecast_ros.workspace.drift import DriftMargin
from ego_forecast_ros.workspace.zones import Workspace, ZoneShapes

PARTS = np.arange(len(BodyPart))


class Unforecast(NamedTuple):
    """Each is (zones, parts), and infinite for a part whose forecast covers the whole second."""

    earliest_s: np.ndarray  # how soon the part could enter; infinite if not within a second
    least_gaps_m: np.ndarray  # how near it could come


class ReachBound:
    """Such an arm may move at `hand_speed_m_s` from its last known place, within reach of where the head is heading."""

    def __init__(self, workspace: Workspace, shapes: ZoneShapes) -> None:
        self._workspace = workspace
        self._shapes = shapes
        self.forget()

    def forget(self) -> None:
        self._stamp_ns: int | None = None
        # How soon each part could be in each zone, going straight there from where it was last seen.
        self._arrivals_s = np.zeros((len(self._workspace.zones), len(BodyPart)))
        self._reach_m = self._workspace.reach_m

    def step(self, stamp_ns: int, body: Body, gaps_m: np.ndarray, drift: DriftMargin) -> Unforecast:
        """Bound each part beyond its forecast.

        `gaps_m` (zones, parts, 31) lie between the zones and the parts' margins, and are NaN where a part is unknown.
        """
        self._advance_to(stamp_ns)
        known_steps = np.logical_and.accumulate(~np.isnan(gaps_m[0]), axis=1).sum(1)
        for palm_m, parts in zip(body.palms_m, ARM_PARTS, strict=True):
            if np.isnan(palm_m[0]):
                known_steps[parts] = 0  # a piece of a forearm does not place the rest of it
            else:
                self._reach_m = max(self._reach_m, float(np.linalg.norm(palm_m - body.head_m[0])))
        # A forecast is no evidence of where an arm is, so only its place now is remembered.
        seen = known_steps > 0
        speed_m_s = self._workspace.hand_speed_m_s
        self._arrivals_s[:, seen] = gaps_m[:, seen, 0] / speed_m_s
        cut_short = known_steps < len(TIMES_S)
        if not cut_short.any():
            return Unforecast(*np.full((2, *self._arrivals_s.shape), np.inf))

        last_steps = np.maximum(known_steps - 1, 0)
        after_forecast_s = TIMES_S[last_steps] + gaps_m[:, PARTS, last_steps].clip(0) / speed_m_s
        earliest_s = np.where(seen, after_forecast_s, self._arrivals_s)
        beyond_reach_m = self._beyond_reach_m(body, drift)
        least_gaps_m = np.maximum((earliest_s - TIMES_S[-1]) * speed_m_s, beyond_reach_m.min(1, keepdims=True))
        earliest_s = np.maximum(earliest_s, np.where(beyond_reach_m <= 0, TIMES_S, np.inf).min(1, keepdims=True))
        return Unforecast(
            earliest_s=np.where(cut_short & (earliest_s <= TIMES_S[-1]), earliest_s, np.inf),
            least_gaps_m=np.where(cut_short, least_gaps_m, np.inf),
        )

    def _advance_to(self, stamp_ns: int) -> None:
        if self._stamp_ns is not None and is_contiguous(self._stamp_ns, stamp_ns):
            self._arrivals_s -= (stamp_ns - self._stamp_ns) / NS_PER_S
        else:
            self.forget()
        self._stamp_ns = stamp_ns

    def _beyond_reach_m(self, body: Body, drift: DriftMargin) -> np.ndarray:
        """How far each zone is beyond the reach of the fingertips: (zones, 31)."""
        reach_m = self._reach_m + max(self._workspace.hand_radius_m, anatomy.HAND_EXTENT_M)
        return self._shapes.distances_to(body.head_m) - reach_m - drift.at_distance(reach_m)
