"""The player node: a bag, video or RGB-D folder, at its own pace and with its own stamps."""

from collections.abc import Iterator
from dataclasses import replace

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.nodes.base import run_node
from ego_forecast_ros.nodes.source import SourceNode
from ego_forecast_ros.recordings.recording import open_recording
from ego_forecast_ros.scene.bag import scene_bag
from ego_forecast_ros.settings import PlayerSettings
from ego_forecast_ros.support.timing import MAX_GAP_S, NS_PER_S

LOOP_PAUSE_NS = round(1.2 * MAX_GAP_S * NS_PER_S)  # so that no window spans the seam


class PlayerNode(SourceNode):
    def __init__(self) -> None:
        super().__init__("ego_player")
        self._settings = self.read_settings(PlayerSettings)
        self.compressed = self._settings.compressed
        self.in_background(lambda: self.play(self._frames(), self._settings.rate))

    def _frames(self) -> Iterator[Frame]:
        """Later passes are shifted in time, because TF and RViz ignore stamps that go back."""
        path = scene_bag(cancel=self.stopping) if self._settings.scene else self._settings.recording
        resume_ns = None
        while not self.stopping.is_set():
            shift_ns = None
            for frame in open_recording(path, self._settings):
                if shift_ns is None:
                    shift_ns = 0 if resume_ns is None else resume_ns - frame.stamp_ns
                resume_ns = frame.stamp_ns + shift_ns + LOOP_PAUSE_NS
                yield replace(frame, stamp_ns=frame.stamp_ns + shift_ns)
            if not self._settings.loop:
                return


def main() -> int:
    return run_node(PlayerNode)


if __name__ == "__main__":
    raise SystemExit(main())
