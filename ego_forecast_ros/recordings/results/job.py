"""Run one recording into its output folder, keeping the finished frames if it is interrupted."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Generic

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.recordings.jobs import Item, Job
from ego_forecast_ros.recordings.logs.formats import is_log
from ego_forecast_ros.recordings.logs.job import LogReplay
from ego_forecast_ros.recordings.output_folder import OutputFolder
from ego_forecast_ros.recordings.provenance import describe_job
from ego_forecast_ros.recordings.report import Report
from ego_forecast_ros.recordings.results.run import FILE_NAMES, run, run_tracked

log = logging.getLogger(__name__)


def output_folder(job: Job, out_dir: Path) -> OutputFolder:
    return OutputFolder(out_dir, "run", FILE_NAMES, [describe_job(job)])


def run_job(job: Job, folder: OutputFolder, show: bool) -> None:
    if is_log(job.recording):
        if show:
            raise EgoForecastError(f"{job.recording} is a log, which has no images to --show")
        replay = LogReplay(job)
        log.info("%s", replay.forecaster)
        trackings = Reading(replay, replay.report)
        write_folder(partial(run_tracked, replay.forecaster.workspace, job.with_progress(trackings)), trackings, folder)
        return
    recording = job.open()
    frames = Reading(recording, recording.report)
    forecaster = job.forecaster()
    log.info("%s", forecaster)
    write_folder(partial(run, forecaster, job.with_progress(frames), show=show), frames, folder)


def write_folder(write_into: Callable[[Path], None], reading: "Reading[Any]", folder: OutputFolder) -> None:
    """If writing fails, as on a full disk, nothing is kept, because the files may be cut short."""
    try:
        with folder.staging() as staging:
            write_into(staging)
            names = sorted(path.name for path in staging.iterdir())
            folder.publish(staging, reading.is_complete, partial=reading.report.partial, notes=reading.report.notes)
    except OSError as error:
        raise EgoForecastError(f"cannot write the results to {folder.path}: {error.strerror or error}") from error
    log.info("wrote %s in %s", ", ".join(names), folder.path)
    if not reading.is_complete:
        log.warning("%s is unfinished; repeat the command to finish it", folder.path)
    if reading.error:
        raise reading.error


class Reading(Generic[Item]):
    """A recording's frames. An error in reading ends them quietly, so that the results so far are closed and kept."""

    def __init__(self, recording: Iterable[Item], report: Report, is_repeatable: bool = True) -> None:
        self._is_repeatable = is_repeatable
        self._recording = recording
        self.report = report
        self.is_complete = False
        self.error: Exception | None = None

    def __iter__(self) -> Iterator[Item]:
        try:
            yield from self._recording
        except (EgoForecastError, OSError) as error:
            self.error = error
            if not self._is_repeatable:
                self.report.notes.append(str(error))
                self.report.partial = True
                self.is_complete = True
        else:
            self.is_complete = True
