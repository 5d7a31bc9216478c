"""The configured forecaster: from a camera's messages, through the step, to the topics.

The executor's thread only pairs messages. `Pipeline._process`, in a thread of its own, takes the newest pair from
there to its result's topics.
"""

from contextlib import ExitStack

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.forecaster import Forecaster
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.messages.build import WARN
from ego_forecast_ros.messages.frames import decode_frame
from ego_forecast_ros.messages.images import frame_of
from ego_forecast_ros.nodes.base import BaseNode
from ego_forecast_ros.nodes.inputs import CameraInputs, Capture
from ego_forecast_ros.nodes.mailbox import Mailbox
from ego_forecast_ros.nodes.pipeline_base import BasePipeline
from ego_forecast_ros.nodes.problems import Problem, Problems
from ego_forecast_ros.settings import EXTERNAL_ODOMETRY, ForecasterSettings

SILENCE_POLL_S = 0.05  # how late a withdrawal may be


class Pipeline(BasePipeline):
    forecaster: Forecaster

    def __init__(self, node: BaseNode, resources: ExitStack, settings: ForecasterSettings, problems: Problems) -> None:
        super().__init__(node, resources, settings, problems)
        has_odometry = bool(self._robot.locator.own_world)
        self.forecaster = Forecaster(
            settings.device,
            settings.models,
            odometry=settings.odometry if has_odometry else EXTERNAL_ODOMETRY,
            marker=self._marker,
            zones=settings.zones,
            adapt=settings.adapt,
            roll=settings.roll,
        )
        self._captures: Mailbox[Capture] = Mailbox()
        self._inputs = CameraInputs(node, resources, settings, self._captures.put)
        self._start(resources, settings, self.forecaster.forecast_masks)

    def _process_next(self) -> None:
        capture = self._captures.take(SILENCE_POLL_S)
        with self._stepping:
            self._robot.poll()
        if capture and self.publisher.active:
            self._process(capture)
        self.publisher.withdraw_if_silent()

    def _process(self, capture: Capture) -> None:
        """Take one frame from its messages to its topics."""
        frame = self._decode(capture)
        if frame is None:
            return
        optical_frame = frame_of(capture.colour) or self._robot.first_place.optical
        with self._stepping:
            frame = self._robot.place(frame, optical_frame)
            place, in_world = self._robot.name(self.forecaster.track(frame), frame.placement, optical_frame)
            self._publish(place, frame, in_world, frame.placement, capture.arrived_s, is_behind=self._captures.is_full)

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

    def _take_input_problem(self) -> Problem | None:
        return self._inputs.take_problem()

    def counts(self) -> dict[str, int]:
        return {
            **self._inputs.counts(),
            **super().counts(),
            "frames_dropped": self._captures.dropped,
            "frames_rejected": self._counters.rejected,
            "masks_skipped": self.publisher.masks_skipped,
        }
