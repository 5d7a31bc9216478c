"""Threads that stop together."""

import threading
from collections.abc import Callable
from typing import TypeVar

from ego_forecast_ros.nodes.mailbox import Mailbox

Item = TypeVar("Item")
POLL_S = 0.1  # how soon a waiting thread notices a stop


class Workers:
    """An exception in any of them is passed to `on_failure`, in the thread that raised it."""

    def __init__(self, on_failure: Callable[[Exception], None]) -> None:
        self.stopping = threading.Event()
        self._on_failure = on_failure
        self._threads: list[threading.Thread] = []

    def start(self, work: Callable[[], None]) -> None:
        """`work` must return once `stopping` is set."""
        thread = threading.Thread(target=self._run, args=[work], daemon=True)
        self._threads.append(thread)
        thread.start()

    def repeat(self, work: Callable[[], None], pause_s: float = 0.0) -> None:
        """Call `work` again and again. Without a pause, it must do its own brief waiting."""

        def loop() -> None:
            while not self.stopping.wait(pause_s):
                work()

        self.start(loop)

    def serve(self, mailbox: Mailbox[Item], handle: Callable[[Item], None]) -> None:
        def handle_next() -> None:
            item = mailbox.take(POLL_S)
            if item is not None:
                handle(item)

        self.repeat(handle_next)

    def close(self) -> None:
        self.stopping.set()
        for thread in self._threads:
            thread.join()

    def _run(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self._on_failure(error)
