"""The simulated arm of `cell.launch.py`. All that it knows of the wearer is the forecaster's `speed_scale`."""

import math
import time
from typing import Any

import numpy as np
from std_msgs.msg import Float64
from visualization_msgs.msg import MarkerArray

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.messages.shapes import Shapes
from ego_forecast_ros.nodes.base import BaseNode, run_node
from ego_forecast_ros.nodes.messages import TFMessage, messages
from ego_forecast_ros.nodes.tf import PUBLISHER_DEPTH
from ego_forecast_ros.scene import robot
from ego_forecast_ros.settings import FORECASTER_NAME

CONTROL_PERIOD_S = 0.01
DRAWING_PERIOD_S = 0.2  # RViz moves the links with TF in between
SILENCE_S = 0.5  # a running forecaster is never silent for this long
LINK_RADIUS_M = 0.035
STEEL = (200, 205, 215)
LABEL_M = np.array([0, 0, 0.7])
LINKS_M = {  # where each link ends, in its own frame
    robot.BASE_FRAME: robot.SHOULDER_M,
    "upper_arm_link": np.array([0, 0, robot.LINK_LENGTH_M]),
    "forearm_link": np.array([0, 0, robot.LINK_LENGTH_M]),
}


class ArmNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("ego_arm")
        if TFMessage is None:
            raise EgoForecastError("the simulated arm needs tf2_msgs")
        self._drive = robot.Drive()
        self._scale = 0.0
        self._heard_s = -math.inf
        self._moved_s = time.monotonic()
        self._tf = self.create_publisher(TFMessage, "/tf", PUBLISHER_DEPTH)
        self._markers = self.create_publisher(MarkerArray, "~/markers", 1)
        self.create_subscription(Float64, f"{FORECASTER_NAME}/speed_scale", self._on_scale, 1)
        self.create_timer(CONTROL_PERIOD_S, self._move)
        self.create_timer(DRAWING_PERIOD_S, self._draw)

    def _on_scale(self, scale: Float64) -> None:
        self._scale = scale.data
        self._heard_s = time.monotonic()

    def _move(self) -> None:
        """A forecaster that was killed cannot say stop, so silence means stop too."""
        now_s = time.monotonic()
        self._drive.step(self._scale if now_s - self._heard_s < SILENCE_S else 0.0, now_s - self._moved_s)
        self._moved_s = now_s
        edges = robot.arm_edges(robot.CIRCLE_CENTRE_M + self._drive.offset_m)
        now_ns = self.get_clock().now().nanoseconds
        stamped = [messages.transform(messages.header(now_ns, parent), child, pose) for parent, child, pose in edges]
        self._tf.publish(TFMessage(transforms=stamped))

    def _draw(self) -> None:
        if not self._markers.get_subscription_count():
            return
        shapes = Shapes(messages)
        label = shapes.text(LABEL_M, f"speed {self._drive.speed_m_s / robot.TOOL_SPEED_M_S:.0%}", STEEL)
        drawn: list[tuple[str, Any]] = [(robot.BASE_FRAME, label)]
        for frame, end_m in LINKS_M.items():
            drawn += [(frame, part) for part in shapes.capsule(np.outer((0, 1), end_m), LINK_RADIUS_M, STEEL, 1.0)]
        for number, (frame, marker) in enumerate(drawn):
            marker.header = messages.header(0, frame)
            marker.id = number
            marker.frame_locked = True
        self._markers.publish(MarkerArray(markers=[marker for _, marker in drawn]))


def main() -> int:
    return run_node(ArmNode)


if __name__ == "__main__":
    raise SystemExit(main())
