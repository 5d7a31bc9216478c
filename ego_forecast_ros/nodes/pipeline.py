"""The configured forecaster: from a camera's messages, through the step, to the topics.

The executor's thread only pairs messages. `Pipeline._process`, in a thread of its own, takes the newest pair from
there to its result's topics.
"""

import threading
from contextlib import ExitStack
from dataclasses import asdict, replace

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.forecaster import Forecaster
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.tree import FrameTree
from ego_forecast_ros.messages.build import ERROR, WARN
from ego_forecast_ros.messages.frames import decode_frame
from ego_forecast_ros.messages.images import frame_of
from ego_forecast_ros.messages.outputs import Outputs, Place
from ego_forecast_ros.nodes.base import BaseNode
from ego_forecast_ros.nodes.counters import Counters
from ego_forecast_ros.nodes.frames import OdometryFrame, check_external_frame
from ego_forecast_ros.nodes.head import POSE_POLL_S, HeadPoses
from ego_forecast_ros.nodes.health import Status
from ego_forecast_ros.nodes.inputs import CameraInputs, Capture
from ego_forecast_ros.nodes.mailbox import Mailbox
from ego_forecast_ros.nodes.messages import TFMessage, messages
from ego_forecast_ros.nodes.problems import Problem, Problems
from ego_forecast_ros.nodes.profile import WearerProfile
from ego_forecast_ros.nodes.publisher import SILENCE, ResultPublisher
from ego_forecast_ros.nodes.tf import TF_POLL_S, Tf
from ego_forecast_ros.nodes.topics import Topics
from ego_forecast_ros.nodes.workers import Workers
from ego_forecast_ros.result import Tracking
from ego_forecast_ros.settings import (
    EXTERNAL_ODOMETRY,
    ODOM_FRAME,
    OPTICAL_FRAME,
    ForecasterSettings,
    odometry_frame,
)
from ego_forecast_ros.support.faults import Cause, Fault
from ego_forecast_ros.support.stopwatch import TOTAL
from ego_forecast_ros.support.timing import NS_PER_S
from ego_forecast_ros.trajectories.types import HAND_NAMES, TrackState

SILENCE_POLL_S = 0.05  # how late a withdrawal may be
NO_PALM_DEPTH = Problem(WARN, "no palm depth", "a hand is seen but has no depth; it may be too near the camera")


