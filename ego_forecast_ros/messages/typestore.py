"""Message types from `rosbags`, for reading and building messages without ROS."""

from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_typestore

from ego_forecast_ros.messages.build import Messages

STORE = get_typestore(Stores.ROS2_JAZZY)


def _layout(kind: str) -> tuple[Any, list[tuple[str, Any]]]:
    name = kind if "/msg/" in kind else kind.replace("/", "/msg/")
    return STORE.types[name], STORE.fielddefs[name][1]


def _make(kind: str, /, **fields: Any) -> Any:
    build, layout = _layout(kind)
    return build(*[fields[name] if name in fields else _default(*shape) for name, shape in layout])


def _default(node: Nodetype, about: Any) -> Any:
    if node == Nodetype.NAME:
        return _make(about)
    if node == Nodetype.BASE:
        return "" if about[0] == "string" else 0
    (inner, detail), length = about
    return np.zeros(length * (node == Nodetype.ARRAY), detail[0]) if inner == Nodetype.BASE else []


messages = Messages(_make)
