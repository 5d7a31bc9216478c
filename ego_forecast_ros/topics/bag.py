"""Write messages to an MCAP bag, without ROS."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from ego_forecast_ros.topics.build import Messages

STORE = get_typestore(Stores.ROS2_JAZZY)
NEVER = QosTime(0, 0)
LATCHED = Qos(
    QosHistory.KEEP_LAST,
    1,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    NEVER,
    NEVER,
    QosLiveliness.AUTOMATIC,
    NEVER,
    False,
)


@cache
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


class BagFile:
    def __init__(self, path: Path) -> None:
        self._writer = Writer(path, version=8, storage_plugin=StoragePlugin.MCAP)
        self._writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        self._writer.open()
        self._connections: dict[str, Any] = {}

    def write(self, topic: str, logged_ns: int, message: Any) -> None:
        if topic not in self._connections:
            offered = [LATCHED] if topic == "/tf_static" else []
            self._connections[topic] = self._writer.add_connection(
                topic, message.__msgtype__, typestore=STORE, offered_qos_profiles=offered
            )
        self._writer.write(self._connections[topic], logged_ns, STORE.serialize_cdr(message, message.__msgtype__))

    def close(self) -> None:
        self._writer.close()
