"""The forecaster's publishers."""

from contextlib import ExitStack
from typing import Any

from rclpy.duration import Duration
from rclpy.node import Node

from ego_forecast_ros.messages.outputs import KINDS
from ego_forecast_ros.nodes.messages import message_type

QUEUE_DEPTH = 10
LAST_DELIVERY = Duration(seconds=0.2)  # the most that a stop waits for the last zones to be acknowledged


class Topics:
    """The `Sink` of `Outputs`."""

    def __init__(self, node: Node, resources: ExitStack) -> None:
        self._publishers = {}
        for topic, kind in KINDS.items():
            self._publishers[topic] = node.create_publisher(message_type(kind), f"~/{topic}", QUEUE_DEPTH)
            resources.callback(node.destroy_publisher, self._publishers[topic])
        resources.callback(self._publishers["zones"].wait_for_all_acked, LAST_DELIVERY)

    def wanted(self, topic: str) -> bool:
        return self._publishers[topic].get_subscription_count() > 0

    def send(self, topic: str, message: Any) -> None:
        self._publishers[topic].publish(message)
