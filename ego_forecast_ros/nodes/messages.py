"""The message builders, making rclpy's types."""

from array import array
from functools import cache
from importlib import import_module
from typing import Any

from ego_forecast_ros.messages.build import Messages


@cache
def message_type(name: str) -> Any:
    package, kind = name.split("/")
    return getattr(import_module(f"{package}.msg"), kind)


def _make(kind: str, /, **fields: Any) -> Any:
    if "data" in fields:  # rclpy takes an array('B') as it is, and checks anything else byte by byte
        data, fields["data"] = fields["data"], array("B")
        fields["data"].frombytes(data.data)
    if "d" in fields:
        fields["d"] = fields["d"].tolist()
    if "level" in fields:
        fields["level"] = bytes([fields["level"]])
    return message_type(kind)(**fields)


messages = Messages(_make)
