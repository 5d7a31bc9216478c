"""Write messages to an MCAP bag, without ROS."""

from pathlib import Path
from typing import Any

from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from ego_forecast_ros.messages.typestore import STORE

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
