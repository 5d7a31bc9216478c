"""The zones stage: test the wearer's body against the zones. Advisory, and not safety-rated."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ego_forecast_ros.geometry.poses import Estimate
from ego_forecast_ros.support.faults import Cause, Fault
from ego_forecast_ros.support.placement import Link
from ego_forecast_ros.support.stopwatch import stage
from ego_forecast_ros.trajectories.types import HAND_NAMES, TrackState, Trajectories
from ego_forecast_ros.workspace import anatomy
from ego_forecast_ros.workspace.body import ARM_PARTS, TIMES_S, Body, BodyPart
from ego_forecast_ros.workspace.body_tracker import BodyTracker
from ego_forecast_ros.workspace.drift import DriftMargin
from ego_forecast_ros.workspace.entries import forecast_entries, measure_gaps
from ego_forecast_ros.workspace.reach import Course, ReachBound
from ego_forecast_ros.workspace.report import ZoneReport, ZoneState
from ego_forecast_ros.workspace.shapes import Sweep, ZoneShapes, columns
from ego_forecast_ros.workspace.spheres import cover, least_by_part
from ego_forecast_ros.workspace.steps import choose_steps
from ego_forecast_ros.workspace.zones import Workspace

HANDS, FOREARMS, _ = np.transpose(ARM_PARTS)
OUTLIER_RADIUS_M = 0.02  # each point seen on an arm stands for the skin around it
NO_POSE = Fault(Cause.POSE_LOST, "there is no head pose")
NOT_PLACED = Fault(Cause.NO_TRANSFORM, "nothing places the frame of one of the zones")
WITHIN_MARGIN = "within the margin of error"


class ZoneMonitor:
    """A zone is clear only if every part of the wearer is known to stay out of it for the next second."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._shapes = ZoneShapes(workspace)
        self._unlinked = self._shapes.place({workspace.frame: Link(np.eye(4))})
        self._body_tracker = BodyTracker()
        self._reach = ReachBound(workspace, self._shapes)

    def step(
        self,
        stamp_ns: int,
        world_T_camera: np.ndarray | None,
        palms_m: np.ndarray,
        trajectories: Trajectories,
        links: Mapping[str, Link] | None = None,
    ) -> ZoneReport:
        """For callers with only a head pose and palms. The arms are inferred from those."""
        if world_T_camera is None or not np.isfinite(world_T_camera).all():
            return self.unknown(trajectories.faults or [NO_POSE])
        if TrackState.STALE in trajectories.states:
            return self.unknown(trajectories.faults)
        palms_m = np.where(np.isfinite(palms_m).all(1, keepdims=True), palms_m, np.nan)
        trajectories = _without_invalid_steps(trajectories)
        body = self._body_tracker.fit(stamp_ns, world_T_camera, palms_m, trajectories)
        return self.check(stamp_ns, Estimate(world_T_camera), body, trajectories, links)

    def unknown(self, faults: Sequence[Fault] = ()) -> ZoneReport:
        """The report when there is no evidence. Where the arms were last seen is forgotten."""
        self._reach.forget()
        return ZoneReport.unknown(len(self.workspace.zones), faults)

    @stage("zones")
    def check(
        self,
        stamp_ns: int,
        camera: Estimate | None,
        body: Body | None,
        trajectories: Trajectories,
        links: Mapping[str, Link] | None = None,
    ) -> ZoneReport:
        """`links` place the zones' frames in the world. Without them, the world is the workspace's frame."""
        if camera is None or body is None or trajectories.faults:
            return self.unknown(trajectories.faults or [NO_POSE])
        placed = self._shapes.place(links) if links is not None else self._unlinked
        if placed is None:
            return self.unknown([NOT_PLACED])
        drift = DriftMargin(camera)
        steps, skipped_m = choose_steps(body, placed.speeds_m_s.max())
        sweep = self._shapes.sweep(placed, body.head_m[0], TIMES_S[steps])
        spheres = cover(body, trajectories, steps, self.workspace.hand_radius_m, drift, skipped_m)
        gaps = measure_gaps(sweep, spheres)

        outlier_gaps_m = _outlier_gaps(sweep, body)
        outlier_margin_gaps_m = outlier_gaps_m - drift.at_distance(self.workspace.reach_m)
        gaps_now_m = np.fmin(least_by_part(gaps.surfaces_m[0]), outlier_gaps_m)
        entries = forecast_entries(sweep, spheres, gaps, steps, skipped=gaps_now_m <= 0)
        unforecast = self._reach.step(stamp_ns, body, Course(placed, sweep, steps), gaps.margins_m, drift)

        gaps_now_m = sweep.gravest(gaps_now_m)
        outlier_margin_gaps_m = sweep.gravest(outlier_margin_gaps_m)
        occupied = gaps_now_m <= 0
        unknown = entries.probabilities_with_margins >= self.workspace.warn_probability
        unknown |= (outlier_margin_gaps_m <= 0) | (unforecast.earliest_s < np.inf)
        states = np.where(unknown, ZoneState.UNKNOWN.value, ZoneState.CLEAR.value)
        states[entries.probabilities >= self.workspace.warn_probability] = ZoneState.PREDICTED
        states[occupied] = ZoneState.OCCUPIED

        probabilities = np.where(occupied, 1, entries.probabilities)
        probabilities[states == ZoneState.UNKNOWN.value] = np.nan
        least_gaps_m = np.fmin(np.fmin(entries.least_gaps_m, unforecast.least_gaps_m), outlier_margin_gaps_m)
        return ZoneReport(
            states=states,
            probabilities=probabilities,
            earliest_s=np.where(occupied, 0, np.minimum(entries.earliest_s, unforecast.earliest_s)),
            reasons=_reasons(trajectories),
            distances_m=np.maximum(gaps_now_m.min(1), 0, dtype=float),
            plausible_distances_m=np.maximum(least_gaps_m.min(1), 0),
        )


