"""Read the edges that others publish, and make those of one result."""

from typing import Any

from ego_forecast_ros.geometry.poses import invert
from ego_forecast_ros.geometry.tree import Edge, FrameTree, frame_names
from ego_forecast_ros.head.tf_buffer import TfBuffer
from ego_forecast_ros.messages.build import Messages
from ego_forecast_ros.messages.images import stamp_of
from ego_forecast_ros.messages.outputs import Place
from ego_forecast_ros.result import Tracking


def add_transform(buffer: TfBuffer, stamped: Any, is_static: bool) -> None:
    translation = stamped.transform.translation
    rotation = stamped.transform.rotation
    numbers = translation.x, translation.y, translation.z, rotation.x, rotation.y, rotation.z, rotation.w
    if is_static:
        buffer.add_static(*frame_names(stamped), numbers)
    else:
        buffer.add_moving(*frame_names(stamped), stamp_of(stamped), numbers)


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
