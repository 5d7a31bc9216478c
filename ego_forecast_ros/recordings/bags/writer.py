"""Write messages to a ROS 2 bag, without ROS.

The MCAP library writes the file, because `rosbags` leaves out the checksums that reveal later damage.
"""

from collections import Counter
from io import StringIO
from pathlib import Path
from typing import Any

from mcap.writer import CompressionType, Writer
from ruamel.yaml import YAML

from ego_forecast_ros.messages.typestore import STORE
from ego_forecast_ros.recordings.bags.storage import METADATA_NAME
from ego_forecast_ros.support.files import replacing

METADATA_VERSION = 8  # later versions write QoS profiles in a form that older releases of ROS cannot read
LATCHED_QOS = {
    "history": 1,  # keep last
    "depth": 1,
    "reliability": 1,  # reliable
    "durability": 1,  # transient local
    "deadline": {"sec": 0, "nsec": 0},
    "lifespan": {"sec": 0, "nsec": 0},
    "liveliness": 1,  # automatic
    "liveliness_lease_duration": {"sec": 0, "nsec": 0},
    "avoid_ros_namespace_conventions": False,
}


class BagFile:
    """A new folder with one zstd-compressed MCAP file and, once it is closed, its metadata."""

    def __init__(self, path: Path) -> None:
        path.mkdir(parents=True)
        self._mcap_path = path / f"{path.name}.mcap"
        self._file = self._mcap_path.open("xb")
        self._writer = Writer(self._file, compression=CompressionType.ZSTD, enable_crcs=True)
        self._writer.start(profile="ros2")
        self._schema_ids: dict[str, int] = {}
        self._channel_ids: dict[str, int] = {}
        self._topics: dict[str, dict[str, str]] = {}  # as the metadata describes them
        self._counts: Counter[str] = Counter()
        self._start_ns = 0
        self._end_ns = 0

    def write(self, topic: str, logged_ns: int, message: Any) -> None:
        type_name = message.__msgtype__
        if topic not in self._channel_ids:
            self._add_topic(topic, type_name)
        data = bytes(STORE.serialize_cdr(message, type_name))
        self._writer.add_message(self._channel_ids[topic], log_time=logged_ns, data=data, publish_time=logged_ns)
        self._start_ns = min(self._start_ns, int(logged_ns)) if self._counts else int(logged_ns)
        self._end_ns = max(self._end_ns, int(logged_ns))
        self._counts[topic] += 1

    def close(self) -> None:
        metadata = self._metadata()
        with self._file:
            self._writer.add_metadata("rosbag2", {"serialized_metadata": _as_yaml(metadata)})
            self._writer.finish()
        with replacing(self._mcap_path.with_name(METADATA_NAME)) as file:
            file.write(_as_yaml({"rosbag2_bagfile_information": metadata}).encode())

    def _add_topic(self, topic: str, type_name: str) -> None:
        if type_name not in self._schema_ids:
            definition, _ = STORE.generate_msgdef(type_name, ros_version=2)
            self._schema_ids[type_name] = self._writer.register_schema(type_name, "ros2msg", definition.encode())
        qos = _as_yaml([LATCHED_QOS]) if topic == "/tf_static" else ""
        self._channel_ids[topic] = self._writer.register_channel(
            topic, "cdr", self._schema_ids[type_name], {"offered_qos_profiles": qos}
        )
        self._topics[topic] = {
            "name": topic,
            "type": type_name,
            "serialization_format": "cdr",
            "offered_qos_profiles": qos,
            "type_description_hash": STORE.hash_rihs01(type_name),
        }

    def _metadata(self) -> dict[str, Any]:
        topics = [
            {"topic_metadata": description, "message_count": self._counts[topic]}
            for topic, description in self._topics.items()
        ]
        return {
            "version": METADATA_VERSION,
            "storage_identifier": "mcap",
            "relative_file_paths": [self._mcap_path.name],
            **self._extent(),
            "topics_with_message_count": topics,
            "compression_format": "",  # MCAP compresses its own chunks
            "compression_mode": "",
            "files": [{"path": self._mcap_path.name, **self._extent()}],
            "custom_data": None,
            "ros_distro": "jazzy",  # of the message definitions
        }

    def _extent(self) -> dict[str, Any]:
        return {
            "starting_time": {"nanoseconds_since_epoch": self._start_ns},
            "duration": {"nanoseconds": self._end_ns - self._start_ns},
            "message_count": self._counts.total(),
        }


def _as_yaml(values: Any) -> str:
    yaml = YAML(typ="safe")
    yaml.default_flow_style = False
    text = StringIO()
    yaml.dump(values, text)
    return text.getvalue()
