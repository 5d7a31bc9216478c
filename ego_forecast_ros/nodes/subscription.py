"""A subscription that follows whoever publishes."""

from collections.abc import Callable, Sequence
from typing import Any

from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.nodes.base import STEADY_CLOCK
from ego_forecast_ros.nodes.messages import message_type

QUEUE_DEPTH = 2
MATCH_PERIOD_S = 0.25


class MatchedSubscription:
    """Takes the first of `topics` that is published as one of `kinds`, reliably while every publisher offers that.

    With `latched`, it also takes a message sent before it began, if that is offered.
    """

    def __init__(
        self,
        node: Node,
        kinds: Sequence[str],
        topics: Sequence[str],
        callback: Callable[[Any], None],
        latched: bool = False,
        depth: int = QUEUE_DEPTH,
    ) -> None:
        self._node, self._kinds, self._callback, self._latched, self._depth = node, kinds, callback, latched, depth
        self._subscription: Any = None
        self._choice: tuple[Any, ...] = ()
        self.published = False
        self.follow(topics)
        node.create_timer(MATCH_PERIOD_S, self.match, clock=STEADY_CLOCK)

    def follow(self, topics: Sequence[str]) -> None:
        try:
            self._subscribe(topics[0], self._kinds[0], {})
        except InvalidTopicNameException as error:
            raise EgoForecastError(str(error)) from error
        self._topics = [self._node.resolve_topic_name(topic) for topic in topics]
        self.match()

    @property
    def topic(self) -> str:
        return str(self._subscription.topic_name)

    def match(self) -> None:
        self.published = False
        for topic in self._topics:
            publishers = self._node.get_publishers_info_by_topic(topic)
            for kind in self._kinds:
                if offers := [p.qos_profile for p in publishers if p.topic_type == kind.replace("/", "/msg/")]:
                    policies: dict[str, Any] = {}
                    if any(offer.reliability == ReliabilityPolicy.BEST_EFFORT for offer in offers):
                        policies["reliability"] = ReliabilityPolicy.BEST_EFFORT
                    if self._latched and all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers):
                        policies["durability"] = DurabilityPolicy.TRANSIENT_LOCAL
                    self.published = True
                    self._subscribe(topic, kind, policies)
                    return

    def _subscribe(self, topic: str, kind: str, policies: dict[str, Any]) -> None:
        if (topic, kind, policies) != self._choice:
            if self._subscription:
                self._node.destroy_subscription(self._subscription)
                self._subscription = None  # the middleware keeps a topic's type until the last handle goes
            qos = QoSProfile(depth=self._depth, **policies)
            self._subscription = self._node.create_subscription(message_type(kind), topic, self._callback, qos)
            self._choice = self.topic, kind, policies
