"""What the configured node does whatever its input: publish, keep the profile and the zones, and report."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.forecaster import Forecaster
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.head.marker import read_marker
from ego_forecast_ros.messages.build import ERROR, WARN
from ego_forecast_ros.messages.outputs import Outputs, Place
from ego_forecast_ros.messages.placing import in_target_frame, place_in_target
from ego_forecast_ros.nodes.base import BaseNode
from ego_forecast_ros.nodes.counters import Counters
from ego_forecast_ros.nodes.health import Status
from ego_forecast_ros.nodes.messages import messages
from ego_forecast_ros.nodes.problems import Problem, Problems
from ego_forecast_ros.nodes.profile import SAVE_PERIOD_S, WearerProfile
from ego_forecast_ros.nodes.publisher import SILENCE, ResultPublisher
from ego_forecast_ros.nodes.robot import RobotInputs
from ego_forecast_ros.nodes.tf import Tf
from ego_forecast_ros.nodes.topics import Topics
from ego_forecast_ros.nodes.workers import Workers
from ego_forecast_ros.result import Result, Tracking
from ego_forecast_ros.settings import ForecasterSettings
from ego_forecast_ros.support.faults import Cause
from ego_forecast_ros.support.placement import Placement
from ego_forecast_ros.support.stopwatch import TOTAL
from ego_forecast_ros.support.timing import NS_PER_S
from ego_forecast_ros.tracked.forecaster import TrackedForecaster
from ego_forecast_ros.trajectories.types import HAND_NAMES, TrackState
from ego_forecast_ros.workspace.zones import read_zones

NO_PALM = "no palm"
NO_PALM_DEPTH = Problem(WARN, "no palm depth", "a hand is seen but has no depth; it may be too near the camera")


class BasePipeline(ABC):
    """Everything that `configure` builds. Closing `resources` frees it, even if building failed halfway.

    A subclass builds its forecaster and opens its input, and then calls `_start`.
    """

    forecaster: Forecaster | TrackedForecaster

    def __init__(self, node: BaseNode, resources: ExitStack, settings: ForecasterSettings, problems: Problems) -> None:
        self._node = node
        self._problems = problems
        self._check_clock = settings.check_clock
        self._counters = Counters()
        self._last_stamp_ns = 0
        self._stepping = threading.Lock()  # held from the start of a step until its result is out
        self._marker = read_marker(Path(settings.marker).expanduser()) if settings.marker else None
        self._robot = RobotInputs(node, resources, settings, self._marker)

    @abstractmethod
    def _process_next(self) -> None:
        """Wait briefly for an input, and take it to its topics."""

    @abstractmethod
    def _take_input_problem(self) -> Problem | None:
        """What has been wrong with the input since the last call."""

    def _start(
        self,
        resources: ExitStack,
        settings: ForecasterSettings,
        forecast_masks: Callable[[Tracking], Result] | None = None,
    ) -> None:
        if self.forecaster.workspace:
            self._robot.watch(self.forecaster.workspace)
        topics = Topics(self._node, resources, settings.moveit_topic)
        outputs = Outputs(messages, topics, self.forecaster.workspace, settings, self._node.get_namespace())
        self.publisher = ResultPublisher(outputs, topics, forecast_masks, self._problems, self._robot.first_place)
        self.profile = WearerProfile(self.forecaster.trajectories, self._stepping, settings.profile)
        resources.callback(self.profile.save_if_kept)
        self._start_workers(resources)

    def _publish(
        self,
        place: Place,
        frame: Frame | None,
        in_world: Tracking,
        placement: Placement | None,
        arrived_s: float,
        is_behind: bool = False,
    ) -> None:
        """Send a result in the target frame. Call this while holding `_stepping`."""
        tracking = in_target_frame(in_world, placement)
        target_place = place_in_target(place, placement)
        self.publisher.publish(target_place, frame, tracking, arrived_s, is_behind)
        if self._robot.tf and self.publisher.active:
            self._send_tf(self._robot.tf, place, in_world, self._robot.tf.palm_edges(target_place, tracking))
        self._count(tracking)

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
        input_problem = self._take_input_problem()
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
        return {
            "frames_processed": self._counters.processed,
            "frames_with_3d_forecast": self._counters.with_forecast,
        }

    def _add_input_problem(self, problem: Problem | None, is_silent: bool) -> None:
        """A whole period without a result is an error, whatever its cause."""
        if is_silent:
            self._problems.add(problem._replace(level=ERROR) if problem else Problem.of(SILENCE))
        elif problem and problem.cause in (Cause.NO_DEPTH.value, NO_PALM):
            self._problems.add(problem)

    def _start_workers(self, resources: ExitStack) -> None:
        workers = Workers(self._on_failure)
        resources.callback(workers.close)
        resources.callback(self.publisher.deactivate)  # this runs first, because a slow model may hold up the rest
        workers.repeat(self._process_next)
        self.publisher.start(workers)
        workers.repeat(self._save_profile, SAVE_PERIOD_S)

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
