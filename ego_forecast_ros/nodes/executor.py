"""An executor that spends less on each message."""

import time
from typing import Any

from rclpy.executors import SingleThreadedExecutor
from rclpy.service import Service
from rclpy.timer import Timer
from rclpy.waitable import Waitable

from ego_forecast_ros.nodes.mailbox import POLL_S


class LeanExecutor(SingleThreadedExecutor):
    """rclpy builds a new wait set, in Python, for each message. Services, timers and QoS events join ten a second.

    Its EventsExecutor is quicker still, but can crash when a subscription is replaced (ros2/rclpy#1644).
    """

    def __init__(self) -> None:
        super().__init__()
        self._housekeeping, self._due_s = True, 0.0

    def spin_once(self, timeout_sec: float | None = None) -> None:
        self._housekeeping = time.monotonic() >= self._due_s
        super().spin_once(timeout_sec)

    def can_execute(self, entity: Any) -> bool:
        if isinstance(entity, (Service, Timer, Waitable)):
            if not self._housekeeping:
                return False
            self._due_s = time.monotonic() + POLL_S
        return bool(super().can_execute(entity))
