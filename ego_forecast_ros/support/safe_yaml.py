"""Parse a small YAML file in bounded time and memory, whatever it holds."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, MappingStartEvent, ScalarEvent

from ego_forecast_ros.errors import EgoForecastError, brief

# The largest zones file has about 1,300 nodes in 10 kB, four levels deep. A node is a key, a value or a collection.
MAX_FILE_BYTES = 1 << 20
MAX_CONTENT_BYTES = 1 << 17  # outside comment lines, which the parser skips quickly
MAX_NODES = 5_000
MAX_EXPANDED_NODES = 100_000  # with aliases expanded; enough for every zone to merge the one before it
MAX_DEPTH = 16
MAX_SCALAR_LENGTH = 256
SNIPPET_LENGTH = 50
COMMENT_LINE = re.compile(rb"^[ \t]*#.*", re.MULTILINE)


def load_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        _check_size(data)
        _check_structure(_yaml().parse(data))
        return _yaml().load(data)
    except Exception as error:  # on a bad tag or directive, the library raises KeyError, AssertionError and others
        raise EgoForecastError(f"cannot read {path}: {_describe(error)}") from error


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.composer.warn_double_anchors = False  # YAML allows an anchor to be defined again
    return yaml


def _describe(error: Exception) -> str:
    if isinstance(error, MarkedYAMLError) and error.problem_mark:
        problem = ", ".join(filter(None, [error.context, error.problem]))
        mark = error.problem_mark
        # The snippet is the text and then a line with a caret. Quoting the text shows its invisible characters.
        text, _, _ = (mark.get_snippet(indent=0, max_length=SNIPPET_LENGTH) or "").partition("\n")
        return f"line {mark.line + 1}: {brief(problem)}, at {brief(repr(text))}"
    if isinstance(error, EgoForecastError | OSError | YAMLError):
        return brief(error)
    return f"a value or a directive is not valid: {brief(error)}"


def _check_size(data: bytes) -> None:
    if len(data) > MAX_FILE_BYTES:
        raise EgoForecastError(f"it is over the limit of {MAX_FILE_BYTES} bytes")
    if len(COMMENT_LINE.sub(b"", data)) > MAX_CONTENT_BYTES:
        raise EgoForecastError(f"it is over the limit of {MAX_CONTENT_BYTES} bytes, not counting comment lines")


def _check_structure(events: Iterable[Any]) -> None:
    """Stop at the first of the parser's events that passes a limit, before any value is built."""
    structure = _Structure()
    for event in events:
        try:
            structure.add(event)
        except EgoForecastError as error:
            raise EgoForecastError(f"line {event.start_mark.line + 1}: {error}") from None


@dataclass
class _Node:
    is_scalar: bool = False
    is_mapping: bool = False
    is_open: bool = False  # a collection whose end has not been reached
    children: int = 0
    expanded_size: int = 1

    @property
    def expects_key(self) -> bool:
        return self.is_mapping and self.children % 2 == 0


class _Structure:
    """Measures a document from its events. An alias, merged or not, counts as all that it refers to."""

    def __init__(self) -> None:
        self._open: list[_Node] = []
        self._anchors: dict[str, _Node] = {}
        self._node_count = 0

    def add(self, event: Any) -> None:
        if isinstance(event, ScalarEvent):
            if len(event.value) > MAX_SCALAR_LENGTH:
                raise EgoForecastError(f"a key or value is longer than {MAX_SCALAR_LENGTH} characters")
            self._append(self._define(event.anchor, _Node(is_scalar=True)))
        elif isinstance(event, AliasEvent):
            self._append(self._resolve(event.anchor))
        elif isinstance(event, CollectionStartEvent):
            if len(self._open) == MAX_DEPTH:
                raise EgoForecastError(f"lists and mappings are nested more than {MAX_DEPTH} deep")
            node = _Node(is_mapping=isinstance(event, MappingStartEvent), is_open=True)
            self._open.append(self._define(event.anchor, node))
        elif isinstance(event, CollectionEndEvent):
            node = self._open.pop()
            node.is_open = False
            self._append(node)

    def _define(self, anchor: str | None, node: _Node) -> _Node:
        if anchor is not None:
            self._anchors[anchor] = node
        return node

    def _resolve(self, anchor: str) -> _Node:
        node = self._anchors.get(anchor)
        if node is None:
            raise EgoForecastError(f"the alias *{anchor} has no anchor before it")
        if node.is_open:
            raise EgoForecastError(f"the alias *{anchor} is inside its own anchor")
        return node

    def _append(self, node: _Node) -> None:
        """Add a complete node to the innermost open collection."""
        self._node_count += 1
        if self._node_count > MAX_NODES:
            raise EgoForecastError(f"there are more than {MAX_NODES} keys and values")
        if not self._open:
            return
        parent = self._open[-1]
        if parent.expects_key and not node.is_scalar:
            raise EgoForecastError("a key must be a name, not a list or a mapping")
        parent.children += 1
        parent.expanded_size += node.expanded_size
        if parent.expanded_size > MAX_EXPANDED_NODES:
            raise EgoForecastError(f"its aliases expand to more than {MAX_EXPANDED_NODES} keys and values")
