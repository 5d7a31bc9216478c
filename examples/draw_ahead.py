"""Draw each hand where it will be when the picture reaches the eye: publishes a marker for each at 60 Hz."""

from contextlib import suppress

import rclpy
from rclpy.duration import Duration
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import Marker

from ego_forecast_ros import ForecastClient, NoForecastError

DISPLAY_HZ = 60
DISPLAY_DELAY = Duration(seconds=0.05)  # from publishing a marker to seeing it; measure your own display's
DIAMETER_M = 0.08


class DrawAhead(Node):
    def __init__(self) -> None:
        super().__init__("draw_ahead")
        self._client = ForecastClient()
        self._publisher = self.create_publisher(Marker, "hands_at_display", 4)
        self.create_subscription(PointCloud2, "ego_forecast/trajectories", self._client.update, 1)
        self.create_timer(1 / DISPLAY_HZ, self._draw)

    def _draw(self) -> None:
        for hand in ("left", "right"):
            self._publisher.publish(self._marker(hand))

    def _marker(self, hand: str) -> Marker:
        now = self.get_clock().now()
        display_time = now + DISPLAY_DELAY
        try:
            forecast = self._client.at(hand, display_time.nanoseconds, now.nanoseconds)
        except NoForecastError:
            return Marker(ns=hand, action=Marker.DELETE)

        marker = Marker(ns=hand, type=Marker.SPHERE)
        marker.header.frame_id = forecast.frame
        position = marker.pose.position
        position.x, position.y, position.z = forecast.position_m.tolist()
        marker.scale.x = marker.scale.y = marker.scale.z = DIAMETER_M
        marker.color.g = 1.0
        marker.color.a = 1.0
        return marker


def main() -> None:
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(DrawAhead())


if __name__ == "__main__":
    main()
