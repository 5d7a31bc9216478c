"""Place each image among a robot's frames: the head, the target frame, and the links that carry zones.

Hands are tracked in a frame that stands still, called the world, so that no frame's motion becomes their velocity.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.poses import Estimate, invert
from ego_forecast_ros.geometry.quaternions import rotation_vectors
from ego_forecast_ros.head.external import moved
from ego_forecast_ros.head.pose_topic import PoseTopic
from ego_forecast_ros.head.tf_buffer import Hop, TfBuffer, TransformError, follow, is_awaited
from ego_forecast_ros.support.faults import Cause, Fault
from ego_forecast_ros.support.placement import Link, Placement
from ego_forecast_ros.support.timing import NS_PER_S, is_contiguous

VELOCITY_WINDOW_NS = NS_PER_S // 10  # long enough to average out a joint's noise and the jitter of its stamps
CONTINUOUS_FRAME = "odom"  # by REP 105 it never jumps, as `map` may
STILL_FRAMES = (CONTINUOUS_FRAME, "map", "world", "earth")


class Locator:
    """Fill `buffer` and `poses`, and then `place` each frame. For one thread.

    The head is placed by `poses`, or else by our odometry under a marker, or else by TF if there is a target frame.
    Without any of those, the world is the odometry's own frame.
    """

    def __init__(self, target: str, fixed: str, poses: PoseTopic | None, marker_frame: str, odom_frame: str) -> None:
        self.buffer = TfBuffer()
        self.poses = poses
        self.zone_frames: Collection[str] = ()
        self._target = target.lstrip("/")
        self._fixed = fixed.lstrip("/")
        uses_odometry = not poses and (marker_frame or self._target in ("", odom_frame))
        self.own_world = (marker_frame or odom_frame) if uses_odometry else ""  # empty if the head comes from outside
        if self._fixed and (self.own_world or not self._target):
            raise EgoForecastError("fixed_frame has no effect without target_frame, or with a marker")
        self._last_world = self.own_world
        self._stamp_ns: int | None = None
        self._head_route: tuple[str, list[Hop]] | None = None  # the last image's world, and the hops to its head

    @property
    def wanted_frames(self) -> list[str]:
        return [self._target, *self.zone_frames] if self._target else list(self.zone_frames)

    def is_awaited(self, stamp_ns: int, optical_frame: str) -> bool:
        """Whether a pose or an edge that this image needs is still on its way."""
        if self.poses and self.poses.track.is_about_to_reach(stamp_ns):
            return True
        source = self._source(optical_frame)
        try:
            hops = self.buffer.route(self._world(source), [source, *self.wanted_frames])
        except TransformError:
            return False
        return is_awaited(hops, stamp_ns)

    def place(self, frame: Frame, optical_frame: str) -> Frame:
        """Return the frame with its `placement`, and with its `head` unless we track that ourselves."""
        head, placement = self.locate(frame.stamp_ns, optical_frame)
        return replace(frame, head=head, placement=placement)

    def locate(self, stamp_ns: int, optical_frame: str) -> tuple[Estimate | None, Placement]:
        # A jump counts if it is within the velocities' window, or if no image has seen it yet.
        since_ns = stamp_ns - VELOCITY_WINDOW_NS
        if self._stamp_ns is not None and is_contiguous(self._stamp_ns, stamp_ns):
            since_ns = min(since_ns, self._stamp_ns)
        self._stamp_ns = stamp_ns

        source = self._source(optical_frame)
        world = self._world(source)
        self._last_world = world
        head = None
        target_T_world = None
        links = {}
        faults: tuple[Fault, ...] = ()
        try:
            if not self.own_world:
                head = self._head(world, source, stamp_ns, since_ns)
            if self._target:
                target_T_world = invert(self._pose(world, self._target, stamp_ns, since_ns))
            links = self._links(world, stamp_ns, since_ns)
        except TransformError as error:
            faults = (error.fault,)
        return head, Placement(world, self._target, target_T_world, links, faults, brings_head=not self.own_world)

    def check_joined(self, frames: Collection[str]) -> None:
        """Refuse frames that TF does not join to the world, if an image has shown which that is."""
        try:
            if self._last_world:
                self.buffer.route(self._last_world, frames)
        except TransformError as error:
            raise EgoForecastError(str(error)) from None

    def _source(self, optical_frame: str) -> str:
        """The frame in which the camera's pose is known without TF."""
        return self.own_world or (self.poses.frame if self.poses else optical_frame)

    def _world(self, source: str) -> str:
        if self.own_world or not self._target:
            return source
        lineage = self.buffer.lineage(source)
        continuous = (frame for frame in lineage if _base_name(frame) == CONTINUOUS_FRAME)
        return self._fixed or next(continuous, lineage[-1])

    def _head(self, world: str, source: str, stamp_ns: int, since_ns: int) -> Estimate:
        in_source = Estimate(np.eye(4))
        if self.poses:
            posed = self.poses.at(stamp_ns, since_ns)
            if posed is None:
                raise TransformError(*self.poses.fault(stamp_ns))
            in_source = posed
        hops = self.buffer.route(world, [source])
        if not self.poses:
            self._check_world(world, source, hops)
        previous = self._head_route
        self._head_route = world, hops
        if previous and previous != self._head_route:
            raise TransformError(Cause.TRANSFORM_JUMPED, f"the edges that place the camera in {world!r} have changed")
        if not hops:
            return in_source
        return moved(follow(world, hops, [stamp_ns], since_ns)[source][0], in_source)

    def _check_world(self, world: str, optical_frame: str, to_camera: list[Hop]) -> None:
        """Refuse a world that may be riding on the head, such as the root of the camera driver's own frames."""
        try:
            to_target = self.buffer.route(world, [self._target])
        except TransformError:
            message = (
                f"TF does not join the camera's {optical_frame!r} to {self._target!r}; publish the head's pose on /tf, "
                "or set marker:= or pose_topic:="
            )
            raise TransformError(Cause.NO_TRANSFORM, message) from None
        is_known_to_be_still = self._fixed or _base_name(world) in STILL_FRAMES
        if not is_known_to_be_still and _is_rigid(to_camera) and not _is_rigid(to_target):
            message = (
                f"the camera is fixed to TF's root {world!r}, so nothing says whether it or {self._target!r} moves; "
                "name a frame that stands still with fixed_frame:="
            )
            raise TransformError(Cause.NO_TRANSFORM, message)

    def _pose(self, world: str, frame: str, stamp_ns: int, since_ns: int) -> np.ndarray:
        return follow(world, self.buffer.route(world, [frame]), [stamp_ns], since_ns)[frame][0]

    def _links(self, world: str, stamp_ns: int, since_ns: int) -> dict[str, Link]:
        hops = self.buffer.route(world, self.zone_frames)
        if not hops:
            return dict.fromkeys(self.zone_frames, Link(np.eye(4)))
        poses = follow(world, hops, [stamp_ns, stamp_ns - VELOCITY_WINDOW_NS], since_ns)
        now, earlier = np.array([poses[frame] for frame in self.zone_frames]).swapaxes(0, 1)
        window_s = VELOCITY_WINDOW_NS / NS_PER_S
        velocities_m_s = (now[:, :3, 3] - earlier[:, :3, 3]) / window_s
        turns_rad = rotation_vectors(now[:, :3, :3] @ earlier[:, :3, :3].swapaxes(1, 2))
        return dict(zip(self.zone_frames, map(Link, now, velocities_m_s, turns_rad / window_s), strict=True))


def _base_name(frame: str) -> str:
    return frame.rpartition("/")[2]


def _is_rigid(hops: list[Hop]) -> bool:
    return all(hop.edge.static for hop in hops)
