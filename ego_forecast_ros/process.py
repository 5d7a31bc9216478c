"""Logging, threads and progress bars, for the commands and nodes. `Forecaster` leaves all of these alone."""

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import cv2
from tqdm import tqdm

Item = TypeVar("Item")


def configure_process() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    cv2.setNumThreads(1)  # its pool only adds waiting on images this small


def progress(items: Iterable[Item], task: str) -> Iterable[Item]:
    """Show a progress bar, if there is a terminal to show it on."""
    return tqdm(items, task, disable=None, leave=False)


def read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Make each item in another thread while the one before is used."""
    source = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, source, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, source, None)
            yield item
