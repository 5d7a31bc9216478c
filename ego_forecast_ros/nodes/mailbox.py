"""Hand work to a thread without ever building a queue."""

import threading
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Mailbox(Generic[Item]):
    """Holds one item. A newer one replaces it, and is counted in `dropped`."""

    def __init__(self) -> None:
        self.dropped = 0
        self._item: Item | None = None
        self._filled = threading.Condition()

    @property
    def is_full(self) -> bool:
        return self._item is not None

    def put(self, item: Item) -> None:
        with self._filled:
            if self._item is not None:
                self.dropped += 1
            self._item = item
            self._filled.notify()

    def take(self, timeout_s: float) -> Item | None:
        """Wait for an item, and return None if none comes in time."""
        with self._filled:
            self._filled.wait_for(lambda: self._item is not None, timeout_s)
            item = self._item
            self._item = None
            return item
