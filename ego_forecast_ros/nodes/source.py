"""Publish frames as a camera driver would. The camera and player nodes are both this."""

import time
from collections.abc import Callable, Iterable
from typing import Any

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.poses import BODY_T_OPTICAL
from ego_forecast_ros.messages.camera import camera_messages
from ego_forecast_ros.nodes.base import BaseNode
from ego_forecast_ros.nodes.messages import STATIC_QOS, TFMessage, messages
from ego_forecast_ros.nodes.workers import POLL_S, Workers
from ego_forecast_ros.settings import CAMERA_FRAME, OPTICAL_FRAME
from ego_forecast_ros.support.timing import NS_PER_S

QUEUE_DEPTH = 5
JPEG_QUALITY = 75
RAW_QUALITY = 0  # tells `camera_messages` not to compress
SETTLE_S = 0.5  # a subscriber learns of a match, and receives the last frame, a little after we do
MAX_CATCH_UP_S = 0.02  # after a stall, resume the pace rather than burst


class SourceNode(BaseNode):
    def __init__(self, name: str, settings_kind: type[Any]) -> None:
        super().__init__(name)
        self.declare_settings(settings_kind)
        self.settings = self.read_settings(settings_kind)
        self._sent = 0
        self._by_topic: dict[str, Any] = {}
        self._workers = Workers(self.fail)

    def start(self, work: Callable[[], None]) -> None:
        """Run `work` in a thread. It must return once `stopping` is set, and the node stops when it does."""

        def work_then_stop() -> None:
            work()
            self.stopping.set()

        self._workers.start(work_then_stop)

    def publish(self, frame: Frame) -> None:
        self._send(self._prepare(frame))

    def play(self, frames: Iterable[Frame], rate: float = 1) -> None:
        """Wait for a subscriber, then publish at the pace of the stamps."""
        previous_ns = None
        for frame in frames:
            outgoing = self._prepare(frame)
            if previous_ns is None:
                colour_topic = list(outgoing)[-1]
                self._wait_for_subscriber(self._by_topic[colour_topic])
                due_s = time.monotonic()
            else:
                due_s += max(frame.stamp_ns - previous_ns, 0) / NS_PER_S / rate
                due_s = max(due_s, time.monotonic() - MAX_CATCH_UP_S)
            previous_ns = frame.stamp_ns
            if self.stopping.wait(due_s - time.monotonic()):
                return
            self._send(outgoing)
        self.stopping.wait(SETTLE_S)

    def close(self) -> None:
        self.stopping.set()
        self._workers.close()
        if not self.failure:
            self.get_logger().info(f"frames_published {self._sent}")

    def _prepare(self, frame: Frame) -> dict[str, Any]:
        """Build a frame's messages. Topics are advertised on first use, so a video advertises no depth."""
        compressed = self.settings.compressed
        quality = JPEG_QUALITY if compressed else RAW_QUALITY
        outgoing = camera_messages(messages, frame, self.scoped(OPTICAL_FRAME), quality, png_depth=compressed)
        if not self._by_topic and TFMessage:
            self._publish_optical_frame(frame.stamp_ns)
        for topic, message in outgoing.items():
            if topic not in self._by_topic:
                self._by_topic[topic] = self.create_publisher(type(message), self.scoped(topic), QUEUE_DEPTH)
        return outgoing

    def _publish_optical_frame(self, stamp_ns: int) -> None:
        header = messages.header(stamp_ns, self.scoped(CAMERA_FRAME))
        edge = messages.transform(header, self.scoped(OPTICAL_FRAME), BODY_T_OPTICAL)
        self.create_publisher(TFMessage, "/tf_static", STATIC_QOS).publish(TFMessage(transforms=[edge]))

    def _send(self, outgoing: dict[str, Any]) -> None:
        for topic, message in outgoing.items():
            self._by_topic[topic].publish(message)
        self._sent += 1

    def _wait_for_subscriber(self, publisher: Any) -> None:
        self.get_logger().info(f"playing once something subscribes to {publisher.topic_name}")
        while not publisher.get_subscription_count() and not self.stopping.is_set():
            self.stopping.wait(POLL_S)
        self.stopping.wait(SETTLE_S)
