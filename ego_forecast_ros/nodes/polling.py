"""Read a busy topic in batches, without waking the executor.

For each message, rclpy's executor visits every service, timer and QoS event of the node in Python. That is cheap enough
for a camera, but takes about a third of a core for /tf or a tracker's poses at 500 Hz. rclpy has no other way to
take a message, so this file alone takes them through the subscription's handle.
"""

from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.subscription import Subscription


class PolledGroup(CallbackGroup):
    """The executor leaves this group's subscriptions alone. Their owner calls `poll`."""

    def can_execute(self, _entity: Any) -> bool:
        return False


def poll(subscription: Subscription) -> None:
    """Pass the waiting messages to the callback: at most a full queue, so that a flood cannot trap us."""
    for _ in range(subscription.qos_profile.depth):
        taken = subscription.handle.take_message(subscription.msg_type, subscription.raw)
        if taken is None:
            return
        message, _info = taken
        subscription.callback(message)
