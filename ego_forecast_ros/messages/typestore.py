"""Message types from `rosbags`, for reading and building messages without ROS.

Only standard messages are used, so the definitions that a bag carries, or lacks, do not matter.
"""

from functools import cache
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ego_forecast_ros.messages.build import Messages

STORE = get_typestore(Stores.ROS2_JAZZY)


@cache
def ros1_store() -> Any:
    """Built on first use, because few bags need it."""
    store = get_typestore(Stores.ROS1_NOETIC)
    store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))
    return store


def _make(type_name: str, /, **fields: Any) -> Any:
    """Build a message with defaults in the fields left out, which `rosbags`' own constructors do not supply."""
    if "/msg/" not in type_name:
        type_name = type_name.replace("/", "/msg/")
    _, definitions = STORE.fielddefs[type_name]
    values = [fields[name] if name in fields else _default(*definition) for name, definition in definitions]
    return STORE.types[type_name](*values)


def _default(node: Nodetype, details: Any) -> Any:
    """The zero value of a field: a nested message, a primitive, a fixed-size array or an empty sequence."""
    if node == Nodetype.NAME:
        return _make(details)
    if node == Nodetype.BASE:
        return "" if details[0] == "string" else 0
    (element_node, element_details), length = details
    if element_node != Nodetype.BASE:
        return []
    return np.zeros(length if node == Nodetype.ARRAY else 0, element_details[0])


messages = Messages(_make)
