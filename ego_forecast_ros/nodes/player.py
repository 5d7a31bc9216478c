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

LOOP_PAUSE_NS = round(1.2 * MAX_GAP_S * NS_PER_S)  # longer than any window bridges, so that none spans two passes


class PlayerNode(SourceNode):
    def __init__(self) -> None:
        super().__init__("ego_player", PlayerSettings)
        self.start(lambda: self.play(self._frames(), self.settings.rate))

    def _frames(self) -> Iterator[Frame]:
        """Later passes are shifted in time, because TF and RViz ignore stamps that go back."""
        path = scene_bag(cancel=self.stopping) if self.settings.scene else self.settings.recording
        last_ns = None
        while not self.stopping.is_set():
            shift_ns = None
            for frame in open_recording(path, self.settings):
                if shift_ns is None:
                    shift_ns = 0 if last_ns is None else last_ns + LOOP_PAUSE_NS - frame.stamp_ns
                last_ns = frame.stamp_ns + shift_ns
                yield replace(frame, stamp_ns=last_ns)
            if not self.settings.loop:
                return


def main() -> int:
    return run_node(PlayerNode)


if __name__ == "__main__":
    raise SystemExit(main())
