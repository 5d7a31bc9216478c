"""The wearer as an obstacle: a point cloud for Nav2, and a CollisionObject for MoveIt."""

from typing import Any, NamedTuple

import numpy as np

from ego_forecast_ros.geometry.poses import Estimate
from ego_forecast_ros.messages.build import Messages
from ego_forecast_ros.messages.sink import Sink
from ego_forecast_ros.result import Tracking
from ego_forecast_ros.settings import scoped
from ego_forecast_ros.support.timing import NS_PER_S, Throttle
from ego_forecast_ros.workspace.body import Body
from ego_forecast_ros.workspace.occupancy import Balls, joined, occupied_space, reachable_space, voxel_centres_m
from ego_forecast_ros.workspace.zones import Workspace

OCCUPANCY = "occupancy"
COLLISION_OBJECT = "collision_object"
OBSTACLE_TOPICS = (OCCUPANCY, COLLISION_OBJECT)
OBJECT_ID = "ego_wearer"
# 15 Hz and 5 Hz, each a little shorter so that jitter skips no frame. Every object makes MoveIt check its plan again.
PERIODS_NS = {OCCUPANCY: NS_PER_S // 16, COLLISION_OBJECT: NS_PER_S * 2 // 11}
POINT = np.dtype([(axis, "<f4") for axis in "xyz"])
SPHERE = 2  # SolidPrimitive's type
NO_WORKSPACE = Workspace("", [])  # gives the wearer's default sizes


class Sighting(NamedTuple):
    header: Any
    tracking: Tracking
    camera: Estimate
    body: Body


class Obstacles:
    """Nothing is ever removed or sent empty, and nothing bears a stamp later than its evidence.

    When the wearer is lost, all that they could reach is sent once. The silence after it trips a consumer's timeout.
    """

    def __init__(self, messages: Messages, sink: Sink, look_ahead_s: float, namespace: str = "") -> None:
        self._messages = messages
        self._sink = sink
        self._look_ahead_s = look_ahead_s
        self._object_id = scoped(namespace, OBJECT_ID)
        self._last: Sighting | None = None
        self._throttles = {topic: Throttle(period_ns) for topic, period_ns in PERIODS_NS.items()}
        self._workspace = NO_WORKSPACE

    def watch(self, workspace: Workspace | None) -> None:
        self._workspace = workspace or NO_WORKSPACE

    def send(self, header: Any, tracking: Tracking) -> None:
        pose, covariance, body = tracking.world_T_camera, tracking.pose_covariance, tracking.body
        if pose is None or covariance is None or body is None or tracking.trajectories.faults:
            self.send_lost()
            return
        self._last = Sighting(header, tracking, Estimate(pose, covariance), body)
        wanted = filter(self._sink.wanted, OBSTACLE_TOPICS)
        due = [topic for topic in wanted if self._throttles[topic].allows(tracking.stamp_ns)]
        if due:
            self._send(due, header, self._space(self._last))

    def send_lost(self) -> None:
        last = self._last
        self._last = None
        wanted = list(filter(self._sink.wanted, OBSTACLE_TOPICS))
        if last and wanted:
            reach = reachable_space(last.camera, last.body, self._workspace, self._look_ahead_s)
            self._send(wanted, last.header, joined(self._space(last), reach))

    def _space(self, seen: Sighting) -> Balls:
        return occupied_space(seen.camera, seen.body, seen.tracking.trajectories, self._workspace, self._look_ahead_s)

    def _send(self, topics: list[str], header: Any, balls: Balls) -> None:
        for topic in topics:
            build = self._cloud if topic == OCCUPANCY else self._collision_object
            self._sink.send(topic, build(header, balls))

    def _cloud(self, header: Any, balls: Balls) -> Any:
        points = np.ascontiguousarray(voxel_centres_m(balls), "<f4").view(POINT).reshape(1, -1)
        cloud = self._messages.cloud(header, points)
        cloud.is_dense = True
        return cloud

    def _collision_object(self, header: Any, balls: Balls) -> Any:
        """Its operation is left at ADD, which replaces the object of the same id in one update."""
        make = self._messages.make
        spheres = [make("shape_msgs/SolidPrimitive", type=SPHERE, dimensions=[r]) for r in balls.radii_m.tolist()]
        return make(
            "moveit_msgs/CollisionObject",
            header=header,
            id=self._object_id,
            pose=self._messages.unrotated_pose(np.zeros(3)),
            primitives=spheres,
            primitive_poses=[self._messages.unrotated_pose(centre_m) for centre_m in balls.centres_m],
        )
