"""Work through several recordings on all cores. One that fails, or kills its worker, does not stop the others.

`ProcessPoolExecutor` does not fit, because it abandons every job when one worker dies.
"""

import os
from collections import deque
from collections.abc import Sequence
from multiprocessing.connection import wait
from typing import Any

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.recordings.interrupts import interrupted, stop_flag
from ego_forecast_ros.recordings.worker import Task, Work, Worker, attempt


def run_all(work: Work, tasks: Sequence[Task]) -> list[Any]:
    """Return what `work(*task)` gave for each task, or its error; None if Ctrl-C came before it began.

    The tasks go to the cluster that their jobs name, if any. Call this within `stopping_gracefully`.
    """
    if tasks and tasks[0][0].cluster:
        from ego_forecast_ros.recordings.cluster import run_on_cluster  # Dask is optional, and slow to import

        return run_on_cluster(tasks[0][0].cluster, work, tasks)
    if len(tasks) <= 1:
        return [attempt(work, task) for task in tasks]
    outcomes: list[Any] = [None] * len(tasks)
    waiting = deque(enumerate(tasks))
    busy: dict[Worker, int] = {}
    idle: list[Worker] = []
    try:
        while True:
            while waiting and len(busy) < _core_count() and not interrupted():
                index, task = waiting.popleft()
                worker = idle.pop() if idle else Worker(work, stop_flag())
                busy[worker] = index
                worker.begin(task)
            if not busy:
                return outcomes
            worker = _wait_for_one(list(busy))
            outcome = worker.outcome()
            outcomes[busy.pop(worker)] = outcome
            if waiting and worker.is_alive():
                idle.append(worker)
            else:
                worker.stop()
    finally:
        for worker in [*busy, *idle]:
            worker.stop()


def raise_failures(outcomes: Sequence[object]) -> None:
    """Raise the tasks' errors as one, a line for each."""
    errors = [str(outcome) for outcome in outcomes if isinstance(outcome, Exception)]
    if errors:
        raise EgoForecastError("\n".join(errors))


def _wait_for_one(workers: list[Worker]) -> Worker:
    ready = wait([worker.connection for worker in workers])
    return next(worker for worker in workers if worker.connection in ready)


def _core_count() -> int:
    if hasattr(os, "sched_getaffinity"):  # macOS lacks it
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
