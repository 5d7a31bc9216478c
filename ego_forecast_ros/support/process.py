"""Logging, threads and progress bars, for the commands and nodes. `Forecaster` leaves all of these alone."""

import logging
from collections.abc import Iterable
from typing import TypeVar

import cv2

Item = TypeVar("Item")


def configure_process() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("ego_forecast_ros").setLevel(logging.INFO)
    cv2.setNumThreads(1)  # on images this small, OpenCV's thread pool costs more than it saves


def progress(items: Iterable[Item], task: str) -> Iterable[Item]:
    """Show a progress bar, if there is a terminal to show it on."""
    from tqdm import tqdm

    return tqdm(items, task, disable=None, leave=False)
