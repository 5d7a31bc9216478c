"""Slow a robot as a hand nears its zones: publishes a speed scale from 0 to 1. Advisory, and not safety-rated."""

import time
from contextlib import suppress

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import ExternalShutdownException
from std_msgs.msg import Float32

SCALES = {"clear": 1.0, "unknown": 0.3, "predicted": 0.3, "occupied": 0.0}
TIMEOUT_S = 0.5


def main() -> None:
    rclpy.init()
    node = rclpy.create_node("slow_down")
    publisher, scale, heard_s = node.create_publisher(Float32, "speed_scale", 1), 0.0, 0.0

    def on_zones(zones: DiagnosticArray) -> None:
        nonlocal scale, heard_s
        scale, heard_s = min(SCALES[zone.message] for zone in zones.status), time.monotonic()
        send()

    def send() -> None:
        """A silent forecaster does not mean that the zones are clear."""
        publisher.publish(Float32(data=scale if time.monotonic() - heard_s < TIMEOUT_S else 0.0))

    node.create_subscription(DiagnosticArray, "ego_forecast/zones", on_zones, 1)
    node.create_timer(0.1, send)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    main()
