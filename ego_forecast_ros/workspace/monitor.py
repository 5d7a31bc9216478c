"""The zones stage: test the wearer's body against the zones. Advisory, and not safety-rated."""

from collections.abc import Sequence

import numpy as np

from ego_forecast_ros.geometry.poses import Estimate
from ego_forecast_ros.support.faults import Cause, Fault
from ego_forecast_ros.support.stopwatch import stage
from ego_forecast_ros.support.timing import NS_PER_S, is_contiguous
from ego_forecast_ros.trajectories.types import HAND_NAMES, REGION_SIGMAS, TrackState, Trajectories
from ego_forecast_ros.workspace import anatomy
from ego_forecast_ros.workspace.body import ARM_PARTS, Body, BodyPart
from ego_forecast_ros.workspace.body_tracker import BodyTracker
from ego_forecast_ros.workspace.entries import TIMES_S, forecast_entries
from ego_forecast_ros.workspace.report import ZoneReport, ZoneState
from ego_forecast_ros.workspace.spheres import cover, least_by_part
from ego_forecast_ros.workspace.zones import Workspace, ZoneShapes

OUTLIER_RADIUS_M = 0.02  # each point seen on an arm stands for the skin around it
HORIZON_S = TIMES_S[-1]
NO_POSE = Fault(Cause.POSE_LOST, "there is no head pose")
WITHIN_MARGIN = "within the margin of error"


