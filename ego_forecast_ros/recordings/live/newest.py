"""Keep up with a live source by skipping frames, so that no delay builds up."""

import threading
from collections.abc import Iterator
from queue import Empty, SimpleQueue

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.recordings.interrupts import interrupted

POLL_S = 0.1
CLOSE_TIMEOUT_S = 2.0  # a reader that waits on a dead network is left behind


class NewestFrames:
    """A thread reads the source. Iterating gives its newest frame each time, until it ends, fails or Ctrl-C comes."""

    def __init__(self, frames: Iterator[Frame]) -> None:
        self.skipped = 0
        self._waiting: SimpleQueue[Frame] = SimpleQueue()
        self._error: Exception | None = None
        self._closing = threading.Event()
        self._reader = threading.Thread(target=self._read, args=(frames,), daemon=True)
        self._reader.start()

    def __iter__(self) -> Iterator[Frame]:
        while not interrupted() and (self._reader.is_alive() or not self._waiting.empty()):
            try:
                frame = self._waiting.get(timeout=POLL_S)
            except Empty:
                continue
            yield frame
        if self._error:
            raise self._error

    def close(self) -> None:
        self._closing.set()
        self._reader.join(CLOSE_TIMEOUT_S)

    def _read(self, frames: Iterator[Frame]) -> None:
        try:
            for frame in frames:
                if self._closing.is_set():
                    return
                self._discard_waiting()
                self._waiting.put(frame)
        except Exception as error:  # raised again in the thread that iterates
            self._error = error

    def _discard_waiting(self) -> None:
        try:
            self._waiting.get_nowait()
        except Empty:
            return
        self.skipped += 1
