"""The head's poses from another tracker's topic."""

from collections import deque

from ego_forecast_ros.geometry.poses import Estimate
from ego_forecast_ros.head.external import MAX_WAIT_S, PoseTrack, is_jump, parse_mount
from ego_forecast_ros.support.faults import Cause, Fault
from ego_forecast_ros.support.timing import NS_PER_S

REMEMBERED_JUMPS = 100  # more than can lie between an image's stamp and its arrival


class PoseTopic:
    def __init__(self, topic: str, mount: str) -> None:
        self.topic = topic
        self._body_T_camera = parse_mount(mount)
        self._newest_ns: int | None = None
        self._jumps_ns: deque[int] = deque(maxlen=REMEMBERED_JUMPS)
        self.frame = ""  # that the poses are in; empty until one names it
        self.track = PoseTrack(self._body_T_camera)

    def add(self, frame: str, stamp_ns: int, body: Estimate | None) -> None:
        if frame != self.frame:
            self.frame = frame
            self.track = PoseTrack(self._body_T_camera)
        self._newest_ns = stamp_ns
        previous = self.track.samples[-1] if self.track.samples and not self.track.reaches(stamp_ns) else None
        if previous and body and is_jump(previous.pose, body.pose, stamp_ns - self.track.stamps_ns[-1]):
            self._jumps_ns.append(stamp_ns)
        self.track.add(stamp_ns, body)

    def at(self, stamp_ns: int, since_ns: int) -> Estimate | None:
        """The camera in `frame`, unless the poses have jumped since then."""
        has_jumped = any(since_ns < jump_ns <= stamp_ns for jump_ns in self._jumps_ns)
        return self.track.at(stamp_ns) if self.frame and not has_jumped else None

    def fault(self, stamp_ns: int) -> Fault:
        """Why there is no pose at this stamp."""
        return Fault(Cause.POSE_LOST, self._problem(stamp_ns))

    def _problem(self, stamp_ns: int) -> str:
        topic = self.topic
        if self._newest_ns is None:
            kinds = "Odometry, PoseStamped or PoseWithCovarianceStamped"
            return f"waiting for {topic}, as {kinds}; if it is the wrong topic, set pose_topic:="
        if not self.frame:
            return f"the poses on {topic} have no frame_id, so nothing says what they are relative to"
        lag_s = (stamp_ns - self._newest_ns) / NS_PER_S
        if abs(lag_s) > MAX_WAIT_S:
            return f"the newest pose on {topic} is {lag_s:+.2f} s older than the image: stale, or on another clock"
        return f"the poses on {topic} are invalid, jump, or are too far apart"
