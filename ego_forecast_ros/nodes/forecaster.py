"""The forecaster node. Callbacks only pair messages; one thread forecasts and another draws."""

import time

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.forecaster import Forecaster
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.nodes.base import STEADY_CLOCK, BaseNode, run_node
from ego_forecast_ros.nodes.health import Health
from ego_forecast_ros.nodes.inputs import CameraInputs, Capture
from ego_forecast_ros.nodes.mailbox import Mailbox
from ego_forecast_ros.nodes.outputs import Outputs
from ego_forecast_ros.result import Result
from ego_forecast_ros.settings import FORECASTER_NAME, OPTICAL_FRAME, ForecasterSettings
from ego_forecast_ros.sources.images import decode_frame
from ego_forecast_ros.timing import MAX_GAP_S, NS_PER_S
from ego_forecast_ros.trajectories.types import TrackState

REPORT_PERIOD_S = 1.0
MAX_MASK_PERIOD_S = 0.1  # masks give way to a waiting frame, but no longer than this


class ForecasterNode(BaseNode):
    def __init__(self) -> None:
        super().__init__(FORECASTER_NAME)
        settings = self.read_settings(ForecasterSettings)
        self._forecaster = Forecaster(settings.device, settings.models)
        self.get_logger().info(str(self._forecaster.device))
        self._captures: Mailbox[Capture] = Mailbox()
        self._drawings: Mailbox[tuple[str, Frame, Result]] = Mailbox()
        self._masks_sent_s = 0.0
        self._health = Health(self, self._forecaster.device.name)
        self._outputs = Outputs(self, settings)
        self._inputs = CameraInputs(self, settings, self._captures.put)
        self.create_timer(REPORT_PERIOD_S, self._report, clock=STEADY_CLOCK)
        self.in_background(self._forecast)
        self.in_background(self._draw)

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
        if self._captures.waiting and started_s - self._masks_sent_s < MAX_MASK_PERIOD_S:
            self._health.masks_skipped += 1
        else:
            result, self._masks_sent_s = self._forecaster.forecast_masks(tracking), started_s
            self._outputs.send_masks(optical_frame, frame, result)
            if self._outputs.drawings_wanted:
                self._drawings.put((optical_frame, frame, result))
        self._health.count(tracking.trajectories.states, time.monotonic() - started_s)

    def _draw(self) -> None:
        for drawing in filter(None, self._drawings.until(self.stopping)):
            self._outputs.send_drawings(*drawing)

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
            "masks_skipped": self._health.masks_skipped,
        }


def main() -> int:
    return run_node(ForecasterNode)


if __name__ == "__main__":
    raise SystemExit(main())
