"""Bring a depth topic's messages to the unit that REP 118 gives their encoding."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.images.depth_unit import DepthUnit
from ego_forecast_ros.messages.images import encoding_of, raw_depth

UNIT_FIX = "publish 16UC1 in millimetres or 32FC1 in metres"


class MetricImage(NamedTuple):
    """The fields of a sensor_msgs/Image of floats in metres."""

    header: Any
    height: int
    width: int
    step: int
    data: bytes
    encoding: str = "32FC1"
    is_bigendian: bool = False


class DepthConverter:
    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note
        self._units: dict[tuple[str, str], DepthUnit] = {}  # by topic and encoding
        self._standard: set[tuple[str, str]] = set()  # those known to need no conversion

    def convert(self, image: Any, topic: str) -> Any:
        """Return the message or a converted copy, or raise `DepthUnitError`."""
        stream = (topic, encoding_of(image))
        if stream in self._standard:
            return image
        try:
            depth = raw_depth(image)
        except EgoForecastError:  # it is refused, and counted, when its frame is decoded
            return image

        if stream not in self._units:
            self._units[stream] = DepthUnit(f"the depth on {topic}", UNIT_FIX, self._note)
        unit = self._units[stream]
        unit_m = unit.unit_m(depth)
        if unit.settled_m == depth.unit_m:
            self._standard.add(stream)
        if unit_m == depth.unit_m:
            return image
        depth_m = depth._replace(unit_m=unit_m).metres().astype("<f4", copy=False)
        height, width = depth_m.shape
        return MetricImage(image.header, height, width, width * depth_m.itemsize, depth_m.tobytes())
