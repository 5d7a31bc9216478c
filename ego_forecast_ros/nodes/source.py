"""Publish frames as a camera driver would. The camera and player nodes are both this."""

import time
from collections.abc import Iterable
from typing import Any

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.poses import BODY_T_OPTICAL
from ego_forecast_ros.messages.camera import camera_messages
from ego_forecast_ros.nodes.base import BaseNode
from ego_forecast_ros.nodes.mailbox import POLL_S
from ego_forecast_ros.nodes.messages import messages
from ego_forecast_ros.nodes.tf import STATIC_QOS, TFMessage
from ego_forecast_ros.settings import CAMERA_FRAME, OPTICAL_FRAME
from ego_forecast_ros.support.timing import NS_PER_S

QUEUE_DEPTH = 5
JPEG_QUALITY = 75
SETTLE_S = 0.5  # a subscriber learns of a match, and receives the last frame, a little after we do
MAX_CATCH_UP_S = 0.02  # after a stall, resume the pace rather than burst


class SourceNode(BaseNode):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.sent, self.compressed = 0, False
        self._by_topic: dict[str, Any] = {}

    def publish(self, frame: Frame) -> None:
        self._send(self._messages(frame))

    def play(self, frames: Iterable[Frame], rate: float = 1) -> None:
        """Wait for a subscriber, then publish at the pace of the stamps."""
        due_s, previous_ns = 0.0, None
        for frame in frames:
            outgoing = self._messages(frame)
            if previous_ns is None:
                self._wait_for_subscriber(self._by_topic[list(outgoing)[-1]])
            else:
                due_s += max(frame.stamp_ns - previous_ns, 0) / NS_PER_S / rate
            due_s, previous_ns = max(due_s, time.monotonic() - MAX_CATCH_UP_S * (self.sent > 0)), frame.stamp_ns
            if self.stopping.wait(due_s - time.monotonic()):
                return
            self._send(outgoing)
        self.stopping.wait(SETTLE_S)

    def close(self) -> None:
        super().close()
        self.get_logger().info(f"frames_published {self.sent}")

    def _messages(self, frame: Frame) -> dict[str, Any]:
        """Build a frame's messages. Topics are advertised on first use, so a video advertises no depth."""
        optical = self.scoped(OPTICAL_FRAME)
        outgoing = camera_messages(messages, frame, optical, JPEG_QUALITY * self.compressed, self.compressed)
        if not self._by_topic and TFMessage:
            mount = messages.transform(
                messages.header(frame.stamp_ns, self.scoped(CAMERA_FRAME)), optical, BODY_T_OPTICAL
            )
            self.create_publisher(TFMessage, "/tf_static", STATIC_QOS).publish(TFMessage(transforms=[mount]))
        for topic, message in outgoing.items():
            if topic not in self._by_topic:
                self._by_topic[topic] = self.create_publisher(type(message), self.scoped(topic), QUEUE_DEPTH)
        return outgoing

    def _send(self, outgoing: dict[str, Any]) -> None:
        for topic, message in outgoing.items():
            self._by_topic[topic].publish(message)
        self.sent += 1

    def _wait_for_subscriber(self, colour: Any) -> None:
        self.get_logger().info(f"playing once something subscribes to {colour.topic_name}")
        while not colour.get_subscription_count() and not self.stopping.wait(POLL_S):
            pass
        self.stopping.wait(SETTLE_S)
