"""Work through several recordings on all cores. Ctrl-C stops each at its next frame, and keeps what it has."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from ego_forecast_ros.errors import EgoForecastError

Outcome = TypeVar("Outcome")
_stop: Any = threading.Event()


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


def raise_failures(outcomes: Sequence[object]) -> None:
    """Raise the jobs' errors as one, or else KeyboardInterrupt if the work was interrupted."""
    errors = [str(outcome) for outcome in outcomes if isinstance(outcome, Exception)]
    if errors:
        raise EgoForecastError("\n".join(errors))
    if interrupted():
        raise KeyboardInterrupt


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