class ZoneMonitor:
    """A zone is clear only if every part of the wearer is known to stay out of it for the next second."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._shapes = ZoneShapes(workspace.zones)
        self._body_tracker = BodyTracker()
        self._forget()

    def step(
        self, stamp_ns: int, world_T_camera: np.ndarray | None, palms_m: np.ndarray, trajectories: Trajectories
    ) -> ZoneReport:
        """For callers with only a head pose and palms, in the workspace's frame. The arms are inferred from those."""
        if world_T_camera is None or not np.isfinite(world_T_camera).all():
            return self.unknown(trajectories.faults or [NO_POSE])
        if TrackState.STALE in trajectories.states:
            return self.unknown(trajectories.faults)
        palms_m = np.where(np.isfinite(palms_m).all(1, keepdims=True), palms_m, np.nan)
        body = self._body_tracker.fit(stamp_ns, world_T_camera, palms_m, trajectories)
        return self.check(stamp_ns, Estimate(world_T_camera), body, trajectories)

    def unknown(self, faults: Sequence[Fault] = ()) -> ZoneReport:
        """The report when there is no evidence. Where the arms were last seen is forgotten."""
        self._forget()
        return ZoneReport.unknown(len(self.workspace.zones), faults)

    @stage("zones")
    def check(
        self, stamp_ns: int, camera: Estimate | None, body: Body | None, trajectories: Trajectories
    ) -> ZoneReport:
        if camera is None or body is None or trajectories.faults:
            return self.unknown(trajectories.faults or [NO_POSE])
        drift = _Drift(camera)
        spheres = cover(body, trajectories, self.workspace.hand_radius_m)
        spheres = spheres._replace(margins_m=spheres.margins_m + drift.at(spheres.centres_m[:, 0]))
        gaps_m = self._shapes.distances_to(spheres.centres_m) - spheres.radii_m[:, None]

        outlier_gaps_m = self._outlier_gaps(body)
        occupied = (least_by_part(gaps_m[..., 0]) <= 0) | (outlier_gaps_m <= 0)
        entries = forecast_entries(self._shapes, spheres, gaps_m, skipped=occupied)
        predicted = entries.probabilities >= self.workspace.warn_probability
        within_margins = entries.probabilities_with_margins >= self.workspace.warn_probability
        within_margins |= outlier_gaps_m <= drift.at_distance(self.workspace.reach_m)
        unforecast_s = self._earliest_unforecast(
            stamp_ns, body, least_by_part(gaps_m - spheres.margins_m[:, None]), drift
        )
        unknown = within_margins | (unforecast_s <= HORIZON_S)

        conditions = {ZoneState.OCCUPIED: occupied, ZoneState.PREDICTED: predicted, ZoneState.UNKNOWN: unknown}
        states = np.select(list(conditions.values()), list(conditions), ZoneState.CLEAR)
        probabilities = np.where(occupied, 1, entries.probabilities)
        probabilities[states == ZoneState.UNKNOWN] = np.nan
        earliest_s = np.where(occupied, 0, np.minimum(entries.earliest_s, unforecast_s))
        return ZoneReport(states, probabilities, earliest_s, _reasons(trajectories))

    def _forget(self) -> None:
        self._stamp_ns: int | None = None
        # How soon each part could be in each zone, going straight there from the last place known for it.
        self._arrivals_s = np.zeros((len(self.workspace.zones), len(BodyPart)))
        self._reach_m = self.workspace.reach_m

    def _outlier_gaps(self, body: Body) -> np.ndarray:
        """The least gaps (zones, parts) to the points seen on an arm outside its capsules."""
        gaps_m = np.full(self._arrivals_s.shape, np.inf)
        for points_m, palm_m, (hand, forearm, _) in zip(body.outliers_m, body.palms_m, ARM_PARTS, strict=True):
            if len(points_m):
                distances_m = self._shapes.distances_to(points_m) - OUTLIER_RADIUS_M
                on_hand = np.linalg.norm(points_m - palm_m, axis=1) < anatomy.HAND_EXTENT_M
                gaps_m[:, hand] = distances_m.min(1, initial=np.inf, where=on_hand)
                gaps_m[:, forearm] = distances_m.min(1, initial=np.inf, where=~on_hand)
        return gaps_m

    def _earliest_unforecast(self, stamp_ns: int, body: Body, gaps_m: np.ndarray, drift: "_Drift") -> np.ndarray:
        """How soon each part could enter where no forecast covers it: (zones, parts), infinite if not in a second.

        That is an arm that is not seen, one that has no forecast yet, and one whose forecast ends early. It may move at
        `hand_speed_m_s` from the last place known for it, within reach of where the head is heading.
        """
        if self._stamp_ns is not None and is_contiguous(self._stamp_ns, stamp_ns):
            self._arrivals_s -= (stamp_ns - self._stamp_ns) / NS_PER_S
        else:
            self._forget()
        self._stamp_ns = stamp_ns
        known_steps = np.count_nonzero(~np.isnan(gaps_m[0]), axis=1)
        for palm_m, parts in zip(body.palms_m, ARM_PARTS, strict=True):
            if np.isnan(palm_m[0]):
                known_steps[parts] = 0  # a piece of a forearm does not place the rest of it
            else:
                self._reach_m = max(self._reach_m, float(np.linalg.norm(palm_m - body.head_m[0])))
        # A forecast is no evidence of where an arm is, so only its place now is remembered.
        seen = known_steps > 0
        self._arrivals_s[:, seen] = gaps_m[:, seen, 0] / self.workspace.hand_speed_m_s
        last_steps = np.maximum(known_steps - 1, 0)
        last_gaps_m = gaps_m[:, np.arange(len(BodyPart)), last_steps].clip(0)
        from_last_s = TIMES_S[last_steps] + last_gaps_m / self.workspace.hand_speed_m_s
        earliest_s = np.maximum(np.where(seen, from_last_s, self._arrivals_s), self._in_reach_s(body, drift)[:, None])
        return np.where((known_steps < len(TIMES_S)) & (earliest_s <= HORIZON_S), earliest_s, np.inf)

    def _in_reach_s(self, body: Body, drift: "_Drift") -> np.ndarray:
        """When each zone first comes within reach of the fingertips."""
        reach_m = self._reach_m + max(self.workspace.hand_radius_m, anatomy.HAND_EXTENT_M)
        in_reach = self._shapes.distances_to(body.head_m) <= reach_m + drift.at_distance(reach_m)
        return np.where(in_reach, TIMES_S, np.inf).min(1)


class _Drift:
    """A 95% bound on how far the pose's error displaces things around the camera."""

    def __init__(self, camera: Estimate) -> None:
        blocks = np.array([camera.covariance[:3, :3], camera.covariance[3:, 3:]])
        largest_variances = np.linalg.eigvalsh(blocks)[:, -1].clip(0)
        self._translation_m, self._rotation_rad = REGION_SIGMAS * np.sqrt(largest_variances)
        self._camera_m = camera.pose[:3, 3]

    def at(self, points_m: np.ndarray) -> np.ndarray:
        return self.at_distance(np.linalg.norm(points_m - self._camera_m, axis=1))

    def at_distance(self, distance_m: np.ndarray | float) -> np.ndarray:
        return self._translation_m + self._rotation_rad * distance_m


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