class Pipeline:
    """Everything that `configure` builds. Closing `resources` frees it, even if building failed halfway."""

    def __init__(self, node: BaseNode, resources: ExitStack, settings: ForecasterSettings, problems: Problems) -> None:
        self._node = node
        self._problems = problems
        self._check_clock = settings.check_clock
        self._default_odom = node.scoped(ODOM_FRAME)
        self._default_optical = node.scoped(OPTICAL_FRAME)
        self._counters = Counters()
        self._last_stamp_ns = 0
        self._poses_frame = ""

        self._stepping = threading.Lock()  # held from the start of a step until its result is out
        self.forecaster = Forecaster(
            settings.device,
            settings.models,
            odometry=EXTERNAL_ODOMETRY if settings.pose_topic else settings.odometry,
            marker=settings.marker,
            zones=settings.zones,
            adapt=settings.adapt,
        )

        self._tree = FrameTree(odometry_frame(node.get_namespace(), settings.odom_frame))
        self._tf = self._open_tf(resources, settings)
        self._head: HeadPoses | OdometryFrame
        if settings.pose_topic:
            self._head = HeadPoses(node, resources, settings.pose_topic, settings.mount)
        else:
            self._head = OdometryFrame(self.forecaster, self._tree, self._tf, self._default_odom)

        self._captures: Mailbox[Capture] = Mailbox()
        self._inputs = CameraInputs(node, resources, settings, self._captures.put)
        topics = Topics(node, resources)
        outputs = Outputs(messages, topics, self.forecaster.workspace)
        first_place = Place(0, self._default_odom, self._default_odom, self._default_optical)
        self.publisher = ResultPublisher(outputs, topics, self.forecaster.forecast_masks, problems, first_place)

        self.profile = WearerProfile(self.forecaster.trajectories, self._stepping, settings.profile)
        resources.callback(self.profile.close)
        self._start_workers(resources)

    def _process(self, capture: Capture) -> None:
        """Take one frame from its messages to its topics."""
        frame = self._decode(capture)
        if frame is None:
            return
        optical_frame = frame_of(capture.colour) or self._default_optical
        with self._stepping:
            if isinstance(self._head, HeadPoses):
                place, tracking = self._track_with_external_pose(self._head, frame, optical_frame)
            else:
                place, tracking = self._head.place(self.forecaster.track(frame), optical_frame)
            self.publisher.publish(place, frame, tracking, capture.arrived_s)
            self._send_tf(place, tracking)
        self._count(tracking)

    def _decode(self, capture: Capture) -> Frame | None:
        try:
            return decode_frame(
                capture.colour,
                capture.depth,
                capture.camera_info,
                capture.depth_info,
                self._tree,
                self.forecaster.device.frames,
            )
        except EgoForecastError as error:
            self._counters.rejected += 1
            self._problems.add(Problem(WARN, "bad image", str(error)))
            return None

    def _track_with_external_pose(self, poses: HeadPoses, frame: Frame, optical_frame: str) -> tuple[Place, Tracking]:
        pose = poses.at(frame.stamp_ns)
        if self._poses_frame and pose.frame != self._poses_frame:
            self._reset()
        self._poses_frame = pose.frame

        tracking = self.forecaster.track(replace(frame, head=pose.camera))
        if pose.problem:
            tracking = tracking.with_fault(Fault(Cause.POSE_LOST, pose.problem))
        tracking = check_external_frame(tracking, self.forecaster.workspace, pose.frame)
        world = pose.frame or self._default_odom
        return Place(frame.stamp_ns, world, world, optical_frame), tracking

    def _send_tf(self, place: Place, tracking: Tracking) -> None:
        if self._tf and self.publisher.active:
            conflict = self._tf.send(place, tracking)
            if conflict:
                self._problems.add(conflict)

    def _count(self, tracking: Tracking) -> None:
        states = tracking.trajectories.states
        stamp_age_s = (self._node.get_clock().now().nanoseconds - tracking.stamp_ns) / NS_PER_S
        self._counters.add(states, tracking.stages_ms[TOTAL], stamp_age_s)

        has_depth_image = all(fault.cause != Cause.NO_DEPTH for fault in tracking.faults)
        if TrackState.NO_DEPTH in states and has_depth_image:
            self._problems.add(NO_PALM_DEPTH)
        # The step takes this for a break in the stream. A reset would also move the frame that the zones are in.
        jump_s = (self._last_stamp_ns - tracking.stamp_ns) / NS_PER_S
        if jump_s > 0:
            self._problems.add(Problem(WARN, "rewind", f"the stamps jumped back {jump_s:.1f} s"))
        self._last_stamp_ns = tracking.stamp_ns

    def reset(self) -> None:
        """Start the tracks and the odometry afresh, between two steps."""
        with self._stepping:
            self._reset()

    def status(self) -> Status:
        """Call this once for each report. It also adds the problem of a missing input."""
        rate_hz = self._counters.take_rate_hz()
        input_problem = self._inputs.take_problem()
        if self.publisher.active:
            self._add_input_problem(input_problem, is_silent=rate_hz == 0)

        hands = {name: state.label for name, state in zip(HAND_NAMES, self.publisher.states, strict=True)}
        values: dict[str, object] = {"device": self.forecaster.device.name, **hands, **self.counts()}
        values["rate_hz"] = f"{rate_hz:.1f}"
        values["track_ms"] = f"{self._counters.track_ms:.1f}"
        skill = self.forecaster.trajectories.skill
        if skill:
            values |= {name: round(value, 4) for name, value in asdict(skill).items()}
        summary = ", ".join(f"{name}: {label}" for name, label in hands.items())
        stamp_age_s = self._counters.stamp_age_s if self._check_clock else None
        return Status(summary, self.forecaster.device.name, values, stamp_age_s)

    def counts(self) -> dict[str, int]:
        return self._inputs.counts() | {
            "frames_processed": self._counters.processed,
            "frames_with_3d_forecast": self._counters.with_forecast,
            "frames_dropped": self._captures.dropped,
            "frames_rejected": self._counters.rejected,
            "masks_skipped": self.publisher.masks_skipped,
        }

    def _add_input_problem(self, problem: Problem | None, is_silent: bool) -> None:
        """A whole period without a result is an error, whatever its cause."""
        if is_silent:
            self._problems.add(problem._replace(level=ERROR) if problem else Problem.of(SILENCE))
        elif problem and problem.cause == Cause.NO_DEPTH.value:
            self._problems.add(problem)

    def _reset(self) -> None:
        self.publisher.reset()
        self.forecaster.reset()

    def _open_tf(self, resources: ExitStack, settings: ForecasterSettings) -> Tf | None:
        if TFMessage is None:
            self._node.get_logger().warning("tf2_msgs is not installed, so there is no TF")
            return None
        has_odometry = not settings.pose_topic
        publishes = has_odometry and settings.publish_tf
        return Tf(self._node, resources, self._tree, listens_to_moving=has_odometry, publishes=publishes)

    def _start_workers(self, resources: ExitStack) -> None:
        workers = Workers(self._on_failure)
        resources.callback(workers.close)
        resources.callback(self.publisher.deactivate)  # this runs first, because a slow model may hold up the rest
        workers.repeat(self._process_next)
        self.publisher.start(workers)
        if isinstance(self._head, HeadPoses):
            workers.repeat(self._head.poll, POSE_POLL_S)
        elif self._tf:
            workers.repeat(self._tf.poll, TF_POLL_S)

    def _process_next(self) -> None:
        capture = self._captures.take(SILENCE_POLL_S)
        if capture and self.publisher.active:
            self._process(capture)
        self.publisher.withdraw_if_silent()

    def _on_failure(self, error: Exception) -> None:
        self._problems.add(Problem(ERROR, "failed", f"the node is stopping after {error!r}"))
        self._node.fail(error)
        self.publisher.deactivate()
