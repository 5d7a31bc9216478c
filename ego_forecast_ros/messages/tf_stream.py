"""Read serialised TFMessages as fast as a robot sends them.

A publisher's messages differ only in their numbers. So rosbags reads the first, and its layout then serves for the
rest, each in one call to `struct`.
"""

import struct
from typing import Any, NamedTuple

from rosbags.serde import SerdeError

from ego_forecast_ros.geometry.quaternions import Numbers
from ego_forecast_ros.geometry.tree import frame_names
from ego_forecast_ros.messages.typestore import STORE
from ego_forecast_ros.support.timing import NS_PER_S

TF_TYPE = "tf2_msgs/msg/TFMessage"
CDR_HEADER_BYTES = 4  # its second byte is 1 for little-endian. Fields are aligned to their size, counting from its end
FIELDS_PER_EDGE = 9  # the stamp's two and the pose's seven
MAX_LAYOUTS = 32  # one for each publisher; with more, the oldest is worked out again when it is needed


class Layout(NamedTuple):
    names: list[tuple[str, str]]  # each edge's parent and child
    fixed: struct.Struct  # takes out the header, the count and the names
    fixed_values: tuple[Any, ...]
    numbers: struct.Struct  # takes out the stamps and the poses


class TfReader:
    def __init__(self) -> None:
        self._layouts: list[Layout] = []

    def read(self, data: bytes) -> list[tuple[str, str, int, Numbers]]:
        """Each edge's parent, child, stamp and pose. There are none in a message that cannot be read."""
        layout = next((each for each in self._layouts if _fits(each, data)), None) or self._learn(data)
        if layout is None:
            return []
        values = layout.numbers.unpack_from(data)
        return [
            (parent, child, values[at] * NS_PER_S + values[at + 1], values[at + 2 : at + FIELDS_PER_EDGE])
            for (parent, child), at in zip(layout.names, range(0, len(values), FIELDS_PER_EDGE), strict=True)
        ]

    def _learn(self, data: bytes) -> Layout | None:
        try:
            message: Any = STORE.deserialize_cdr(data, TF_TYPE)
            layout = _layout(message, data)
        except (SerdeError, struct.error):  # such as a frame's name that is not UTF-8
            return None
        self._layouts = [layout, *self._layouts[: MAX_LAYOUTS - 1]]
        return layout


def _fits(layout: Layout, data: bytes) -> bool:
    return len(data) == layout.numbers.size and layout.fixed.unpack(data) == layout.fixed_values


def _layout(message: Any, data: bytes) -> Layout:
    order = "<" if data[1] else ">"
    fixed = f"{order}2s2xI"
    numbers = f"{order}8x"
    size = 4  # after the header: the count
    for stamped in message.transforms:
        fixed += "8x"
        size += 8
        names_start = size
        for name in (stamped.header.frame_id, stamped.child_frame_id):
            length = len(name.encode()) + 1  # with its terminator
            fixed += f"{-size % 4}xI{length}s"
            size += -size % 4 + 4 + length
        fixed += f"{-size % 8 + 56}x"
        size += -size % 8
        numbers += f"iI{size - names_start}x7d"
        size += 56
    names = [frame_names(stamped) for stamped in message.transforms]
    return Layout(names, struct.Struct(fixed), struct.unpack_from(fixed, data), struct.Struct(numbers))
