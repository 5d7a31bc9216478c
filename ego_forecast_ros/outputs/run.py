"""Stream a recording through the pipeline into a folder."""

import logging
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np

from ego_forecast_ros.forecaster import Forecaster
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.outputs.arrays import ArrayFile
from ego_forecast_ros.outputs.overlay import draw_overlay
from ego_forecast_ros.outputs.video import VideoFile, refuse_existing
from ego_forecast_ros.process import progress
from ego_forecast_ros.result import Result

FILE_NAMES = ("overlay.mp4", "forecasts.npz")
log = logging.getLogger(__name__)


def next_demo_dir() -> Path:
    return next(path for n in count(1) if not (path := Path("out", f"demo-{n}")).exists())


def run(forecaster: Forecaster, frames: Iterable[Frame], out_dir: Path) -> None:
    """Write the overlay video and the arrays. What was finished is kept if the run fails or is interrupted."""
    video_path, arrays_path = (out_dir / name for name in FILE_NAMES)
    refuse_existing(video_path, arrays_path)
    seen = placed = 0
    started_s = time.monotonic()
    with (
        closing(VideoFile(video_path)) as video,
        closing(ArrayFile(arrays_path)) as arrays,
        ThreadPoolExecutor(1) as pool,
    ):

        def write(frame: Frame, result: Result) -> None:
            arrays.add(result)
            video.add(frame.stamp_ns, draw_overlay(frame, result))

        writing: Future[None] = pool.submit(lambda: None)
        for frame in progress(frames, "frames"):
            result = forecaster.step(frame)
            writing.result()
            writing = pool.submit(write, frame, result)
            seen += bool(np.isfinite(result.palms_px).any())
            placed += bool(np.isfinite(result.trajectories.positions_m).any())
        writing.result()
    elapsed_s = time.monotonic() - started_s
    log.info("%d frames in %.1f s: hands in %d, 3D forecasts in %d", arrays.rows, elapsed_s, seen, placed)
    log.info("wrote %s and %s", video_path, arrays_path)
