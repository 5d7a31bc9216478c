"""The rendered wearer of `cell.launch.py`: a live camera, and a tracker that puts it on TF beside the arm."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.poses import BODY_T_OPTICAL, invert
from ego_forecast_ros.nodes.base import run_node
from ego_forecast_ros.nodes.messages import TFMessage, messages
from ego_forecast_ros.nodes.player import LOOP_PAUSE_NS
from ego_forecast_ros.nodes.source import SourceNode
from ego_forecast_ros.nodes.tf import PUBLISHER_DEPTH
from ego_forecast_ros.recordings.recording import open_recording
from ego_forecast_ros.scene.bag import scene_bag
from ego_forecast_ros.scene.robot import BASE_FRAME, SCENE_T_BASE
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.settings import CAMERA_FRAME, Transport
from ego_forecast_ros.support.timing import FIRST_STAMP_NS, NS_PER_S


class CellNode(SourceNode):
    def __init__(self) -> None:
        super().__init__("ego_cell", Transport)
        if TFMessage is None:
            raise EgoForecastError("the simulated cell needs tf2_msgs")
        self._tf = self.create_publisher(TFMessage, "/tf", PUBLISHER_DEPTH)
        self.start(self._film)

    def _film(self) -> None:
        """Loop the scene, with stamps on the clock that the arm uses."""
        path = scene_bag(cancel=self.stopping)
        motion = Scene().motion
        while not self.stopping.wait(LOOP_PAUSE_NS / NS_PER_S):
            for frame, stamp_ns in self._paced(open_recording(path)):
                scene_T_optical = motion.at((frame.stamp_ns - FIRST_STAMP_NS) / NS_PER_S).world_T_head
                base_T_camera = invert(SCENE_T_BASE) @ scene_T_optical @ invert(BODY_T_OPTICAL)
                edge = messages.transform(
                    messages.header(stamp_ns, BASE_FRAME), self.scoped(CAMERA_FRAME), base_T_camera
                )
                self._tf.publish(TFMessage(transforms=[edge]))
                self.publish(replace(frame, stamp_ns=stamp_ns))

    def _paced(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, int]]:
        """Each frame when it is due, with that time. After a stall the scene goes on from where it was."""
        shift_ns = 0
        for frame in frames:
            now_ns = self.get_clock().now().nanoseconds
            shift_ns = max(shift_ns, now_ns - frame.stamp_ns)
            stamp_ns = frame.stamp_ns + shift_ns
            if self.stopping.wait((stamp_ns - now_ns) / NS_PER_S):
                return
            yield frame, stamp_ns


def main() -> int:
    return run_node(CellNode)


if __name__ == "__main__":
    raise SystemExit(main())
