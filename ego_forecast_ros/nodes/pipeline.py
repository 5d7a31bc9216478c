"""The configured forecaster: from a camera's messages, through the step, to the topics.

The executor's thread only pairs messages. `Pipeline._process`, in a thread of its own, takes the newest pair from
there to its result's topics.
"""

import threading
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.forecaster import Forecaster
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.head.marker import read_marker
from ego_forecast_ros.messages.build import ERROR, WARN
from ego_forecast_ros.messages.frames import decode_frame
from ego_forecast_ros.messages.images import frame_of
from ego_forecast_ros.messages.outputs import Outputs, Place
from ego_forecast_ros.messages.placing import in_target_frame, place_in_target
from ego_forecast_ros.nodes.base import BaseNode
from ego_forecast_ros.nodes.counters import Counters
from ego_forecast_ros.nodes.health import Status
from ego_forecast_ros.nodes.inputs import CameraInputs, Capture
from ego_forecast_ros.nodes.mailbox import Mailbox
from ego_forecast_ros.nodes.messages import messages
from ego_forecast_ros.nodes.problems import Problem, Problems
from ego_forecast_ros.nodes.profile import SAVE_PERIOD_S, WearerProfile
from ego_forecast_ros.nodes.publisher import SILENCE, ResultPublisher
from ego_forecast_ros.nodes.robot import RobotInputs
from ego_forecast_ros.nodes.tf import Tf
from ego_forecast_ros.nodes.topics import Topics
from ego_forecast_ros.nodes.workers import Workers
from ego_forecast_ros.result import Tracking
from ego_forecast_ros.settings import (
    EXTERNAL_ODOMETRY,
    ForecasterSettings,
)
from ego_forecast_ros.support.faults import Cause
from ego_forecast_ros.support.stopwatch import TOTAL
from ego_forecast_ros.support.timing import NS_PER_S
from ego_forecast_ros.trajectories.types import HAND_NAMES, TrackState
from ego_forecast_ros.workspace.zones import read_zones

SILENCE_POLL_S = 0.05  # how late a withdrawal may be
NO_PALM_DEPTH = Problem(WARN, "no palm depth", "a hand is seen but has no depth; it may be too near the camera")


class Pipeline:
    """Everything that `configure` builds. Closing `resources` frees it, even if building failed halfway."""

    def __init__(self, node: BaseNode, resources: ExitStack, settings: ForecasterSettings, problems: Problems) -> None:
        self._node = node
        self._problems = problems
        self._check_clock = settings.check_clock
        self._counters = Counters()
        self._last_stamp_ns = 0

        self._stepping = threading.Lock()  # held from the start of a step until its result is out
        marker = read_marker(Path(settings.marker).expanduser()) if settings.marker else None
        self._robot = RobotInputs(node, resources, settings, marker)
        has_odometry = bool(self._robot.locator.own_world)
        self.forecaster = Forecaster(
            settings.device,
            settings.models,
            odometry=settings.odometry if has_odometry else EXTERNAL_ODOMETRY,
            marker=marker,
            zones=settings.zones,
            adapt=settings.adapt,
            roll=settings.roll,
        )
        if self.forecaster.workspace:
            self._robot.watch(self.forecaster.workspace)

        self._captures: Mailbox[Capture] = Mailbox()
        self._inputs = CameraInputs(node, resources, settings, self._captures.put)
        topics = Topics(node, resources, settings.moveit_topic)
        outputs = Outputs(messages, topics, self.forecaster.workspace, settings, node.get_namespace())
        first_place = self._robot.first_place
        self.publisher = ResultPublisher(outputs, topics, self.forecaster.forecast_masks, problems, first_place)

        self.profile = WearerProfile(self.forecaster.trajectories, self._stepping, settings.profile)
        resources.callback(self.profile.save_if_kept)
        self._start_workers(resources)

    def _process(self, capture: Capture) -> None:
        """Take one frame from its messages to its topics."""
        frame = self._decode(capture)
        if frame is None:
            return
        optical_frame = frame_of(capture.colour) or self._robot.first_place.optical
        with self._stepping:
            frame = self._robot.place(frame, optical_frame)
            place, in_world = self._robot.name(self.forecaster.track(frame), frame.placement, optical_frame)
            tracking = in_target_frame(in_world, frame.placement)
            target_place = place_in_target(place, frame.placement)
            self.publisher.publish(target_place, frame, tracking, capture.arrived_s)
            if self._robot.tf and self.publisher.active:
                self._send_tf(self._robot.tf, place, in_world, self._robot.tf.palm_edges(target_place, tracking))
        self._count(tracking)

    def _decode(self, capture: Capture) -> Frame | None:
        try:
            return decode_frame(
                capture.colour,
                capture.depth,
                capture.camera_info,
                capture.depth_info,
                self._robot.tree,
                self.forecaster.device.frames,
            )
        except EgoForecastError as error:
            self._counters.rejected += 1
            self._problems.add(Problem(WARN, "bad image", str(error)))
            return None

    def _send_tf(self, tf: Tf, place: Place, tracking: Tracking, palm_edges: list[Any]) -> None:
        edges, conflict = tf.odometry_edges(place, tracking) if self._robot.locator.own_world else ([], None)
        tf.publish([*edges, *palm_edges])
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
            self.publisher.reset()
            self.forecaster.reset()

    def replace_zones(self, path: str) -> None:
        """Between two steps. If the file is refused, or TF does not know one of its frames, the old zones stay."""
        if not path:
            raise EgoForecastError("there is no file of zones to read; set the parameter `zones` to one")
        workspace = read_zones(path)
        with self._stepping:
            self._robot.watch(workspace, must_be_joined=True)
            self.forecaster.watch(workspace)
            self.publisher.watch(workspace)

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

    def _start_workers(self, resources: ExitStack) -> None:
        workers = Workers(self._on_failure)
        resources.callback(workers.close)
        resources.callback(self.publisher.deactivate)  # this runs first, because a slow model may hold up the rest
        workers.repeat(self._process_next)
        self.publisher.start(workers)
        workers.repeat(self._save_profile, SAVE_PERIOD_S)

    def _process_next(self) -> None:
        capture = self._captures.take(SILENCE_POLL_S)
        with self._stepping:
            self._robot.poll()
        if capture and self.publisher.active:
            self._process(capture)
        self.publisher.withdraw_if_silent()

    def _save_profile(self) -> None:
        """A full disk must not stop the forecasts."""
        try:
            self.profile.save_if_kept()
        except (EgoForecastError, OSError) as error:
            self._problems.add(Problem(WARN, "profile not saved", str(error)))

    def _on_failure(self, error: Exception) -> None:
        self._problems.add(Problem(ERROR, "failed", f"the node is stopping after {error!r}"))
        self._node.fail(error)
        self.publisher.deactivate()
