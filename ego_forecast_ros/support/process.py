"""Logging, threads and progress bars, for the commands and nodes. `Forecaster` leaves all of these alone."""

import logging
import threading
from collections.abc import Iterable
from typing import Any, TypeVar

import cv2

Item = TypeVar("Item")
# tqdm's own lock is a named semaphore, which a killed process would leak.
_BAR_LOCK = threading.RLock()


def configure_process() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("ego_forecast_ros").setLevel(logging.INFO)
    cv2.setNumThreads(1)  # on images this small, OpenCV's thread pool costs more than it saves


def progress(items: Iterable[Item], task: str, **options: Any) -> Iterable[Item]:
    return progress_bar(items, task, leave=False, **options)


def progress_bar(*arguments: Any, **options: Any) -> Any:
    """A `tqdm`, which shows only if there is a terminal to show it on."""
    from tqdm import tqdm

    tqdm.set_lock(_BAR_LOCK)
    return tqdm(*arguments, disable=None, **options)
