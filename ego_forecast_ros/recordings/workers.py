"""Work through several recordings on all cores. One that fails, or kills its worker, does not stop the others.

`ProcessPoolExecutor` does not fit, because it abandons every job when one worker dies.
"""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from typing import Any

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.recordings.interrupts import follow_stop_flag, interrupted, signals_held, stop_flag
from ego_forecast_ros.support.process import configure_process

Work = Callable[..., Any]
Task = tuple[Any, ...]  # the arguments of one call, of which the first is a `Job`


def run_all(work: Work, tasks: Sequence[Task]) -> list[Any]:
    """Return what `work(*task)` gave for each task, or its error; None if Ctrl-C came before it began.

    Call this within `stopping_gracefully`.
    """
    if len(tasks) <= 1:
        return [_attempt(work, task) for task in tasks]
    outcomes: list[Any] = [None] * len(tasks)
    waiting = deque(enumerate(tasks))
    busy: dict[_Worker, int] = {}
    idle: list[_Worker] = []
    try:
        while True:
            while waiting and len(busy) < _core_count() and not interrupted():
                index, task = waiting.popleft()
                worker = idle.pop() if idle else _Worker(work)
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


class _Worker:
    """The parent's end of a process that does one task at a time."""

    def __init__(self, work: Work) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, child_connection = context.Pipe()
        self._process = context.Process(target=_serve, args=(work, child_connection, stop_flag()), daemon=True)
        self._recording = ""
        resource_tracker.ensure_running()  # if `start` had to launch it, that would unblock the signals
        with signals_held():
            self._process.start()
        child_connection.close()  # so that the pipe ends when the worker dies

    def begin(self, task: Task) -> None:
        self._recording = task[0].recording
        with suppress(ConnectionError):  # `outcome` reports a dead worker
            self.connection.send(task)

    def outcome(self) -> Any:
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            self._process.join()
            cause = _describe_exit(self._process.exitcode or 0)
            return EgoForecastError(f"{self._recording}: its worker {cause}; repeat the command to try it again")

    def is_alive(self) -> bool:
        return self._process.is_alive()

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.connection.close()


def _wait_for_one(workers: list[_Worker]) -> _Worker:
    ready = wait([worker.connection for worker in workers])
    return next(worker for worker in workers if worker.connection in ready)


def _describe_exit(exit_code: int) -> str:
    if exit_code == -signal.SIGKILL:
        return "was killed, perhaps for lack of memory"
    if exit_code < 0:
        return f"crashed ({signal.strsignal(-exit_code)})"
    return f"exited with status {exit_code}"


def _core_count() -> int:
    if hasattr(os, "sched_getaffinity"):  # macOS lacks it
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _attempt(work: Work, task: Task) -> Any:
    if interrupted():
        return None
    try:
        return work(*task)
    except (EgoForecastError, OSError) as error:
        return error
    except MemoryError:
        return EgoForecastError(f"{task[0].recording}: out of memory")


def _serve(work: Work, connection: Connection, flag: Any) -> None:
    """The worker process."""
    from tqdm import tqdm

    threading.Thread(target=_exit_with_parent, daemon=True).start()
    follow_stop_flag(flag)
    configure_process()
    tqdm.set_lock(threading.RLock())  # its default is a named semaphore, which a killed process would leak
    with suppress(EOFError, ConnectionError):  # the parent has gone
        while True:
            task = connection.recv()
            connection.send(_attempt(work, task))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        os._exit(1)
