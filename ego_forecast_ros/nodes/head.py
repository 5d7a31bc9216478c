"""Subscribe to head poses from another tracker."""

import threading
from contextlib import ExitStack
from typing import Any, NamedTuple

from rclpy.node import Node

from ego_forecast_ros.geometry.poses import Estimate
from ego_forecast_ros.head.external import PoseTrack, parse_mount
from ego_forecast_ros.messages.images import frame_of, stamp_of
from ego_forecast_ros.messages.poses import POSE_KINDS, decode_pose
from ego_forecast_ros.nodes.subscription import MatchedSubscription
from ego_forecast_ros.support.timing import NS_PER_S

QUEUE_DEPTH = 50
POSE_POLL_S = 0.005  # short beside a frame's period, because a frame may be waiting for its pose
MAX_WAIT_S = 0.06  # for a pose as new as the frame


class ExternalPose(NamedTuple):
    frame: str  # empty until a pose names one
    camera: Estimate | None
    problem: str = ""  # why there is no camera


class HeadPoses:
    """One thread calls `poll` every POSE_POLL_S, and another calls `at`."""

    def __init__(self, node: Node, resources: ExitStack, topic: str, mount: str) -> None:
        self._body_T_camera = parse_mount(mount)
        self._arrived = threading.Condition()
        self._frame = ""
        self._track = PoseTrack(self._body_T_camera)
        self._newest_ns: int | None = None
        self._subscription = MatchedSubscription(
            node, resources, POSE_KINDS, [topic], self._on_pose, polled=True, depth=QUEUE_DEPTH
        )

    def poll(self) -> None:
        self._subscription.poll()

    def at(self, stamp_ns: int) -> ExternalPose:
        with self._arrived:
            self._arrived.wait_for(lambda: self._track.reaches(stamp_ns), MAX_WAIT_S)
            camera = self._track.at(stamp_ns)
            if camera and self._frame:
                return ExternalPose(self._frame, camera)
            return ExternalPose(self._frame, None, self._problem(stamp_ns))

    def _on_pose(self, message: Any) -> None:
        with self._arrived:
            if frame_of(message) != self._frame:
                self._frame = frame_of(message)
                self._track = PoseTrack(self._body_T_camera)
            self._newest_ns = stamp_of(message)
            self._track.add(self._newest_ns, decode_pose(message))
            self._arrived.notify()

    def _problem(self, stamp_ns: int) -> str:
        topic = self._subscription.topic
        if self._newest_ns is None:
            return f"waiting for {topic}, as Odometry or PoseStamped; if it is the wrong topic, set pose_topic:="
        if not self._frame:
            return f"the poses on {topic} have no frame_id, so nothing says what they are relative to"
        lag_s = (stamp_ns - self._newest_ns) / NS_PER_S
        if abs(lag_s) > MAX_WAIT_S:
            return f"the newest pose on {topic} is {lag_s:+.2f} s older than the image: stale, or on another clock"
        return f"the poses on {topic} are invalid, jump, or are too far apart"
