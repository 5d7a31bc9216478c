"""What the node hears of a robot: TF, and another tracker's poses. With them it places each frame."""

import time
from contextlib import ExitStack
from functools import partial

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.tree import FrameTree
from ego_forecast_ros.head.external import MAX_WAIT_S
from ego_forecast_ros.head.locator import Locator
from ego_forecast_ros.head.marker import Marker
from ego_forecast_ros.head.pose_topic import PoseTopic
from ego_forecast_ros.messages.outputs import Place
from ego_forecast_ros.messages.placing import place_in_world
from ego_forecast_ros.messages.poses import POSE_KINDS, add_pose
from ego_forecast_ros.nodes.base import BaseNode
from ego_forecast_ros.nodes.frames import OdometryFrame
from ego_forecast_ros.nodes.messages import TFMessage
from ego_forecast_ros.nodes.subscription import MatchedSubscription
from ego_forecast_ros.nodes.tf import Tf
from ego_forecast_ros.result import Tracking
from ego_forecast_ros.settings import ODOM_FRAME, OPTICAL_FRAME, ForecasterSettings, odometry_frame
from ego_forecast_ros.support.placement import Placement
from ego_forecast_ros.workspace.zones import Workspace

POSE_QUEUE_DEPTH = 500  # far more than come between two polls
WAITING_POLL_S = 0.002  # while an image waits for its pose or a transform


class RobotInputs:
    """Messages arrive only through `poll`, which must be called often. One thread at a time may use this."""

    def __init__(
        self, node: BaseNode, resources: ExitStack, settings: ForecasterSettings, marker: Marker | None
    ) -> None:
        default_odom = node.scoped(ODOM_FRAME)
        first_world = settings.target_frame.lstrip("/") or default_odom
        self.first_place = Place(0, first_world, first_world, node.scoped(OPTICAL_FRAME))  # until a frame has come
        self.tree = FrameTree(odometry_frame(node.get_namespace(), settings.odom_frame))
        poses = PoseTopic(settings.pose_topic, settings.mount) if settings.pose_topic else None
        marker_frame = marker.frame if marker else ""
        self.locator = Locator(settings.target_frame, settings.fixed_frame, poses, marker_frame, self.tree.odom_frame)
        has_odometry = bool(self.locator.own_world)

        self.tf = None
        if TFMessage is None:
            node.get_logger().warning("tf2_msgs is not installed, so there is no TF")
        else:
            self.tf = Tf(node, resources, self.tree, self.locator.buffer, settings.publish_tf)
        self._odometry_frame = OdometryFrame(marker, self.tree, self.tf, default_odom) if has_odometry else None
        self._poses = None
        if poses:
            receive = partial(add_pose, poses)
            self._poses = MatchedSubscription(
                node, resources, POSE_KINDS, [poses.topic], receive, polled=True, depth=POSE_QUEUE_DEPTH
            )

    def poll(self) -> None:
        if self.tf:
            self.tf.poll()
        if self._poses:
            self._poses.poll()

    def watch(self, workspace: Workspace, must_be_joined: bool = False) -> None:
        """Follow the zones' frames from now on, unless they are refused."""
        if self._odometry_frame:
            self._odometry_frame.check_zones(workspace)
        if must_be_joined:
            self.locator.check_joined(workspace.frames)
        self.locator.zone_frames = workspace.frames

    def place(self, frame: Frame, optical_frame: str) -> Frame:
        self.wait_for(frame.stamp_ns, optical_frame)
        return self.locator.place(frame, optical_frame)

    def wait_for(self, stamp_ns: int, optical_frame: str) -> None:
        """Wait briefly for whatever a frame of this stamp needs that is still on its way."""
        deadline_s = time.monotonic() + MAX_WAIT_S
        while self.locator.is_awaited(stamp_ns, optical_frame) and time.monotonic() < deadline_s:
            time.sleep(WAITING_POLL_S)
            self.poll()

    def name(self, tracking: Tracking, placement: Placement | None, optical_frame: str) -> tuple[Place, Tracking]:
        """Name the frames that the step has worked in, and remove whatever would bear a name that is not ours."""
        if self._odometry_frame:
            return self._odometry_frame.place(tracking, optical_frame)
        return place_in_world(tracking, placement, None, self.first_place.odom, optical_frame), tracking
