"""TF, where `tf2_msgs` is installed."""

import time

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from ego_forecast_ros.geometry.tree import FrameTree
from ego_forecast_ros.nodes.messages import messages
from ego_forecast_ros.result import Tracking
from ego_forecast_ros.topics.outputs import Place
from ego_forecast_ros.topics.transforms import transforms

try:
    from tf2_msgs.msg import TFMessage
except ImportError:
    TFMessage = None

STATIC_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LISTEN_S = 1.0  # after the first pose, to hear whether something else parents the camera


class OdometryBroadcaster:
    def __init__(self, node: Node, tree: FrameTree) -> None:
        self._tree = tree
        self._first_pose_s: float | None = None
        self._publisher = node.create_publisher(TFMessage, "/tf", 100)
        qos = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
        node.create_subscription(TFMessage, "/tf", lambda message: tree.add_message(message, static=False), qos)

    def send(self, place: Place, tracking: Tracking) -> None:
        if tracking.odometry:
            self._first_pose_s = self._first_pose_s or time.monotonic()
            if time.monotonic() - self._first_pose_s > LISTEN_S and (
                edges := transforms(messages, self._tree, place, tracking)
            ):
                self._publisher.publish(TFMessage(transforms=edges))
