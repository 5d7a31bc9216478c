"""Where messages go: a node's publishers, or a bag."""

from typing import Any, Protocol


class Sink(Protocol):
    def wanted(self, topic: str) -> bool: ...

    def send(self, topic: str, message: Any) -> None: ...
