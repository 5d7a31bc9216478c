"""The TF edges of one result."""

from typing import Any

from ego_forecast_ros.geometry.poses import invert
from ego_forecast_ros.geometry.tree import FrameTree
from ego_forecast_ros.messages.build import Messages
from ego_forecast_ros.messages.outputs import Place
from ego_forecast_ros.result import Tracking


def transforms(messages: Messages, tree: FrameTree, place: Place, tracking: Tracking) -> list[Any]:
    """The odometry's edge and, when anchored, the robot's frame above it, unless the camera already has a place."""
    if not (tracking.odometry and (edge := tree.edge(place.optical, tracking.odometry.pose))):
        return []
    edges = [edge]
    if place.world != place.odom and tracking.world_T_camera is not None and edge[0] == place.odom:
        edges.append((place.world, place.odom, tracking.world_T_camera @ invert(tracking.odometry.pose)))
    return [messages.transform(messages.header(place.stamp_ns, parent), child, pose) for parent, child, pose in edges]
