"""The recorder node: the forecaster's overlay, as a video file or in a browser."""

from pathlib import Path

from sensor_msgs.msg import Image

from ego_forecast_ros.drawing.viewer import Viewer
from ego_forecast_ros.messages.images import decode_colour, stamp_of
from ego_forecast_ros.nodes.base import BaseNode, run_node
from ego_forecast_ros.recordings.results.video import VIEWING_CRF, VideoFile
from ego_forecast_ros.settings import FORECASTER_NAME, RecorderSettings

QUEUE_DEPTH = 10


class RecorderNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("ego_recorder")
        self.declare_settings(RecorderSettings)
        settings = self.read_settings(RecorderSettings)
        self._video = VideoFile(Path(settings.video).expanduser(), VIEWING_CRF) if settings.video else None
        self._viewer = Viewer() if settings.show else None
        self.create_subscription(Image, f"{FORECASTER_NAME}/overlay", self._on_overlay, QUEUE_DEPTH)

    def close(self) -> None:
        if self._video:
            self._video.close()
            self.get_logger().info(f"wrote {self._video.frames} frames to {self._video.path}")
        if self._viewer:
            self._viewer.close()

    def _on_overlay(self, image: Image) -> None:
        rgb = decode_colour(image)
        if self._video:
            self._video.add(stamp_of(image), rgb)
        if self._viewer:
            self._viewer.show(rgb)


def main() -> int:
    return run_node(RecorderNode)


if __name__ == "__main__":
    raise SystemExit(main())
