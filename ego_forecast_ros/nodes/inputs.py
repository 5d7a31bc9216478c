"""Subscribe to a camera, and pair its messages without decoding them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.nodes.base import STEADY_CLOCK
from ego_forecast_ros.settings import ForecasterSettings
from ego_forecast_ros.sources.images import stamp_of
from ego_forecast_ros.sources.pairing import Pair, Pairer

QUEUE_DEPTH = 2
MATCH_PERIOD_S = 0.25


class Capture(NamedTuple):
    colour: Image
    depth: Image | None
    camera_info: CameraInfo | None


class MatchedSubscription:
    """Reliable while every publisher offers that. Calibration also takes a latched message, if that is offered."""

    def __init__(self, node: Node, kind: type, topic: str, callback: Callable[[Any], None]) -> None:
        self._node, self._kind, self._callback = node, kind, callback
        self._policies: dict[str, Any] = {}
        try:
            self._subscription = node.create_subscription(kind, topic, callback, QUEUE_DEPTH)
        except InvalidTopicNameException as error:
            raise EgoForecastError(str(error)) from error
        self.topic = self._subscription.topic_name

    def match(self) -> None:
        offers = [publisher.qos_profile for publisher in self._node.get_publishers_info_by_topic(self.topic)]
        policies: dict[str, Any] = {}
        if any(offer.reliability == ReliabilityPolicy.BEST_EFFORT for offer in offers):
            policies["reliability"] = ReliabilityPolicy.BEST_EFFORT
        if self._kind is CameraInfo and all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers):
            policies["durability"] = DurabilityPolicy.TRANSIENT_LOCAL
        if offers and policies != self._policies:
            self._node.destroy_subscription(self._subscription)
            qos = QoSProfile(depth=QUEUE_DEPTH, **policies)
            self._subscription = self._node.create_subscription(self._kind, self.topic, self._callback, qos)
            self._policies = policies


class CameraInputs:
    """Deliver colour with its depth and calibration; colour alone while nothing publishes depth."""

    def __init__(self, node: Node, settings: ForecasterSettings, deliver: Callable[[Capture], None]) -> None:
        self._node, self._deliver = node, deliver
        self._info: CameraInfo | None = None
        self._pair: Pair[Image] | None = None
        self.pairer: Pairer[Image] = Pairer()
        self.delivered = 0
        self._counts = [0, 0]
        self._colour = MatchedSubscription(node, Image, settings.color_topic, lambda image: self._add(image, False))
        self._depth = MatchedSubscription(node, Image, settings.depth_topic, lambda image: self._add(image, True))
        self._calibration = MatchedSubscription(node, CameraInfo, settings.camera_info_topic, self._on_info)
        node.create_timer(MATCH_PERIOD_S, self._match, clock=STEADY_CLOCK)

    def problem(self) -> str | None:
        """Name the input that has been missing since the last call, and the setting that fixes it."""
        colours, depths = (now - before for now, before in zip(self.pairer.received, self._counts, strict=True))
        self._counts = list(self.pairer.received)
        if colours and depths and self._info:
            return None
        if colours and depths:
            return f"waiting for {self._calibration.topic}; if it is the wrong topic, set camera_info_topic:="
        known = self._node.get_topic_names_and_types()
        images = [t for t, kinds in known if "sensor_msgs/msg/Image" in kinds and self._node.count_publishers(t)]
        own = self._node.get_fully_qualified_name() + "/"
        offered = ", ".join(topic for topic in images if not topic.startswith(own)) or "none"
        topic, setting = (self._depth.topic, "depth_topic") if colours else (self._colour.topic, "color_topic")
        effect = ", with no 3D forecasts until then" if colours else ""
        return f"waiting for {topic}{effect}; if it is the wrong topic, set {setting}:= (image topics: {offered})"

    def _match(self) -> None:
        for subscription in (self._colour, self._depth, self._calibration):
            subscription.match()

    def _on_info(self, info: CameraInfo) -> None:
        self._info = info
        self._send_pair()

    def _add(self, image: Image, is_depth: bool) -> None:
        if is_depth or self._node.count_publishers(self._depth.topic):
            self._pair = self.pairer.add(stamp_of(image), image, is_depth) or self._pair
            self._send_pair()
        elif self.pairer.advances(stamp_of(image), is_depth):
            self._send(Capture(image, None, None))

    def _send_pair(self) -> None:
        """The first pair may have to wait for its calibration."""
        if self._pair and self._info:
            self._send(Capture(self._pair.colour, self._pair.depth, self._info))

    def _send(self, capture: Capture) -> None:
        self._pair = None
        self.delivered += 1
        self._deliver(capture)
