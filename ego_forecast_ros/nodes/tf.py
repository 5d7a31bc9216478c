"""TF, where `tf2_msgs` is installed."""

import time
from contextlib import suppress

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from ego_forecast_ros.geometry.tree import FrameTree
from ego_forecast_ros.messages.outputs import Place
from ego_forecast_ros.messages.transforms import transforms
from ego_forecast_ros.nodes.executor import Batched
from ego_forecast_ros.nodes.messages import messages
from ego_forecast_ros.result import Tracking

try:
    from tf2_msgs.msg import TFMessage
except ImportError:
    TFMessage = None

STATIC_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
MOVING_QOS = QoSProfile(depth=500, reliability=ReliabilityPolicy.BEST_EFFORT)  # a turn's worth at 5 kHz
LISTEN_S = 1.0  # after the first pose, to hear whether something else parents the camera


class OdometryBroadcaster:
    def __init__(self, node: Node, tree: FrameTree) -> None:
        self._tree = tree
        self._first_pose_s: float | None = None
        self._publisher = node.create_publisher(TFMessage, "/tf", 100)
        self._types = get_typestore(Stores.ROS2_JAZZY)
        node.create_subscription(TFMessage, "/tf", self._hear, MOVING_QOS, callback_group=Batched(), raw=True)

    def _hear(self, data: bytes) -> None:
        """A robot sends hundreds a second, which rosbags reads three times as fast as rclpy."""
        with suppress(SerdeError):  # a frame's name that is not UTF-8 is none of ours
            self._tree.add_message(self._types.deserialize_cdr(data, "tf2_msgs/msg/TFMessage"), static=False)

    def send(self, place: Place, tracking: Tracking) -> None:
        if tracking.odometry:
            self._first_pose_s = self._first_pose_s or time.monotonic()
            if time.monotonic() - self._first_pose_s > LISTEN_S and (
                edges := transforms(messages, self._tree, place, tracking)
            ):
                self._publisher.publish(TFMessage(transforms=edges))
