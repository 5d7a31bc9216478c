"""Work through several recordings on all cores. Ctrl-C stops each at its next frame, and keeps what it has."""

import math
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.settings import DEFAULT_DEVICE, ODOMETRIES, BagTopics

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_stop: Any = threading.Event()


@dataclass(frozen=True)
class Job:
    """One recording, and how to forecast on it."""

    recording: Path
    topics: BagTopics = field(default_factory=BagTopics)
    start_s: float = 0
    duration_s: float = math.inf
    device: str = DEFAULT_DEVICE
    models: Path | None = None
    odometry: str = ODOMETRIES[0]
    marker: Path | None = None
    zones: Path | None = None
    adapt: bool = True
    profile: Path | None = None
    row: int = 0  # of its progress bar

    def forecaster(self) -> Any:
        from ego_forecast_ros.forecaster import Forecaster

        forecaster = Forecaster(
            self.device, self.models, odometry=self.odometry, marker=self.marker, zones=self.zones, adapt=self.adapt
        )
        if self.profile:
            forecaster.trajectories.load_profile(self.profile)
        return forecaster

    def open(self) -> Any:
        from ego_forecast_ros.recordings.recording import open_recording

        return open_recording(self.recording, self.topics, self.start_s, self.duration_s)

    def watch(self, frames: Iterable[Item]) -> Iterator[Item]:
        """Show progress, and end early on Ctrl-C."""
        from tqdm import tqdm

        for frame in tqdm(frames, self.recording.name, unit=" frames", disable=None, leave=False, position=self.row):
            yield frame
            if interrupted():
                return


def interrupted() -> bool:
    return bool(_stop.is_set())


def run_all(work: Callable[..., Outcome], jobs: Sequence[tuple[Any, ...]]) -> list[Outcome | Exception | None]:
    """Return what each job gave, or its error; None if Ctrl-C came before it began."""
    context = multiprocessing.get_context("spawn")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if min(len(jobs), cores) <= 1:
        with _stopping_on_ctrl_c(threading.Event()):
            return [_attempt(work, job) for job in jobs]
    with (
        _stopping_on_ctrl_c(stop := context.Event()),
        ProcessPoolExecutor(min(len(jobs), cores), context, _start_worker, (stop,)) as pool,
    ):
        with _handling_ctrl_c(signal.SIG_IGN):  # workers inherit this, and so outlive a Ctrl-C while they start
            futures = [pool.submit(_attempt, work, job) for job in jobs]
        return [future.result() for future in futures]


def _attempt(work: Callable[..., Outcome], job: tuple[Any, ...]) -> Outcome | Exception | None:
    try:
        return None if interrupted() else work(*job)
    except (EgoForecastError, OSError) as error:
        return error


def _start_worker(stop: Any) -> None:
    from ego_forecast_ros.support.process import configure_process

    global _stop
    _stop = stop
    configure_process()


@contextmanager
def _stopping_on_ctrl_c(stop: Any) -> Iterator[None]:
    global _stop
    _stop = stop

    def on_ctrl_c(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a second one stops at once
        threading.Thread(target=stop.set).start()  # this thread may hold the event's lock

    with _handling_ctrl_c(on_ctrl_c):
        yield


@contextmanager
def _handling_ctrl_c(handler: Any) -> Iterator[None]:
    previous = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
