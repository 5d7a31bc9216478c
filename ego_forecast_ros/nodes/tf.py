"""TF, where `tf2_msgs` is installed."""

import time
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from ego_forecast_ros.geometry.tree import FrameTree
from ego_forecast_ros.nodes import messages

try:
    from tf2_msgs.msg import TFMessage
except ImportError:
    TFMessage = None

STATIC_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LISTEN_S = 1.0  # after the first pose, to hear whether something else parents the camera


class OdometryBroadcaster:
    def __init__(self, node: Node, odom_frame: str) -> None:
        self._tree = FrameTree(odom_frame)
        self._first_pose_s: float | None = None
        self._publisher = node.create_publisher(TFMessage, "/tf", 100)
        node.create_subscription(TFMessage, "/tf_static", self._on_static, STATIC_QOS)
        node.create_subscription(
            TFMessage, "/tf", self._on_moving, QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
        )

    def send(self, stamp_ns: int, optical_frame: str, odom_T_optical: np.ndarray) -> None:
        self._first_pose_s = self._first_pose_s or time.monotonic()
        if time.monotonic() - self._first_pose_s > LISTEN_S and (
            edge := self._tree.edge(optical_frame, odom_T_optical)
        ):
            parent, child, parent_T_child = edge
            moved = messages.transform(messages.header(stamp_ns, parent), child, parent_T_child)
            self._publisher.publish(TFMessage(transforms=[moved]))

    def _on_static(self, message: Any) -> None:
        for edge in message.transforms:
            self._tree.add_static(*_frames(edge), messages.matrix_of(edge.transform))

    def _on_moving(self, message: Any) -> None:
        for edge in message.transforms:
            self._tree.add_moving(*_frames(edge))


def _frames(edge: Any) -> tuple[str, str]:
    return edge.header.frame_id.lstrip("/"), edge.child_frame_id.lstrip("/")
