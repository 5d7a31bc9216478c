"""The configured forecaster without a camera: from a headset's head and palms, through their step, to the topics."""

import time
from contextlib import ExitStack
from functools import partial
from typing import Any

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.messages.build import WARN
from ego_forecast_ros.messages.images import frame_of, stamp_of
from ego_forecast_ros.messages.poses import POSE_KINDS, decode_pose
from ego_forecast_ros.nodes.base import BaseNode
from ego_forecast_ros.nodes.pipeline_base import NO_PALM, BasePipeline
from ego_forecast_ros.nodes.problems import Problem, Problems
from ego_forecast_ros.nodes.robot import POSE_QUEUE_DEPTH
from ego_forecast_ros.nodes.subscription import MatchedSubscription
from ego_forecast_ros.settings import ForecasterSettings
from ego_forecast_ros.tracked.forecaster import TrackedForecaster
from ego_forecast_ros.tracked.streams import Streams, is_topic

POLL_S = 0.004  # short beside a headset's period, since a pose waits this long at most
HEAD_FRAME = "ego_head_optical_frame"  # the head with optical axes, which `odom` reports


class TrackedPipeline(BasePipeline):
    forecaster: TrackedForecaster

    def __init__(self, node: BaseNode, resources: ExitStack, settings: ForecasterSettings, problems: Problems) -> None:
        super().__init__(node, resources, settings, problems)
        palms = settings.left_palm, settings.right_palm
        if not self._robot.tf and (settings.head_frame or not all(map(is_topic, filter(None, palms)))):
            raise EgoForecastError("a head or a palm from TF needs tf2_msgs, which is not installed")
        self.forecaster = TrackedForecaster(
            settings.device, settings.models, axes=settings.axes, zones=settings.zones, adapt=settings.adapt
        )
        self._head_frame = settings.head_frame.lstrip("/")
        self._streams = Streams(self._robot.locator, self._head_frame, palms)
        self._palm_topics = [
            MatchedSubscription(
                node, resources, POSE_KINDS, [topic], partial(self._on_palm, topic), polled=True, depth=POSE_QUEUE_DEPTH
            )
            for topic in filter(is_topic, palms)
        ]
        self._input_problem: Problem | None = None
        self._start(resources, settings)

    def _process_next(self) -> None:
        time.sleep(POLL_S)
        with self._stepping:
            arrived_s = time.monotonic()
            self._robot.poll()
            for topic in self._palm_topics:
                topic.poll()
            stamp_ns = self._streams.next_stamp()
            if stamp_ns is not None and self.publisher.active:
                self._process(stamp_ns, arrived_s)
            self._input_problem = self._find_input_problem()
        self.publisher.withdraw_if_silent()

    def _process(self, stamp_ns: int, arrived_s: float) -> None:
        self._robot.wait_for(stamp_ns, self._head_frame)
        sample, placement = self._streams.at(stamp_ns)
        tracking = self.forecaster.step(*sample, placement.links)
        place, in_world = self._robot.name(tracking, placement, self._node.scoped(HEAD_FRAME))
        self._publish(place, None, in_world, placement, arrived_s)

    def _on_palm(self, topic: str, message: Any) -> None:
        self._streams.add_palm(topic, frame_of(message), stamp_of(message), decode_pose(message))

    def _find_input_problem(self) -> Problem | None:
        if message := self._streams.head_problem():
            return Problem(WARN, "no head", message)
        if message := self._streams.palm_problem():
            return Problem(WARN, NO_PALM, message)
        return None

    def _take_input_problem(self) -> Problem | None:
        return self._input_problem
