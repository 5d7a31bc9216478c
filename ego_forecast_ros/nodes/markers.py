"""Draw trajectories for RViz."""

import numpy as np
from builtin_interfaces.msg import Duration
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from ego_forecast_ros.geometry.poses import pose_from
from ego_forecast_ros.nodes import messages
from ego_forecast_ros.outputs.overlay import HAND_COLOURS
from ego_forecast_ros.result import Tracking
from ego_forecast_ros.trajectories.types import CHI2_95, HAND_NAMES, TrackState

LIFETIME = Duration(nanosec=400_000_000)
REGION_OPACITY = {4: 0.4, 14: 0.2, 29: 0.08}  # by step
PALM_DIAMETER_M, LINE_WIDTH_M = 0.04, 0.006


def markers(head: Header, tracking: Tracking) -> MarkerArray:
    """Per hand: the palm, its path, and 95% regions that fade with time. A hand without a forecast is deleted."""
    drawn = []
    for hand, name in enumerate(HAND_NAMES):
        if tracking.trajectories.states[hand] == TrackState.FORECAST:
            shapes = _shapes(tracking, hand)
        else:
            shapes = [Marker(action=Marker.DELETE) for _ in range(2 + len(REGION_OPACITY))]
        for n, marker in enumerate(shapes):
            marker.header, marker.ns, marker.id, marker.lifetime = head, name, n, LIFETIME
        drawn += shapes
    return MarkerArray(markers=drawn)


def _shapes(tracking: Tracking, hand: int) -> list[Marker]:
    red, green, blue = (channel / 255 for channel in HAND_COLOURS[hand])

    def shape(kind: int, world_T_shape: np.ndarray, size_m: np.ndarray, opacity: float = 1.0) -> Marker:
        colour = ColorRGBA(r=red, g=green, b=blue, a=opacity)
        return Marker(type=kind, pose=messages.pose(world_T_shape), scale=messages.vector(size_m), color=colour)

    palm_m, path_m = tracking.palms_m[hand], tracking.trajectories.positions_m[hand]
    path_m = path_m[~np.isnan(path_m[:, 0])]
    line = shape(Marker.LINE_STRIP, np.eye(4), np.array([LINE_WIDTH_M, 0, 0]))
    line.points = [messages.point(at_m) for at_m in (palm_m, *path_m)]
    shapes = [shape(Marker.SPHERE, pose_from(np.eye(3), palm_m), np.full(3, PALM_DIAMETER_M)), line]
    for step, opacity in REGION_OPACITY.items():
        if step >= len(path_m):
            break
        variances_m2, axes = np.linalg.eigh(tracking.trajectories.covariances_m2[hand, step])
        world_T_region = pose_from(axes * np.sign(np.linalg.det(axes)), path_m[step])
        shapes.append(shape(Marker.SPHERE, world_T_region, 2 * np.sqrt(CHI2_95[3] * variances_m2), opacity))
    return shapes
