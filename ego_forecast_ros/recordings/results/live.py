"""Run a live source until it ends or Ctrl-C, into an output folder or only into a browser."""

import logging
import time
from collections.abc import Iterable
from contextlib import closing
from itertools import chain
from pathlib import Path

from ego_forecast_ros.drawing.overlay import draw_overlay
from ego_forecast_ros.drawing.viewer import Viewer
from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.forecaster import Forecaster
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.recordings.jobs import Job
from ego_forecast_ros.recordings.live.cameras import read_live
from ego_forecast_ros.recordings.live.names import LiveSource
from ego_forecast_ros.recordings.live.newest import NewestFrames
from ego_forecast_ros.recordings.output_folder import OutputFolder
from ego_forecast_ros.recordings.provenance import describe_job
from ego_forecast_ros.recordings.recording import within
from ego_forecast_ros.recordings.report import Report
from ego_forecast_ros.recordings.results.job import Reading, write_folder
from ego_forecast_ros.recordings.results.run import FILE_NAMES, write_results
from ego_forecast_ros.support.files import refuse_existing

log = logging.getLogger(__name__)


def run_live(job: Job, source: LiveSource, out_dir: Path | None, show: bool) -> None:
    """Call this within `stopping_gracefully`."""
    if out_dir:
        refuse_existing(*(out_dir / name for name in FILE_NAMES))
    forecaster = job.forecaster()
    log.info("%s", forecaster)
    with closing(NewestFrames(read_live(source))) as newest:
        frames = within(((frame.stamp_ns, frame) for frame in newest), job.start_s, job.duration_s)
        first = next(frames, None)
        if first is None:
            raise EgoForecastError(f"{source.name} gave no frames")
        log.info("reading %s at %dx%d; Ctrl-C ends it", source.name, *first.size)
        if out_dir:
            _record(job, source, forecaster, chain([first], frames), out_dir, show)
        else:
            _show(forecaster, chain([first], frames))
    if newest.skipped:
        log.info("%d frames were skipped to keep up", newest.skipped)


def _show(forecaster: Forecaster, frames: Iterable[Frame]) -> None:
    with closing(Viewer()) as viewer:
        for frame in frames:
            viewer.show(draw_overlay(frame, forecaster.step(frame)))


def _record(
    job: Job, source: LiveSource, forecaster: Forecaster, frames: Iterable[Frame], out_dir: Path, show: bool
) -> None:
    """The results count as finished however the source ends: they cannot be made again, so nothing may replace them."""
    provenance = describe_job(job) | {"recording": source.name, "contents": f"live from {time.time_ns()} ns"}
    reading = Reading(frames, Report(source.name), is_repeatable=False)
    steps = ((frame, forecaster.step(frame)) for frame in reading)  # `Forecaster.steps` would add delay
    folder = OutputFolder(out_dir, "run", FILE_NAMES, [provenance])
    write_folder(lambda staging: write_results(forecaster, steps, staging, show), reading, folder)
