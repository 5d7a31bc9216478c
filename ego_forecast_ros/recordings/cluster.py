"""Spread tasks over a Dask cluster whose workers see the same files.

Each task runs in a `Worker` process of its own, as it would here. So every thread of a Dask worker keeps a core busy,
and a recording that crashes a decoder does not take the Dask worker down with it.
"""

import logging
import multiprocessing
import os
import secrets
import socket
import time
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

from ego_forecast_ros.errors import EgoForecastError, brief
from ego_forecast_ros.recordings.interrupts import interrupted
from ego_forecast_ros.recordings.worker import Task, Work, Worker
from ego_forecast_ros.support.process import progress

try:
    import distributed
except ImportError as error:
    raise EgoForecastError('--cluster needs Dask; run `pip install ".[cluster]"` in the checkout') from error

CONNECT_TIMEOUT_S = 10
POLL_S = 0.2
log = logging.getLogger(__name__)


class _Origin(NamedTuple):
    """The command that sends the tasks."""

    version: str
    token: Path  # a file in its working folder, which only a machine that shares the folder can see
    stop_event: str  # the name of a `distributed.Event`, which it sets on Ctrl-C


def run_on_cluster(address: str, work: Work, tasks: Sequence[Task]) -> list[Any]:
    """Return the outcomes as `run_all` does. Dask starts a task again if the machine that had it goes away."""
    with _connect(address) as client, NamedTemporaryFile(prefix=".ego-forecast-", dir=Path.cwd()) as token:
        log.info("sending %d recordings to %d threads at %s", len(tasks), sum(client.nthreads().values()), address)
        origin = _Origin(version("ego_forecast"), Path(token.name), secrets.token_hex())
        stop = distributed.Event(origin.stop_event, client)
        # Dask would look inside a tuple or a list of arguments, and take parts of it for tasks of its own.
        running = {
            index: client.submit(partial(_run, origin, work, task), pure=False) for index, task in enumerate(tasks)
        }
        outcomes: list[Any] = [None] * len(tasks)
        for _ in progress(tasks, "recordings"):
            index = _wait_for_one(running, client, stop)
            if index is None:
                break
            outcomes[index] = _outcome(running.pop(index), tasks[index])
        return outcomes


def _connect(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EgoForecastError(f"cannot reach a Dask scheduler at {address}: {brief(error)}") from error


def _wait_for_one(running: dict[int, Any], client: Any, stop: Any) -> int | None:
    """Return the index of a task that has ended, or None after Ctrl-C if there is no worker left to end one."""
    while True:
        for index, future in running.items():
            if future.done():
                return index
        if interrupted():
            stop.set()
            if not client.nthreads():
                return None
        time.sleep(POLL_S)


def _outcome(future: Any, task: Task) -> Any:
    try:
        return future.result()
    except Exception as error:  # whatever a remote machine raised, or the loss of the scheduler
        return EgoForecastError(f"{task[0].recording}: the cluster failed it: {brief(error)}")


def _run(origin: _Origin, work: Work, task: Task) -> Any:
    """This runs in a thread of a Dask worker."""
    stop = distributed.Event(origin.stop_event)
    if stop.is_set():
        return None
    _check_machine(origin)
    multiprocessing.current_process().daemon = False  # Dask starts its workers as daemons, which may have no children
    stop_flag = multiprocessing.RawValue("b", False)
    worker = Worker(partial(_in_folder, origin.token.parent, work), stop_flag)
    try:
        worker.begin(task)
        while not worker.connection.poll(POLL_S):
            stop_flag.value |= stop.is_set()
        outcome = worker.outcome()
    finally:
        worker.stop()
    if stop_flag.value and not stop.is_set():  # a signal on this machine, as when a batch system takes it back
        raise distributed.Reschedule
    return outcome


def _check_machine(origin: _Origin) -> None:
    """Otherwise results could differ from local ones, or be written to a disk that only this machine sees."""
    host = socket.gethostname()
    if version("ego_forecast") != origin.version:
        raise EgoForecastError(f"{host} has ego_forecast {version('ego_forecast')}, not {origin.version}")
    folder = origin.token.parent
    if not folder.is_dir() or origin.token.name not in os.listdir(folder):  # listing refreshes NFS's cache
        raise EgoForecastError(f"{host} does not share {folder}; run the command in a folder on the shared storage")


def _in_folder(folder: Path, work: Work, *task: Any) -> Any:
    """So that relative paths mean what they do to the command."""
    os.chdir(folder)
    return work(*task)
