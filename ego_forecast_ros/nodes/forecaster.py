"""The forecaster node. Callbacks only pair messages; each later stage has a thread, and takes the newest."""

import os
import time

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.forecaster import Forecaster
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.nodes.base import STEADY_CLOCK, BaseNode, run_node
from ego_forecast_ros.nodes.health import Health
from ego_forecast_ros.nodes.inputs import CameraInputs, Capture
from ego_forecast_ros.nodes.mailbox import Mailbox
from ego_forecast_ros.nodes.outputs import Outputs
from ego_forecast_ros.result import Result, Tracking
from ego_forecast_ros.settings import FORECASTER_NAME, OPTICAL_FRAME, ForecasterSettings
from ego_forecast_ros.sources.images import decode_frame
from ego_forecast_ros.timing import MAX_GAP_S, NS_PER_S
from ego_forecast_ros.trajectories.types import TrackState

REPORT_PERIOD_S = 1.0


class ForecasterNode(BaseNode):
    def __init__(self) -> None:
        super().__init__(FORECASTER_NAME)
        settings = self.read_settings(ForecasterSettings)
        self._forecaster = Forecaster(settings.device, settings.models)
        self.get_logger().info(str(self._forecaster))
        self._captures: Mailbox[Capture] = Mailbox()
        self._for_masks: Mailbox[tuple[str, Frame, Tracking]] = Mailbox()
        self._for_markers: Mailbox[Tracking] = Mailbox()
        self._for_overlay: Mailbox[tuple[str, Frame, Result]] = Mailbox()
        self._health = Health(self, self._forecaster.device.name)
        self._outputs = Outputs(self, settings)
        self._inputs = CameraInputs(self, settings, self._captures.put)
        self.create_timer(REPORT_PERIOD_S, self._report, clock=STEADY_CLOCK)
        self.in_background(self._forecast)
        self.in_background(lambda: self._for_masks.serve(lambda job: self._step_masks(*job), self.stopping))
        self.in_background(lambda: self._for_markers.serve(self._outputs.send_markers, self.stopping))
        self.in_background(lambda: self._for_overlay.serve(lambda job: self._outputs.send_overlay(*job), self.stopping))

    def close(self) -> None:
        super().close()
        self.get_logger().info(", ".join(f"{name} {count}" for name, count in self._counts().items()))

    def _forecast(self) -> None:
        stamp_ns, stepped_s = 0, 0.0
        for capture in self._captures.until(self.stopping):
            if capture and (frame := self._decode(capture)):
                self._step(capture.colour.header.frame_id.lstrip("/") or OPTICAL_FRAME, frame)
                stamp_ns, stepped_s = frame.stamp_ns, time.monotonic()
            elif TrackState.STALE not in self._health.states and (silent_s := time.monotonic() - stepped_s) > MAX_GAP_S:
                self._health.states = (TrackState.STALE,) * 2
                self._outputs.withdraw(stamp_ns + round(silent_s * NS_PER_S))

    def _decode(self, capture: Capture) -> Frame | None:
        try:
            return decode_frame(*capture)
        except EgoForecastError as error:
            self._health.rejected += 1
            self._health.rejection = str(error)
            return None

    def _step(self, optical_frame: str, frame: Frame) -> None:
        started_s = time.monotonic()
        tracking = self._forecaster.track(frame)
        self._outputs.send_tracking(optical_frame, frame, tracking)
        self._health.count(tracking.trajectories.states, time.monotonic() - started_s)
        self._for_masks.put((optical_frame, frame, tracking))
        if self._outputs.wanted("markers"):
            self._for_markers.put(tracking)

    def _step_masks(self, optical_frame: str, frame: Frame, tracking: Tracking) -> None:
        result = self._forecaster.forecast_masks(tracking)
        self._outputs.send_masks(optical_frame, frame, result)
        if self._outputs.wanted("overlay"):
            self._for_overlay.put((optical_frame, frame, result))

    def _report(self) -> None:
        self._health.report(self._inputs.problem(), self._counts())

    def _counts(self) -> dict[str, int]:
        received = self._inputs.pairer.received[0]
        return {
            "frames_received": received,
            "frames_processed": self._health.processed,
            "frames_with_3d_forecast": self._health.forecast,
            "frames_dropped": self._captures.dropped,
            "frames_unpaired": received - self._inputs.delivered,
            "frames_rejected": self._health.rejected,
            "masks_skipped": self._for_masks.dropped,
        }


def main() -> int:
    # A `paper` model's threads must leave a core for the trajectories.
    os.environ.setdefault("OMP_NUM_THREADS", str(max((os.cpu_count() or 1) // 2, 1)))
    return run_node(ForecasterNode)


if __name__ == "__main__":
    raise SystemExit(main())
