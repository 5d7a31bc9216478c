"""Forecast on the log that a job names."""

from collections.abc import Iterator

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.recordings.jobs import Job
from ego_forecast_ros.recordings.logs.log import read_log
from ego_forecast_ros.recordings.report import Report
from ego_forecast_ros.result import Tracking
from ego_forecast_ros.tracked.forecaster import TrackedForecaster

CAMERA_OPTIONS = ("marker", "fps", "target_frame", "fixed_frame", "pose_topic", "pose_mount")  # of a job


class LogReplay:
    """Iterate over it once, for each sample's result. A log that cannot be used fails here, at once."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._log = read_log(job.recording, job.axes)
        if job.zones and not self._log.has_head:
            raise EgoForecastError(f"{job.recording} has no head pose, which zones need to place the body")
        if next(self._log.part(job.start_s, job.duration_s), None) is None:
            raise EgoForecastError(f"{job.recording} holds no samples from {job.start_s:g} s on")
        self.report = Report(str(job.recording), partial=self._log.is_partial)
        for note in self._log.notes:
            self.report.note(note)
        for option in CAMERA_OPTIONS:
            if getattr(job, option):
                self.report.note(f"--{option.replace('_', '-')} is not used, because a log has no images or TF")
        self.forecaster = TrackedForecaster(job.device, job.models, axes=None, zones=job.zones, adapt=job.adapt)
        workspace = self.forecaster.workspace
        if workspace and workspace.frames != {workspace.frame}:
            raise EgoForecastError(f"{job.zones}: a log has no TF, so no zone may have a frame of its own")
        if job.profile:
            self.forecaster.trajectories.load_profile(job.profile)

    def __iter__(self) -> Iterator[Tracking]:
        return (self.forecaster.step(*sample) for sample in self._log.part(self._job.start_s, self._job.duration_s))
