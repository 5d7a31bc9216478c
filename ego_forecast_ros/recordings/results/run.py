"""Stream a recording through the pipeline into a folder."""

import logging
import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ego_forecast_ros.drawing.hindsight import Hindsight, StampedPicture
from ego_forecast_ros.drawing.overlay import draw_overlay
from ego_forecast_ros.drawing.viewer import Viewer
from ego_forecast_ros.forecaster import Forecaster
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.messages.placing import in_target_frame
from ego_forecast_ros.recordings.bags.writer import BagFile
from ego_forecast_ros.recordings.pacing import paced
from ego_forecast_ros.recordings.results import table
from ego_forecast_ros.recordings.results.arrays import ArrayFile
from ego_forecast_ros.recordings.results.faults import FaultTable
from ego_forecast_ros.recordings.results.topics import TopicRecorder
from ego_forecast_ros.recordings.results.video import VIEWING_CRF, VideoFile
from ego_forecast_ros.recordings.results.zones import ZoneTable
from ego_forecast_ros.recordings.tum import tum_line
from ego_forecast_ros.result import Result, Tracking
from ego_forecast_ros.support.files import refuse_existing
from ego_forecast_ros.workspace.zones import Workspace

VIDEO_NAME = "overlay.mp4"
ARRAYS_NAME = "forecasts.npz"
TABLE_NAME = "forecasts.csv"
POSES_NAME = "poses.tum"
FAULTS_NAME = "faults.csv"
ZONES_NAME = "zones.csv"  # written only when there are zones
BAG_NAME = "bag"
FILE_NAMES = (VIDEO_NAME, ARRAYS_NAME, TABLE_NAME, POSES_NAME, FAULTS_NAME, ZONES_NAME, BAG_NAME)
MAX_UNWRITTEN = 3  # results; enough to even out the frames that also get drawings
log = logging.getLogger(__name__)


def next_demo_dir() -> Path:
    candidates = (Path("out", f"demo-{number}") for number in count(1))
    return next(path for path in candidates if not path.exists())


def run(forecaster: Forecaster, frames: Iterable[Frame], out_dir: Path, show: bool = False) -> None:
    write_results(forecaster, forecaster.steps(paced(frames) if show else frames), out_dir, show)


def write_results(forecaster: Forecaster, steps: Iterable[tuple[Frame, Result]], out_dir: Path, show: bool) -> None:
    """Write FILE_NAMES. However the run ends, the files are closed on the frames that were finished."""
    refuse_existing(*(out_dir / name for name in FILE_NAMES))
    frame_count = 0
    with_hands = 0
    with_forecasts = 0
    started_s = time.monotonic()
    with ExitStack() as stack:
        writers = _Writers(forecaster, out_dir, show, stack)
        # Each result is written in a second thread while the next is computed.
        pool = stack.enter_context(ThreadPoolExecutor(1))
        writing: deque[Future[None]] = deque()
        for frame, result in steps:
            if len(writing) == MAX_UNWRITTEN:
                writing.popleft().result()
            writing.append(pool.submit(writers.add, frame, result))
            frame_count += 1
            with_hands += bool(np.isfinite(result.palms_px).any())
            with_forecasts += bool(np.isfinite(result.trajectories.positions_m).any())
        for write in writing:
            write.result()
    elapsed_s = time.monotonic() - started_s
    log.info("%d frames in %.1f s: hands in %d, 3D forecasts in %d", frame_count, elapsed_s, with_hands, with_forecasts)


def run_tracked(workspace: Workspace | None, trackings: Iterable[Tracking], out_dir: Path) -> None:
    """Write the files that need no image."""
    with ExitStack() as stack:
        tables = _Tables(workspace, out_dir, stack)
        for tracking in trackings:
            tables.add(tracking)


class _Tables:
    """The outputs that need no image. `stack` closes them."""

    def __init__(self, workspace: Workspace | None, out_dir: Path, stack: ExitStack) -> None:
        def text_file(name: str) -> TextIO:
            return stack.enter_context((out_dir / name).open("x", encoding="utf-8"))

        self._arrays = stack.enter_context(closing(ArrayFile(out_dir / ARRAYS_NAME)))
        self._table = text_file(TABLE_NAME)
        self._table.write(table.HEADER)
        self._poses = text_file(POSES_NAME)
        self._faults = stack.enter_context(closing(FaultTable(text_file(FAULTS_NAME))))
        self._zones = ZoneTable(text_file(ZONES_NAME), workspace) if workspace else None

    def add(self, tracking: Tracking) -> None:
        self._arrays.add(tracking)
        self._table.write(table.table_rows(tracking))
        self._faults.add(tracking)
        if self._zones:
            self._zones.add(tracking)
        if tracking.world_T_camera is not None:
            self._poses.write(tum_line(tracking.stamp_ns, tracking.world_T_camera))


class _Writers:
    """Every output of a run. `stack` closes them."""

    def __init__(self, forecaster: Forecaster, out_dir: Path, show: bool, stack: ExitStack) -> None:
        def closed_later(writer: Any) -> Any:
            return stack.enter_context(closing(writer))

        workspace = forecaster.workspace
        self._video: VideoFile = closed_later(VideoFile(out_dir / VIDEO_NAME, VIEWING_CRF))
        self._hindsight = Hindsight()
        stack.callback(lambda: self._add_to_video(self._hindsight.finish()))  # runs before the video is closed
        self._tables = _Tables(workspace, out_dir, stack)
        self._topics = TopicRecorder(closed_later(BagFile(out_dir / BAG_NAME)), forecaster.marker, workspace)
        self._viewer: Viewer | None = closed_later(Viewer()) if show else None

    def add(self, frame: Frame, in_world: Result) -> None:
        result = in_target_frame(in_world, frame.placement)
        overlay = draw_overlay(frame, result)
        self._tables.add(result)
        self._add_to_video(self._hindsight.add(frame, in_world, overlay))
        self._topics.add(frame, in_world, result, overlay)
        if self._viewer:
            self._viewer.show(overlay)

    def _add_to_video(self, pictures: list[StampedPicture]) -> None:
        for stamp_ns, picture in pictures:
            self._video.add(stamp_ns, picture)
