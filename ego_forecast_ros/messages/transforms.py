"""The TF edges of one result."""

from typing import Any

from ego_forecast_ros.geometry.poses import invert
from ego_forecast_ros.geometry.tree import Edge, FrameTree
from ego_forecast_ros.messages.build import Messages
from ego_forecast_ros.messages.outputs import Place
from ego_forecast_ros.result import Tracking


def transforms(messages: Messages, tree: FrameTree, place: Place, tracking: Tracking) -> list[Any]:
    """The odometry's edge and, once anchored, the marker's above it. One that would break the tree is left out."""
    if tracking.odometry is None:
        return []
    odom_T_camera = tracking.odometry.pose
    camera_edge = tree.edge(place.optical, odom_T_camera)
    if camera_edge is None:
        return []

    edges = [camera_edge]
    if (
        place.world != place.odom
        and tracking.world_T_camera is not None
        and tree.may_anchor(place.world, place.optical)
    ):
        edges.append(Edge(place.world, place.odom, tracking.world_T_camera @ invert(odom_T_camera)))
    return [
        messages.transform(messages.header(place.stamp_ns, edge.parent), edge.child, edge.parent_T_child)
        for edge in edges
    ]
