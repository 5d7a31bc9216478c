"""Spin one node, spending little on each message."""

import time
from contextlib import suppress
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.executors import SingleThreadedExecutor, TimeoutException
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node

from ego_forecast_ros.nodes.mailbox import POLL_S
from ego_forecast_ros.support.timing import NS_PER_S


class Batched(CallbackGroup):
    """For a busy topic that can wait. Its messages wake nothing, and are taken together once a turn."""

    def can_execute(self, _entity: Any) -> bool:
        return False


class Spinner:
    """For each message, rclpy's executor walks every service, timer and QoS event in Python. Here it runs once a turn.

    Its EventsExecutor avoids that too, but can crash when a subscription is replaced (ros2/rclpy#1644).
    """

    def __init__(self, node: Node) -> None:
        self._node, self._executor = node, SingleThreadedExecutor()
        self._executor.add_node(node)

    def turn(self) -> None:
        """Run all that is ready, and then only subscriptions for a tenth of a second."""
        for subscription in filter(_is_batched, self._node.subscriptions):
            for _ in range(subscription.qos_profile.depth):  # a flood must not hold up the rest
                if not _take(subscription):
                    break
        with suppress(TimeoutException):
            while True:
                task = self._executor.wait_for_ready_callbacks(0)[0]
                task()
                task.result()  # raises what the callback raised
        end_s = time.monotonic() + POLL_S
        while (left_s := end_s - time.monotonic()) > 0:
            self._deliver(left_s)

    def _deliver(self, timeout_s: float) -> None:
        """Wait and take as `rclpy.wait_for_message` does. Subscriptions must be destroyed in this thread only."""
        if not (subscriptions := [each for each in self._node.subscriptions if not _is_batched(each)]):
            time.sleep(timeout_s)
            return
        wait_set = rclpy_implementation.WaitSet(len(subscriptions), 0, 0, 0, 0, 0, self._node.context.handle)
        for subscription in subscriptions:
            wait_set.add_subscription(subscription.handle)
        wait_set.wait(round(timeout_s * NS_PER_S))
        ready = wait_set.get_ready_entities("subscription")
        for subscription in [each for each in subscriptions if each.handle.pointer in ready]:
            if subscription in self._node.subscriptions:  # an earlier callback may have replaced it
                _take(subscription)


def _is_batched(subscription: Any) -> bool:
    return isinstance(subscription.callback_group, Batched)


def _take(subscription: Any) -> bool:
    if taken := subscription.handle.take_message(subscription.msg_type, subscription.raw):
        subscription.callback(taken[0])
    return bool(taken)
