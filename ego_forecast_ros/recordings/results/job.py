"""Run one recording into its output folder, keeping the finished frames if it is interrupted."""

import logging
from collections.abc import Iterator
from pathlib import Path

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.recordings.jobs import Job
from ego_forecast_ros.recordings.output_folder import OutputFolder
from ego_forecast_ros.recordings.provenance import describe_job
from ego_forecast_ros.recordings.results.run import FILE_NAMES, run

log = logging.getLogger(__name__)


def output_folder(job: Job, out_dir: Path) -> OutputFolder:
    return OutputFolder(out_dir, "run", FILE_NAMES, [describe_job(job)])


def run_job(job: Job, folder: OutputFolder, show: bool) -> None:
    """If writing fails, as on a full disk, nothing is kept, because the files may be cut short."""
    reading = _Reading(job)
    forecaster = job.forecaster()
    log.info("%s", forecaster)
    try:
        with folder.staging() as staging:
            run(forecaster, job.with_progress(reading), staging, show)
            names = sorted(path.name for path in staging.iterdir())
            folder.publish(staging, reading.is_complete, partial=reading.report.partial, notes=reading.report.notes)
    except OSError as error:
        raise EgoForecastError(f"cannot write the results to {folder.path}: {error.strerror or error}") from error
    log.info("wrote %s in %s", ", ".join(names), folder.path)
    if not reading.is_complete:
        log.warning("%s is unfinished; repeat the command to finish it", folder.path)
    if reading.error:
        raise reading.error


class _Reading:
    """A recording's frames. An error in reading ends them quietly, so that the results so far are closed and kept."""

    def __init__(self, job: Job) -> None:
        self._recording = job.open()
        self.report = self._recording.report
        self.is_complete = False
        self.error: Exception | None = None

    def __iter__(self) -> Iterator[Frame]:
        try:
            yield from self._recording
        except (EgoForecastError, OSError) as error:
            self.error = error
        else:
            self.is_complete = True
