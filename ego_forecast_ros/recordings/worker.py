"""A process that does one task at a time. If it dies, only that task is lost."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Any

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.recordings.interrupts import follow_stop_flag, interrupted, signals_held
from ego_forecast_ros.support.process import configure_process

Work = Callable[..., Any]
Task = tuple[Any, ...]  # the arguments of one call, of which the first is a `Job`


class Worker:
    """The parent's end of it. `stop_flag` is a shared value that asks the task to stop early."""

    def __init__(self, work: Work, stop_flag: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, child_connection = context.Pipe()
        self._process = context.Process(target=_serve, args=(work, child_connection, stop_flag), daemon=True)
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


def _describe_exit(exit_code: int) -> str:
    if exit_code == -signal.SIGKILL:
        return "was killed, perhaps for lack of memory"
    if exit_code < 0:
        return f"crashed ({signal.strsignal(-exit_code)})"
    return f"exited with status {exit_code}"


def attempt(work: Work, task: Task) -> Any:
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
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    follow_stop_flag(flag)
    configure_process()
    with suppress(EOFError, ConnectionError):  # the parent has gone
        while True:
            task = connection.recv()
            connection.send(attempt(work, task))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        os._exit(1)
