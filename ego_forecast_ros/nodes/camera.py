"""The camera node: a RealSense's colour, aligned depth and calibration."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.nodes.base import run_node
from ego_forecast_ros.nodes.source import SourceNode
from ego_forecast_ros.recordings.realsense import read_realsense
from ego_forecast_ros.settings import CameraSettings
from ego_forecast_ros.support.timing import NS_PER_S

RETRY_S = 2.0
MAX_LATENCY_NS = NS_PER_S  # a stamp further than this from our clock is on the camera's own


class CameraNode(SourceNode):
    def __init__(self) -> None:
        super().__init__("ego_camera")
        self._settings = self.read_settings(CameraSettings)
        self.compressed = self._settings.compressed
        self.in_background(self._play_back if self._settings.playback else self._capture)

    def _play_back(self) -> None:
        with closing(
            read_realsense(replace(self._settings, playback=str(Path(self._settings.playback).expanduser())))
        ) as frames:
            self.play(frames)

    def _capture(self) -> None:
        """Keep trying, so that a camera plugged in late, or again, is picked up."""
        while not self.stopping.is_set():
            try:
                with closing(read_realsense(self._settings)) as frames:
                    for frame in frames:
                        if self.stopping.is_set():
                            return
                        now_ns = self.get_clock().now().nanoseconds
                        on_our_clock = abs(now_ns - frame.stamp_ns) < MAX_LATENCY_NS
                        self.publish(frame if on_our_clock else replace(frame, stamp_ns=now_ns))
            except EgoForecastError as error:
                advice = "retrying; to use another driver's topics, launch with camera:=false"
                self.get_logger().error(f"{error}; {advice}", throttle_duration_sec=30)
                self.stopping.wait(RETRY_S)


def main() -> int:
    return run_node(CameraNode)


if __name__ == "__main__":
    raise SystemExit(main())
