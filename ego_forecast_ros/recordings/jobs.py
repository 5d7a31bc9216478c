"""The settings for forecasting on one recording. Importing this is cheap: the pipeline loads when it is first used."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from ego_forecast_ros.recordings.interrupts import interrupted
from ego_forecast_ros.settings import AUTO_ROLL, DEFAULT_DEVICE, EXTERNAL_ODOMETRY, ODOMETRIES, BagTopics

if TYPE_CHECKING:
    from ego_forecast_ros.forecaster import Forecaster
    from ego_forecast_ros.head.locator import Locator
    from ego_forecast_ros.recordings.recording import Recording

Item = TypeVar("Item")


@dataclass(frozen=True)
class Job:
    """One recording, and how to forecast on it."""

    recording: Path
    topics: BagTopics = field(default_factory=BagTopics)
    start_s: float = 0
    duration_s: float = math.inf
    fps: float | None = None  # of a folder whose images are named by their index
    axes: str | None = None  # of a log of tracked hands that does not state its own
    roll: str = AUTO_ROLL
    device: str = DEFAULT_DEVICE
    models: Path | None = None
    odometry: str = ODOMETRIES[0]
    marker: Path | None = None
    zones: Path | None = None
    target_frame: str | None = None
    fixed_frame: str | None = None
    pose_topic: str | None = None
    pose_mount: str | None = None
    adapt: bool = True
    profile: Path | None = None
    cluster: str = ""  # the address of a Dask scheduler to send it to
    progress_row: int = 0  # the terminal line of its progress bar

    def forecaster(self) -> "Forecaster":
        from ego_forecast_ros.forecaster import Forecaster

        locator = self._locator()
        odometry = EXTERNAL_ODOMETRY if locator and not locator.own_world else self.odometry
        forecaster = Forecaster(
            self.device,
            self.models,
            odometry=odometry,
            marker=self.marker,
            zones=self.zones,
            adapt=self.adapt,
            roll=self.roll,
        )
        if self.profile:
            forecaster.trajectories.load_profile(self.profile)
        return forecaster

    def open(self) -> "Recording":
        from ego_forecast_ros.recordings.recording import open_recording

        return open_recording(self.recording, self.topics, self.start_s, self.duration_s, self.fps, self._locator())

    def _locator(self) -> "Locator | None":
        from ego_forecast_ros.recordings.bags.locating import make_locator

        if not (self.zones or self.target_frame or self.fixed_frame or self.pose_topic or self.pose_mount):
            return None
        return make_locator(
            self.target_frame, self.fixed_frame, self.pose_topic, self.pose_mount, self.marker, self.zones
        )

    def with_progress(self, frames: Iterable[Item]) -> Iterator[Item]:
        """Pass the frames on with a progress bar, and end early on Ctrl-C."""
        from ego_forecast_ros.support.process import progress

        name = self.recording.name
        for frame in progress(frames, name, unit=" frames", position=self.progress_row):
            yield frame
            if interrupted():
                return
