"""Become RViz, once the forecaster's outputs have named their frame. RViz cannot change its frame by itself."""

import os
import signal
import sys
from pathlib import Path

from ament_index_python.packages import get_package_prefix
from nav_msgs.msg import Odometry

from ego_forecast_ros.nodes.base import STOP_SIGNALS, BaseNode, run_node
from ego_forecast_ros.settings import FORECASTER_NAME


class FrameListener(BaseNode):
    def __init__(self, heard: list[str]) -> None:
        super().__init__("ego_rviz")
        self._heard = heard
        self.create_subscription(Odometry, f"{FORECASTER_NAME}/odom", self._on_pose, 1)
        self.get_logger().info("RViz opens once the head has a pose, whose frame it will show")

    def _on_pose(self, head: Odometry) -> None:
        self._heard.append(head.header.frame_id)
        self.stopping.set()


def main() -> int:
    frames: list[str] = []
    status = run_node(lambda: FrameListener(frames))
    if frames:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)  # RViz would inherit that they are ignored
        rviz = Path(get_package_prefix("rviz2"), "lib", "rviz2", "rviz2")
        os.execv(rviz, [str(rviz), "-f", frames[0], *sys.argv[1:]])
    return status


if __name__ == "__main__":
    raise SystemExit(main())
