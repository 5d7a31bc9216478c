"""Slow a robot as the wearer nears its zones: publishes a speed scale from 0 to 1. Advisory, and not safety-rated."""

import math
import time
from contextlib import suppress

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from std_msgs.msg import Float32

SCALES = {"clear": 1.0, "unknown": 0.3, "predicted": 0.3, "occupied": 0.0}
TIMEOUT_S = 0.5  # a running forecaster is never silent for this long
PERIOD_S = 0.1


class SlowDown(Node):
    def __init__(self) -> None:
        super().__init__("slow_down")
        self._scale = 0.0
        self._heard_s = -math.inf
        self._publisher = self.create_publisher(Float32, "speed_scale", 1)
        self.create_subscription(DiagnosticArray, "ego_forecast/zones", self._on_zones, 1)
        self.create_timer(PERIOD_S, self._publish)

    def _on_zones(self, zones: DiagnosticArray) -> None:
        self._scale = min(SCALES[zone.message] for zone in zones.status)
        self._heard_s = time.monotonic()
        self._publish()

    def _publish(self) -> None:
        """If the forecaster is silent, nothing is known about the zones, so stop."""
        is_silent = time.monotonic() - self._heard_s > TIMEOUT_S
        self._publisher.publish(Float32(data=0.0 if is_silent else self._scale))


def main() -> None:
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(SlowDown())


if __name__ == "__main__":
    main()
