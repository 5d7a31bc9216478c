"""Draw each hand where it will be when the picture reaches the eye: publishes a marker at 60 Hz."""

from contextlib import suppress

import rclpy
from rclpy.duration import Duration
from rclpy.executors import ExternalShutdownException
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import Marker

from ego_forecast_ros import ForecastClient, NoForecastError

DISPLAY_DELAY = Duration(seconds=0.05)


def main() -> None:
    rclpy.init()
    node, client = rclpy.create_node("draw_ahead"), ForecastClient()
    publisher = node.create_publisher(Marker, "hands_at_display", 4)

    def draw() -> None:
        now = node.get_clock().now()
        for hand in ("left", "right"):
            marker = Marker(ns=hand, type=Marker.SPHERE)
            try:
                ahead = client.at(hand, (now + DISPLAY_DELAY).nanoseconds, now.nanoseconds)
                marker.header.frame_id, at = ahead.frame, marker.pose.position
                at.x, at.y, at.z = ahead.position_m.tolist()
                marker.scale.x = marker.scale.y = marker.scale.z = 0.08
                marker.color.g = marker.color.a = 1.0
            except NoForecastError:
                marker.action = Marker.DELETE
            publisher.publish(marker)

    node.create_subscription(PointCloud2, "ego_forecast/trajectories", client.update, 1)
    node.create_timer(1 / 60, draw)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    main()
