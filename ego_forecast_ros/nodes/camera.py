"""The camera node: a RealSense's colour, aligned depth and calibration."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.nodes.base import run_node
from ego_forecast_ros.nodes.source import SourceNode
from ego_forecast_ros.recordings.realsense import read_realsense
from ego_forecast_ros.recordings.realsense_modes import ModeError
from ego_forecast_ros.settings import CameraSettings
from ego_forecast_ros.support.timing import NS_PER_S

RETRY_S = 2.0
REMINDER_S = 30.0  # between two messages about a camera that stays absent
MAX_LATENCY_NS = NS_PER_S  # a stamp further than this from our clock is on the camera's own


class CameraNode(SourceNode):
    def __init__(self) -> None:
        super().__init__("ego_camera", CameraSettings)
        self.start(self._play_back if self.settings.playback else self._capture)

    def _play_back(self) -> None:
        path = Path(self.settings.playback).expanduser()
        with closing(read_realsense(replace(self.settings, playback=str(path)))) as frames:
            self.play(frames)

    def _capture(self) -> None:
        """Keep trying, so that a camera that stalls, or is plugged in late or again, is picked up.

        A mode that the camera lacks will never work, and stops the node.
        """
        while not self.stopping.is_set():
            try:
                self._publish_live_frames()
            except ModeError:
                raise
            except EgoForecastError as error:
                advice = "retrying; to use another driver's topics, launch with camera:=false"
                self.get_logger().error(f"{error}; {advice}", throttle_duration_sec=REMINDER_S)
                self.stopping.wait(RETRY_S)

    def _publish_live_frames(self) -> None:
        with closing(read_realsense(self.settings)) as frames:
            for frame in frames:
                if self.stopping.is_set():
                    return
                self.publish(self._on_our_clock(frame))

    def _on_our_clock(self, frame: Frame) -> Frame:
        """Restamping is safe only because `read_realsense` never yields an image twice."""
        now_ns = self.get_clock().now().nanoseconds
        if abs(now_ns - frame.stamp_ns) < MAX_LATENCY_NS:
            return frame
        return replace(frame, stamp_ns=now_ns)


def main() -> int:
    return run_node(CameraNode)


if __name__ == "__main__":
    raise SystemExit(main())
