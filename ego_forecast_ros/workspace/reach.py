"""Bound an arm where no forecast covers it: it is not seen, has no forecast yet, or its forecast ends early."""

import math
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.support.timing import NS_PER_S, is_contiguous
from ego_forecast_ros.workspace import anatomy
from ego_forecast_ros.workspace.body import ARM_PARTS, TIMES_S, Body, BodyPart
from ego_forecast_ros.workspace.drift import DriftMargin
from ego_forecast_ros.workspace.shapes import PlacedZones, Sweep, ZoneShapes, columns
from ego_forecast_ros.workspace.spheres import least_by_part
from ego_forecast_ros.workspace.steps import first_touch_s
from ego_forecast_ros.workspace.zones import Workspace

PARTS = np.arange(len(BodyPart))


class Course(NamedTuple):
    """The zones now, and at the chosen steps."""

    placed: PlacedZones
    sweep: Sweep
    steps: np.ndarray


class Unforecast(NamedTuple):
    """Each is (zones, parts), and infinite for a part whose forecast covers the whole second."""

    earliest_s: np.ndarray  # how soon the part could enter; infinite if not within a second
    least_gaps_m: np.ndarray  # how near it could come


class ReachBound:
    """Such an arm may move at `hand_speed_m_s` from its last known place, within reach of where the head is heading."""

    def __init__(self, workspace: Workspace, shapes: ZoneShapes) -> None:
        self._workspace = workspace
        self._shapes = shapes
        self._all_forecast = Unforecast(*np.full((2, len(workspace.zones), len(BodyPart)), np.inf))
        self.forget()

    def forget(self) -> None:
        self._last: tuple[int, PlacedZones] | None = None  # the last frame's stamp and zones
        # What is left of each gap, if the part has gone straight for the zone from where it was last seen.
        self._gaps_m = np.zeros((len(self._workspace.zones), len(BodyPart)))
        self._reach_m = self._workspace.reach_m

    def step(self, stamp_ns: int, body: Body, course: Course, gaps_m: np.ndarray, drift: DriftMargin) -> Unforecast:
        """`gaps_m` (steps, rows, spheres) lie between the zones and the margins, or are NaN if those are unknown."""
        if self._last and not is_contiguous(self._last[0], stamp_ns):
            self.forget()
        last = self._last
        self._last = stamp_ns, course.placed
        for palm_m in body.palms_m.tolist():
            if not math.isnan(palm_m[0]):
                self._reach_m = max(self._reach_m, math.dist(palm_m, body.head_m[0].tolist()))
        if not math.isnan(body.future_ends_m.sum() + body.palms_m.sum()):
            self._gaps_m = least_by_part(gaps_m[0, : len(self._gaps_m)]).astype(float)
            return self._all_forecast

        if last:
            self._gaps_m -= self._workspace.hand_speed_m_s * (stamp_ns - last[0]) / NS_PER_S
            self._gaps_m -= self._shapes.travel_m(last[1], course.placed)[:, None]
        return self._bound(body, course, least_by_part(gaps_m), drift)

    def _bound(self, body: Body, course: Course, gaps_m: np.ndarray, drift: DriftMargin) -> Unforecast:
        placed, sweep, steps = course
        known_steps = np.logical_and.accumulate(~np.isnan(body.future_ends_m[:, :, 0, 0])).sum(0)  # after now
        seen = ~np.isnan(gaps_m[0, 0])
        for palm_m, parts in zip(body.palms_m, ARM_PARTS, strict=True):
            if math.isnan(palm_m[0]):
                seen[parts] = False  # a piece of a forearm does not place the rest of it
        # A forecast is no evidence of where an arm is, so only its place now is remembered.
        np.copyto(self._gaps_m, gaps_m[0, : len(self._gaps_m)], where=seen)

        last_known = steps.searchsorted(known_steps * seen, "right") - 1
        from_s = TIMES_S[steps[last_known]]
        from_gaps_m = np.where(seen, sweep.gravest(gaps_m[last_known, :, PARTS].T), self._gaps_m)
        closing_m_s = self._workspace.hand_speed_m_s + placed.speeds_m_s[:, None]
        earliest_s = from_s + np.maximum(from_gaps_m, 0) / closing_m_s
        least_gaps_m = from_gaps_m - closing_m_s * (TIMES_S[-1] - from_s)

        reach_m = self._reach_m + max(self._workspace.hand_radius_m, anatomy.HAND_EXTENT_M)  # of the fingertips
        beyond_reach_m = sweep.distances_m(columns(body.head_m[steps, None], body.head_m[0]))
        beyond_reach_m -= reach_m + drift.at_distance(reach_m)
        earliest_s = np.maximum(earliest_s, sweep.gravest(first_touch_s(beyond_reach_m, steps)))
        least_gaps_m = np.maximum(least_gaps_m, sweep.gravest(beyond_reach_m.min(0)))
        cut_short = from_s < TIMES_S[-1]
        return Unforecast(
            earliest_s=np.where(cut_short & (earliest_s <= TIMES_S[-1]), earliest_s, np.inf),
            least_gaps_m=np.where(cut_short, least_gaps_m, np.inf),
        )
