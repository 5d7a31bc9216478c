"""Draw the camera, the hands and the zones for RViz."""

from collections import deque
from typing import Any

import numpy as np

from ego_forecast_ros.drawing.overlay import HAND_COLOURS, WHITE, status_text
from ego_forecast_ros.geometry.poses import BODY_T_OPTICAL, pose_from, transform
from ego_forecast_ros.messages.build import Messages
from ego_forecast_ros.result import Tracking
from ego_forecast_ros.support.timing import NS_PER_S, is_contiguous
from ego_forecast_ros.trajectories.types import CHI2_95, HAND_NAMES, TrackState
from ego_forecast_ros.workspace.zones import Zone, ZoneReport, ZoneState

CUBE, SPHERE, LINE_STRIP, TEXT, DELETE = 1, 2, 4, 9, 2  # Marker's types, and an action
LIFETIME_NS = 400_000_000
REGION_OPACITY = {4: 0.4, 14: 0.2, 29: 0.08}  # by step
PALM_DIAMETER_M, LINE_WIDTH_M, THIN_LINE_M, TEXT_HEIGHT_M = 0.04, 0.008, 0.003, 0.035
TRAIL_PERIOD_NS, HAND_TRAIL_POINTS, CAMERA_TRAIL_POINTS = NS_PER_S // 11, 15, 50
FRUSTUM_M = (
    np.array([[0, 0, 0], [-4, -3, 6], [4, -3, 6], [4, 3, 6], [-4, 3, 6]])[[0, 1, 2, 0, 3, 4, 0, 1, 4, 3, 2]] / 100
)
STATUS_IN_CAMERA_M = np.array([0, 0.09, 0])
ZONE_COLOURS = {
    ZoneState.CLEAR: (0, 158, 115),
    ZoneState.UNKNOWN: (150, 150, 150),
    ZoneState.PREDICTED: (230, 159, 0),
    ZoneState.OCCUPIED: (213, 60, 60),
}


