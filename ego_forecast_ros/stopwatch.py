"""Time the stages of a step, and run some of them on a second core."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from time import perf_counter
from typing import Any, TypeVar

Outcome = TypeVar("Outcome")


class Stopwatch:
    def __init__(self) -> None:
        self._laps_ms: dict[str, float] = {}
        self._started_s = self._lap_s = perf_counter()

    def lap(self, stage: str) -> None:
        """Count the time since the last lap towards `stage`."""
        before_s, self._lap_s = self._lap_s, perf_counter()
        self.add(stage, self._lap_s - before_s)

    def wait(self, work: "Future[Any]") -> None:
        """Leave the wait out of the next lap: the work counts its own time."""
        work.result()
        self._lap_s = perf_counter()

    def add(self, stage: str, time_s: float) -> None:
        self._laps_ms[stage] = self._laps_ms.get(stage, 0) + 1000 * time_s

    def finish(self) -> dict[str, float]:
        return dict(sorted(self._laps_ms.items())) | {"total": 1000 * (perf_counter() - self._started_s)}


class Helper:
    """One thread, which sleeps between jobs."""

    def __init__(self) -> None:
        self._process, self._pool = os.getpid(), ThreadPoolExecutor(1)

    def start(self, watch: Stopwatch, stage: str, work: Callable[[], Outcome]) -> "Future[Outcome]":
        def timed() -> Outcome:
            started_s, outcome = perf_counter(), work()
            watch.add(stage, perf_counter() - started_s)
            return outcome

        if self._process != os.getpid():  # a fork leaves the thread behind
            self._process, self._pool = os.getpid(), ThreadPoolExecutor(1)
        return self._pool.submit(timed)
