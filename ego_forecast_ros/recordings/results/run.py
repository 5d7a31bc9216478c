"""Stream a recording through the pipeline into a folder."""

import logging
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ego_forecast_ros.drawing.overlay import draw_overlay
from ego_forecast_ros.drawing.viewer import Viewer
from ego_forecast_ros.forecaster import Forecaster
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.poses import BODY_T_OPTICAL
from ego_forecast_ros.geometry.tree import FrameTree
from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.messages.outputs import Outputs, Place
from ego_forecast_ros.messages.transforms import transforms
from ego_forecast_ros.messages.typestore import messages
from ego_forecast_ros.recordings.bags.writer import BagFile
from ego_forecast_ros.recordings.results import table
from ego_forecast_ros.recordings.results.arrays import ArrayFile
from ego_forecast_ros.recordings.results.faults import FaultTable
from ego_forecast_ros.recordings.results.video import VideoFile
from ego_forecast_ros.recordings.results.zones import ZoneTable
from ego_forecast_ros.recordings.tum import tum_line
from ego_forecast_ros.result import Result
from ego_forecast_ros.settings import CAMERA_FRAME, FORECASTER_NAME, ODOM_FRAME, OPTICAL_FRAME
from ego_forecast_ros.support.files import refuse_existing
from ego_forecast_ros.support.timing import MAX_GAP_S, NS_PER_S
from ego_forecast_ros.workspace.zones import Workspace

FILE_NAMES = ("overlay.mp4", "forecasts.npz", "forecasts.csv", "poses.tum", "faults.csv", "zones.csv", "bag")
DRAWING_PERIOD_NS = NS_PER_S // 16  # the bag's markers, points, paths and overlay are thinned to 15 Hz
DRAWINGS = ("left/path", "right/path", "markers", "points", "overlay")
log = logging.getLogger(__name__)


def next_demo_dir() -> Path:
    return next(path for n in count(1) if not (path := Path("out", f"demo-{n}")).exists())


def run(
    forecaster: Forecaster,
    frames: Iterable[Frame],
    out_dir: Path,
    show: bool = False,
) -> None:
    """Write FILE_NAMES; `zones.csv` only with zones. What was finished is kept if the run fails or is interrupted."""
    video_path, arrays_path, table_path, poses_path, faults_path, zones_path, bag_path = paths = [
        out_dir / name for name in FILE_NAMES
    ]
    refuse_existing(*paths)
    if workspace := forecaster.workspace:
        workspace.check_frame(forecaster.marker.frame if forecaster.marker else ODOM_FRAME)
    seen = placed = 0
    started_s = time.monotonic()
    with ExitStack() as stack:
        video, arrays = (
            stack.enter_context(closing(VideoFile(video_path))),
            stack.enter_context(closing(ArrayFile(arrays_path))),
        )
        rows, poses = (stack.enter_context(path.open("x")) for path in (table_path, poses_path))
        rows.write(table.HEADER)
        faults = stack.enter_context(closing(FaultTable(stack.enter_context(faults_path.open("x", encoding="utf-8")))))
        zones = ZoneTable(stack.enter_context(zones_path.open("x", encoding="utf-8")), workspace) if workspace else None
        topics = _Topics(stack.enter_context(closing(BagFile(bag_path))), workspace)
        viewer = stack.enter_context(closing(Viewer())) if show else None
        pool = stack.enter_context(ThreadPoolExecutor(1))

        def write(frame: Frame, result: Result) -> None:
            overlay = draw_overlay(frame, result)
            arrays.add(result)
            video.add(frame.stamp_ns, overlay)
            rows.write(table.table_rows(result))
            faults.add(result)
            if zones:
                zones.add(result)
            if result.world_T_camera is not None:
                poses.write(tum_line(frame.stamp_ns, result.world_T_camera))
            topics.add(Place.of(result, forecaster.marker, ODOM_FRAME, OPTICAL_FRAME), frame, result, overlay)
            if viewer:
                viewer.show(overlay)

        writing: Future[None] = pool.submit(lambda: None)
        for frame in _paced(frames) if show else frames:
            result = forecaster.step(frame)
            writing.result()
            writing = pool.submit(write, frame, result)
            seen += bool(np.isfinite(result.palms_px).any())
            placed += bool(np.isfinite(result.trajectories.positions_m).any())
        writing.result()
    elapsed_s = time.monotonic() - started_s
    log.info("%d frames in %.1f s: hands in %d, 3D forecasts in %d", arrays.rows, elapsed_s, seen, placed)
    log.info("wrote %s, and beside it %s", video_path, ", ".join(path.name for path in paths[1:] if path.exists()))


class _Topics:
    """The node's topics, written to a bag."""

    def __init__(self, bag: BagFile, workspace: Workspace | None) -> None:
        self._bag, self._outputs, self._tree = bag, Outputs(messages, self, workspace), FrameTree(ODOM_FRAME)
        self._tree.add_static(CAMERA_FRAME, OPTICAL_FRAME, BODY_T_OPTICAL)
        self._logged_ns = self._drawn_ns = -NS_PER_S

    def wanted(self, topic: str) -> bool:
        return topic not in DRAWINGS or self._drawn_ns == self._logged_ns

    def send(self, topic: str, message: Any) -> None:
        self._bag.write(f"/{FORECASTER_NAME}/{topic}", self._logged_ns, message)

    def add(self, place: Place, frame: Frame, result: Result, overlay: np.ndarray) -> None:
        if self._logged_ns < 0:
            mount = messages.transform(messages.header(place.stamp_ns, CAMERA_FRAME), OPTICAL_FRAME, BODY_T_OPTICAL)
            self._bag.write("/tf_static", place.stamp_ns, messages.make("tf2_msgs/TFMessage", transforms=[mount]))
        self._logged_ns = max(place.stamp_ns, self._logged_ns + 1)  # players sort by this, and stamps may jump back
        if not 0 <= self._logged_ns - self._drawn_ns < DRAWING_PERIOD_NS:
            self._drawn_ns = self._logged_ns
        if edges := transforms(messages, self._tree, place, result):
            self._bag.write("/tf", self._logged_ns, messages.make("tf2_msgs/TFMessage", transforms=edges))
        self._outputs.send_tracking(place, frame, result)
        self._outputs.send_masks(place, frame, result)
        if self.wanted("markers"):
            self._outputs.send_drawings(place, frame, result)
            self.send("overlay", messages.image(messages.header(place.stamp_ns, place.optical), _halved(overlay)))


def _halved(rgb: np.ndarray) -> np.ndarray:
    return shrink(rgb, (max(rgb.shape[1] // 2, 1), max(len(rgb) // 2, 1)))


def _paced(frames: Iterable[Frame]) -> Iterator[Frame]:
    due_s, previous_ns = time.monotonic(), None
    for frame in frames:
        elapsed_s = 0 if previous_ns is None else (frame.stamp_ns - previous_ns) / NS_PER_S
        due_s, previous_ns = max(due_s + min(max(elapsed_s, 0), MAX_GAP_S), time.monotonic()), frame.stamp_ns
        time.sleep(max(due_s - time.monotonic(), 0))
        yield frame
