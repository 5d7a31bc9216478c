"""The message builders, making rclpy's types."""

from array import array
from functools import cache
from importlib import import_module
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile

from ego_forecast_ros.messages.build import Messages

try:
    from tf2_msgs.msg import TFMessage
except ImportError:  # it has no wheel, so `make demo` runs without it
    TFMessage = None

STATIC_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)  # of /tf_static, as in tf2_ros


@cache
def message_type(name: str) -> Any:
    """From a name such as "sensor_msgs/Image"."""
    package, kind = name.split("/")
    return getattr(import_module(f"{package}.msg"), kind)


def graph_type_name(name: str) -> str:
    """From "sensor_msgs/Image" to the ROS graph's "sensor_msgs/msg/Image"."""
    return name.replace("/", "/msg/")


def _make(kind: str, /, **fields: Any) -> Any:
    if "data" in fields:  # rclpy takes an array("B") as it is, and checks anything else byte by byte
        data = array("B")
        data.frombytes(fields["data"].data)
        fields["data"] = data
    if "d" in fields:  # CameraInfo's distortion
        fields["d"] = fields["d"].tolist()
    if "level" in fields:  # DiagnosticStatus's is a `byte`
        fields["level"] = bytes([fields["level"]])
    return message_type(kind)(**fields)


messages = Messages(_make)
