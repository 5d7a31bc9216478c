"""Subscribe to head poses from another tracker."""

import threading
from typing import Any

from rclpy.node import Node

from ego_forecast_ros.geometry.poses import Estimate
from ego_forecast_ros.head.external import PoseTrack, parse_mount
from ego_forecast_ros.messages.images import frame_of, stamp_of
from ego_forecast_ros.messages.poses import POSE_KINDS, decode_pose
from ego_forecast_ros.nodes.subscription import MatchedSubscription
from ego_forecast_ros.support.timing import NS_PER_S

QUEUE_DEPTH = 50
MAX_WAIT_S = 0.06  # for a pose as new as the frame


class HeadPoses:
    def __init__(self, node: Node, topic: str, mount: str) -> None:
        self._mount, self._arrived = parse_mount(mount), threading.Condition()
        self._track, self._newest_ns = PoseTrack(self._mount), None
        self._subscription = MatchedSubscription(node, POSE_KINDS, [topic], self._add, depth=QUEUE_DEPTH)
        self.frame = ""
        self.problem: str | None = None

    def at(self, stamp_ns: int) -> tuple[str, Estimate | None]:
        """The poses' frame, and the camera in it."""
        with self._arrived:
            self._arrived.wait_for(lambda: self._track.reaches(stamp_ns), MAX_WAIT_S)
            camera, topic = self._track.at(stamp_ns), self._subscription.topic
            if camera:
                self.problem = None
            elif self._newest_ns is None:
                self.problem = (
                    f"waiting for {topic}, as Odometry or PoseStamped; if it is the wrong topic, set pose_topic:="
                )
            elif abs(lag_s := (stamp_ns - self._newest_ns) / NS_PER_S) > MAX_WAIT_S:
                self.problem = (
                    f"the newest pose on {topic} is {lag_s:+.2f} s older than the image: stale, or on another clock"
                )
            else:
                self.problem = f"the poses on {topic} are invalid, jump, or are too far apart"
            return self.frame, camera

    def _add(self, message: Any) -> None:
        with self._arrived:
            if frame_of(message) != self.frame:
                self.frame, self._track = frame_of(message), PoseTrack(self._mount)
            self._newest_ns = stamp_of(message)  # type: ignore[assignment]
            self._track.add(stamp_of(message), decode_pose(message))
            self._arrived.notify()