def _outlier_gaps(sweep: Sweep, body: Body) -> np.ndarray:
    """The least gaps (rows, parts) to the points seen on an arm outside its capsules."""
    gaps_m = np.full((len(sweep.radii_m), len(BodyPart)), np.inf, np.float32)
    counts = [len(points_m) for points_m in body.outliers_m]
    if any(counts):
        points_m = np.concatenate(body.outliers_m)
        from_palm_m = points_m - body.palms_m.repeat(counts, 0)
        on_hand = np.einsum("ni,ni->n", from_palm_m, from_palm_m) < anatomy.HAND_EXTENT_M**2
        parts = np.where(on_hand, HANDS.repeat(counts), FOREARMS.repeat(counts))
        order = parts.argsort()
        present = np.flatnonzero(np.bincount(parts))
        distances_m = sweep.distances_m(columns(points_m[None, order], body.head_m[0]))[0]
        gaps_m[:, present] = np.minimum.reduceat(distances_m, parts[order].searchsorted(present), axis=1)
    return gaps_m - OUTLIER_RADIUS_M


def _without_invalid_steps(trajectories: Trajectories) -> Trajectories:
    """A step of a caller's own forecast counts only if its position and its covariance are both finite."""
    valid = np.isfinite(trajectories.positions_m).all(2) & np.isfinite(trajectories.covariances_m2).all((2, 3))
    return replace(trajectories, positions_m=np.where(valid[..., None], trajectories.positions_m, np.nan))


def _reasons(trajectories: Trajectories) -> tuple[str, ...]:
    """Why each part would be unknown."""
    reasons = [WITHIN_MARGIN] * len(BodyPart)
    for hand, parts in enumerate(ARM_PARTS):
        state = trajectories.states[hand]
        if not state.has_forecast:
            reason = f"{HAND_NAMES[hand]} hand: {state.label}"
        elif math.isnan(trajectories.positions_m[hand, -1, 0]):
            reason = Cause.SHORT_FORECAST.value
        else:
            continue
        for part in parts:
            reasons[part] = reason
    return tuple(reasons)


def forecast_faults(trajectories: Trajectories) -> Sequence[Fault]:
    """A `paper` model's forecast ends before the second that a zone's state covers."""
    known_steps = np.count_nonzero(~np.isnan(trajectories.positions_m[..., 0]), axis=1).max()
    if not 0 < known_steps < len(trajectories.offsets_s):
        return ()
    message = f"the model looks only {TIMES_S[known_steps]:.2f} s ahead, so zones within reach stay unknown"
    return (Fault(Cause.SHORT_FORECAST, f"{message}; use a realtime model"),)