class Drawer:
    """Whatever one call draws and the next does not is deleted; and all of it expires, should the calls stop."""

    def __init__(self, messages: Messages, zones: list[Zone]) -> None:
        self._messages, self._zones = messages, zones
        self._trails: list[deque[np.ndarray]] = [
            deque(maxlen=n) for n in (*[HAND_TRAIL_POINTS] * 2, CAMERA_TRAIL_POINTS)
        ]
        self._stamp_ns: int | None = None
        self._trailed_ns = 0
        self._world_T_camera = BODY_T_OPTICAL
        self._shown = {(name, n) for name in HAND_NAMES for n in range(2 + len(REGION_OPACITY))}

    def draw(self, head: Any, tracking: Tracking | None) -> Any:
        """Without `tracking`, say that the input is stale."""
        groups: dict[str, list[Any]] = {}
        if tracking and tracking.world_T_camera is not None:
            self._world_T_camera = tracking.world_T_camera
            groups = self._scene(tracking)
        else:
            self._stamp_ns = None
        states = tracking.trajectories.states if tracking else (TrackState.STALE,) * 2
        below_m = transform(self._world_T_camera, STATUS_IN_CAMERA_M)
        groups["status"] = [self._text(below_m, "\n".join(status_text(states)), WHITE)]
        zones = tracking.zones if tracking else ZoneReport.unknown(len(self._zones))
        if zones:
            shapes = map(self._zone, self._zones, zones.states.max(1).tolist())
            groups["zones"] = [marker for pair in shapes for marker in pair]
        drawn = {(name, n): marker for name, group in groups.items() for n, marker in enumerate(group)}
        gone = {
            key: self._messages.make("visualization_msgs/Marker", action=DELETE)
            for key in sorted(self._shown - set(drawn))
        }
        self._shown, lifetime = set(drawn), self._messages.make("builtin_interfaces/Duration", nanosec=LIFETIME_NS)
        for (name, n), marker in (drawn | gone).items():
            marker.header, marker.ns, marker.id, marker.lifetime = head, name, n, lifetime
        return self._messages.make("visualization_msgs/MarkerArray", markers=[*drawn.values(), *gone.values()])

    def _scene(self, tracking: Tracking) -> dict[str, list[Any]]:
        groups = {name: self._forecast(tracking, hand) for hand, name in enumerate(HAND_NAMES)}
        groups["camera"] = [self._line(transform(self._world_T_camera, FRUSTUM_M), WHITE, THIN_LINE_M)]
        unbroken, self._stamp_ns = is_contiguous(self._stamp_ns, tracking.stamp_ns), tracking.stamp_ns
        due = not 0 <= tracking.stamp_ns - self._trailed_ns < TRAIL_PERIOD_NS
        self._trailed_ns = tracking.stamp_ns if due else self._trailed_ns
        places_m = [*tracking.palms_m, self._world_T_camera[:3, 3]]
        for name, trail, at_m, colour in zip(groups, self._trails, places_m, [*HAND_COLOURS, WHITE], strict=True):
            if not unbroken or np.isnan(at_m[0]):
                trail.clear()
            if trail:
                groups[name] = [*groups[name], self._line(np.array([*trail, at_m]), colour, THIN_LINE_M, 0.6)]
            if due and not np.isnan(at_m[0]):
                trail.append(at_m)
        return groups

    def _forecast(self, tracking: Tracking, hand: int) -> list[Any]:
        """The palm, its path, and 95% regions that fade with time."""
        if not tracking.trajectories.states[hand].has_forecast:
            return []
        palm_m, path_m, colour = tracking.palms_m[hand], tracking.trajectories.positions_m[hand], HAND_COLOURS[hand]
        path_m = path_m[~np.isnan(path_m[:, 0])]
        palm = self._shape(SPHERE, pose_from(np.eye(3), palm_m), np.full(3, PALM_DIAMETER_M), colour)
        shapes = [palm, self._line(np.vstack([palm_m, path_m]), colour, LINE_WIDTH_M)]
        for step, opacity in REGION_OPACITY.items():
            if step < len(path_m):
                variances_m2, axes = np.linalg.eigh(tracking.trajectories.covariances_m2[hand, step])
                world_T_region = pose_from(axes * np.sign(np.linalg.det(axes)), path_m[step])
                shapes.append(
                    self._shape(SPHERE, world_T_region, 2 * np.sqrt(CHI2_95[3] * variances_m2), colour, opacity)
                )
        return shapes

    def _zone(self, zone: Zone, state: int) -> list[Any]:
        colour, size_m = ZONE_COLOURS[ZoneState(state)], np.maximum(zone.size_m + 2 * zone.radius_m, THIN_LINE_M)
        label = self._text(zone.frame_T_zone[:3, 3], f"{zone.name}: {ZoneState(state).name.lower()}", WHITE)
        return [self._shape(SPHERE if zone.radius_m else CUBE, zone.frame_T_zone, size_m, colour, 0.3), label]

    def _shape(
        self, kind: int, pose: np.ndarray, size_m: np.ndarray, colour: tuple[int, ...], opacity: float = 1.0
    ) -> Any:
        messages, (red, green, blue) = self._messages, (channel / 255 for channel in colour)
        paint = messages.make("std_msgs/ColorRGBA", r=red, g=green, b=blue, a=opacity)
        fields = {"type": kind, "pose": messages.pose(pose), "scale": messages.vector(size_m), "color": paint}
        return messages.make("visualization_msgs/Marker", **fields)

    def _line(self, points_m: np.ndarray, colour: tuple[int, ...], width_m: float, opacity: float = 1.0) -> Any:
        line = self._shape(LINE_STRIP, np.eye(4), np.array([width_m, 0, 0]), colour, opacity)
        line.points = [self._messages.point(at_m) for at_m in points_m]
        return line

    def _text(self, at_m: np.ndarray, text: str, colour: tuple[int, ...]) -> Any:
        # RViz 2 takes the width of a space from scale.x.
        label = self._shape(TEXT, pose_from(np.eye(3), at_m), np.array([0.4, 0, 1]) * TEXT_HEIGHT_M, colour)
        label.text = text
        return label
