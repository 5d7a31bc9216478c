"""Give a locator a bag's TF and poses as the node would hear them, and place each frame."""

from collections import deque
from collections.abc import Iterable, Iterator

from ego_forecast_ros.errors import EgoForecastError, brief
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.tree import frame_names
from ego_forecast_ros.head.locator import Locator
from ego_forecast_ros.messages.poses import POSE_KINDS, add_pose
from ego_forecast_ros.messages.tf_stream import TF_TYPE
from ego_forecast_ros.messages.transforms import add_transform
from ego_forecast_ros.recordings.bags.locating import check_needs_no_tf
from ego_forecast_ros.recordings.bags.reader import Log, Logged
from ego_forecast_ros.settings import ODOM_FRAME

TF_NAMES = ("tf", "tf_static")
# A frame waits longer than it would live, because a converted bag often logs each message at its own stamp.
MAX_WAITING_FRAMES = 10


class RobotReplay:
    """Without a locator, messages and frames pass straight through."""

    def __init__(self, log: Log, locator: Locator | None) -> None:
        self._log = log
        self._locator = locator
        self._topics = _robot_topics(log, locator) if locator else []

    def messages(self, *camera_topics: str) -> Iterator[Logged]:
        """Yield the camera's messages, and take in the robot's that lie between them."""
        for logged in self._log.messages(*camera_topics, *self._topics):
            if self._locator and logged.topic in self._topics:
                _take(self._locator, logged)
            else:
                yield logged

    def placed(self, frames: Iterable[tuple[Frame, str]]) -> Iterator[Frame]:
        """`frames` are made from `messages`, and come with the names of their optical frames."""
        if self._locator is None:
            yield from (frame for frame, _ in frames)
            return
        waiting: deque[tuple[Frame, str]] = deque()
        for named in frames:
            waiting.append(named)
            while waiting:
                frame, optical_frame = waiting[0]
                if len(waiting) <= MAX_WAITING_FRAMES and self._locator.is_awaited(frame.stamp_ns, optical_frame):
                    break
                yield self._locator.place(*waiting.popleft())
        for named in waiting:
            yield self._locator.place(*named)


def _robot_topics(log: Log, locator: Locator) -> list[str]:
    tf_topics = [topic for topic, kind in log.types.items() if topic.lstrip("/") in TF_NAMES and kind == TF_TYPE]
    if not locator.poses:
        if not tf_topics:
            check_needs_no_tf(locator, "the bag has no /tf or /tf_static")
        return tf_topics
    pose_topics = [topic for topic, kind in log.types.items() if kind.replace("/msg/", "/") in POSE_KINDS]
    if locator.poses.topic not in pose_topics:
        found = brief(", ".join(pose_topics) or "none")
        raise EgoForecastError(f"the bag has no poses on {locator.poses.topic}; its pose topics: {found}")
    return [*tf_topics, locator.poses.topic]


def _take(locator: Locator, logged: Logged) -> None:
    if locator.poses and logged.topic == locator.poses.topic:
        add_pose(locator.poses, logged.message)
        return
    for stamped in logged.message.transforms:
        # A recorded odometry's frame is not the one that starts now under the same name.
        if not (locator.own_world and ODOM_FRAME in frame_names(stamped)):
            add_transform(locator.buffer, stamped, is_static=logged.topic.endswith("static"))
