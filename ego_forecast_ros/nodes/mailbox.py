"""Hand work to a thread without ever building a queue."""

import threading
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")
POLL_S = 0.1  # how soon any waiting thread notices a stop


class Mailbox(Generic[Item]):
    """Holds one item. A newer one replaces it, and is counted in `dropped`."""

    def __init__(self) -> None:
        self.dropped = 0
        self._item: Item | None = None
        self._changed = threading.Condition()

    def put(self, item: Item) -> None:
        with self._changed:
            self.dropped += self._item is not None
            self._item = item
            self._changed.notify()

    def until(self, stopping: threading.Event) -> Iterator[Item | None]:
        """Yield each item as it comes, and None after each idle tenth of a second."""
        while not stopping.is_set():
            with self._changed:
                self._changed.wait_for(lambda: self._item is not None, POLL_S)
                item, self._item = self._item, None
            yield item

    def serve(self, handle: Callable[[Item], object], stopping: threading.Event) -> None:
        for item in self.until(stopping):
            if item is not None:
                handle(item)
