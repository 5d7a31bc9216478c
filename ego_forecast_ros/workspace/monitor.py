"""The zones stage: test the wearer's body against the zones. Advisory, and not safety-rated."""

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
from ego_forecast_ros.workspace.entries import forecast_entries
from ego_forecast_ros.workspace.reach import ReachBound
from ego_forecast_ros.workspace.report import ZoneReport, ZoneState
from ego_forecast_ros.workspace.spheres import cover, least_by_part
from ego_forecast_ros.workspace.zones import Workspace, ZoneShapes

OUTLIER_RADIUS_M = 0.02  # each point seen on an arm stands for the skin around it
NO_POSE = Fault(Cause.POSE_LOST, "there is no head pose")
NOT_PLACED = Fault(Cause.WRONG_FRAME, "a zone is in a frame of its own, which nothing places")
WITHIN_MARGIN = "within the margin of error"


class ZoneMonitor:
    """A zone is clear only if every part of the wearer is known to stay out of it for the next second."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._shapes = ZoneShapes(workspace.zones)
        self._body_tracker = BodyTracker()
        self._reach = ReachBound(workspace, self._shapes)

    def step(
        self, stamp_ns: int, world_T_camera: np.ndarray | None, palms_m: np.ndarray, trajectories: Trajectories
    ) -> ZoneReport:
        """For callers with only a head pose and palms, in the workspace's frame. The arms are inferred from those."""
        if world_T_camera is None or not np.isfinite(world_T_camera).all():
            return self.unknown(trajectories.faults or [NO_POSE])
        if TrackState.STALE in trajectories.states:
            return self.unknown(trajectories.faults)
        palms_m = np.where(np.isfinite(palms_m).all(1, keepdims=True), palms_m, np.nan)
        trajectories = _without_invalid_steps(trajectories)
        body = self._body_tracker.fit(stamp_ns, world_T_camera, palms_m, trajectories)
        return self.check(stamp_ns, Estimate(world_T_camera), body, trajectories)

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
        if camera is None or body is None or trajectories.faults:
            return self.unknown(trajectories.faults or [NO_POSE])
        if links is not None or self.workspace.frames != {self.workspace.frame}:
            return self.unknown([NOT_PLACED])
        drift = DriftMargin(camera)
        spheres = cover(body, trajectories, self.workspace.hand_radius_m)
        spheres = spheres._replace(margins_m=spheres.margins_m + drift.at(spheres.centres_m[:, 0]))
        gaps_m = self._shapes.distances_to(spheres.centres_m) - spheres.radii_m[:, None]

        outlier_gaps_m = self._outlier_gaps(body)
        gaps_now_m = np.fmin(least_by_part(gaps_m[..., 0]), outlier_gaps_m)
        occupied = gaps_now_m <= 0
        entries = forecast_entries(self._shapes, spheres, gaps_m, skipped=occupied)
        predicted = entries.probabilities >= self.workspace.warn_probability
        within_margins = entries.probabilities_with_margins >= self.workspace.warn_probability
        outlier_margin_gaps_m = outlier_gaps_m - drift.at_distance(self.workspace.reach_m)
        within_margins |= outlier_margin_gaps_m <= 0
        margin_gaps_m = least_by_part(gaps_m - spheres.margins_m[:, None])
        unforecast = self._reach.step(stamp_ns, body, margin_gaps_m, drift)
        unknown = within_margins | np.isfinite(unforecast.earliest_s)

        conditions = {ZoneState.OCCUPIED: occupied, ZoneState.PREDICTED: predicted, ZoneState.UNKNOWN: unknown}
        states = np.select(list(conditions.values()), list(conditions), ZoneState.CLEAR)
        probabilities = np.where(occupied, 1, entries.probabilities)
        probabilities[states == ZoneState.UNKNOWN] = np.nan
        earliest_s = np.where(occupied, 0, np.minimum(entries.earliest_s, unforecast.earliest_s))
        least_gaps_m = np.fmin.reduce([entries.least_gaps_m, unforecast.least_gaps_m, outlier_margin_gaps_m])
        return ZoneReport(
            states=states,
            probabilities=probabilities,
            earliest_s=earliest_s,
            reasons=_reasons(trajectories),
            distances_m=gaps_now_m.min(1).clip(0),
            plausible_distances_m=least_gaps_m.min(1).clip(0),
        )

    def _outlier_gaps(self, body: Body) -> np.ndarray:
        """The least gaps (zones, parts) to the points seen on an arm outside its capsules."""
        gaps_m = np.full((len(self.workspace.zones), len(BodyPart)), np.inf)
        for points_m, palm_m, (hand, forearm, _) in zip(body.outliers_m, body.palms_m, ARM_PARTS, strict=True):
            if len(points_m):
                distances_m = self._shapes.distances_to(points_m) - OUTLIER_RADIUS_M
                on_hand = np.linalg.norm(points_m - palm_m, axis=1) < anatomy.HAND_EXTENT_M
                gaps_m[:, hand] = distances_m.min(1, initial=np.inf, where=on_hand)
                gaps_m[:, forearm] = distances_m.min(1, initial=np.inf, where=~on_hand)
        return gaps_m


def _without_invalid_steps(trajectories: Trajectories) -> Trajectories:
    """A step of a caller's own forecast counts only if its position and its covariance are both finite."""
    valid = np.isfinite(trajectories.positions_m).all(2) & np.isfinite(trajectories.covariances_m2).all((2, 3))
    return replace(trajectories, positions_m=np.where(valid[..., None], trajectories.positions_m, np.nan))


def _reasons(trajectories: Trajectories) -> tuple[str, ...]:
    """Why each part would be unknown."""
    reasons = [WITHIN_MARGIN] * len(BodyPart)
    for hand, parts in enumerate(ARM_PARTS):
        state = trajectories.states[hand]
        for part in parts:
            if not state.has_forecast:
                reasons[part] = f"{HAND_NAMES[hand]} hand: {state.label}"
            elif np.isnan(trajectories.positions_m[hand, -1, 0]):
                reasons[part] = Cause.SHORT_FORECAST.value
    return tuple(reasons)


def forecast_faults(trajectories: Trajectories) -> Sequence[Fault]:
    """A `paper` model's forecast ends before the second that a zone's state covers."""
    known_steps = np.count_nonzero(~np.isnan(trajectories.positions_m[..., 0]), axis=1).max()
    if not 0 < known_steps < len(trajectories.offsets_s):
        return ()
    message = f"the model looks only {TIMES_S[known_steps]:.2f} s ahead, so zones within reach stay unknown"
    return (Fault(Cause.SHORT_FORECAST, f"{message}; use a realtime model"),)
