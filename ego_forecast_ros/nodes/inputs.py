"""Subscribe to a camera, and pair its messages without decoding them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from ego_forecast_ros.geometry.tree import FrameTree
from ego_forecast_ros.messages.frames import TRANSPORT_SUFFIXES, base_topic, calibration_topic
from ego_forecast_ros.messages.images import stamp_of
from ego_forecast_ros.nodes.base import BaseNode
from ego_forecast_ros.nodes.subscription import MatchedSubscription
from ego_forecast_ros.recordings.pairing import Pair, Pairer
from ego_forecast_ros.settings import ForecasterSettings
from ego_forecast_ros.support.drivers import DRIVERS

IMAGES = ("sensor_msgs/Image", "sensor_msgs/CompressedImage")
CAMERA_INFO = ("sensor_msgs/CameraInfo",)


class Capture(NamedTuple):
    """The arguments of `decode_frame`."""

    colour: Any
    depth: Any = None
    camera_info: Any = None
    depth_info: Any = None
    tree: FrameTree | None = None


class CameraInputs:
    """Deliver colour with its depth and calibration; colour alone while nothing publishes depth."""

    def __init__(
        self, node: BaseNode, settings: ForecasterSettings, tree: FrameTree, deliver: Callable[[Capture], None]
    ) -> None:
        self._node, self._tree, self._deliver = node, tree, deliver
        self._info = self._depth_info = None
        self._depth_calibration: MatchedSubscription | None = None
        self._pair: Pair[Any] | None = None
        self.pairer: Pairer[Any] = Pairer()
        self.delivered = 0
        self._counts = [0, 0]

        def candidates(setting: str, presets: Sequence[str]) -> list[str]:
            given = getattr(settings, setting)
            return (
                [node.scoped(topic) for topic in presets] if given == getattr(ForecasterSettings, setting) else [given]
            )

        def images(topics: list[str], is_depth: bool) -> MatchedSubscription:
            packed = [topic if topic != base_topic(topic) else topic + TRANSPORT_SUFFIXES[is_depth] for topic in topics]
            topics = packed if settings.compressed else topics + packed
            kinds = IMAGES if topics[0] == base_topic(topics[0]) else IMAGES[::-1]
            return MatchedSubscription(node, kinds, topics, partial(self._add, is_depth=is_depth))

        colours, depths = map(candidates, ("color_topic", "depth_topic"), DRIVERS[settings.driver])
        self._colour, self._depth = images(colours, False), images(depths, True)
        infos = candidates("camera_info_topic", [settings.camera_info_topic])
        if settings.camera_info_topic == ForecasterSettings.camera_info_topic:
            infos = [*map(calibration_topic, colours), *infos]
        self._calibration = MatchedSubscription(node, CAMERA_INFO, infos, self._on_info, latched=True)

    def problem(self) -> str | None:
        """Name the input that has been missing since the last call, and the setting that fixes it."""
        colours, depths = (now - before for now, before in zip(self.pairer.received, self._counts, strict=True))
        self._counts = list(self.pairer.received)
        if colours and depths and self._info:
            return None
        if colours and depths:
            return f"waiting for {self._calibration.topic}; if it is the wrong topic, set camera_info_topic:="
        own, wanted = self._node.get_fully_qualified_name() + "/", {kind.replace("/", "/msg/") for kind in IMAGES}
        known = [
            t for t, kinds in self._node.get_topic_names_and_types() if wanted & {*kinds} and not t.startswith(own)
        ]
        images = [topic for topic in known if self._node.count_publishers(topic)]
        topic, setting = (self._depth.topic, "depth_topic") if colours else (self._colour.topic, "color_topic")
        effect = ", with no 3D forecasts until then" if colours else ""
        driver = next(
            (name for name, (topics, _) in DRIVERS.items() if {*map(self._node.scoped, topics)} & {*images}), None
        )
        fix = f"driver:={driver}" if driver and not self._colour.published else f"{setting}:="
        offered = ", ".join(images) or "none"
        return f"waiting for {topic}{effect}; if it is the wrong topic, set {fix} (image topics: {offered})"

    def _on_info(self, info: Any) -> None:
        self._info = info
        self._send_pair()

    def _on_depth_info(self, info: Any) -> None:
        self._depth_info = info

    def _add(self, image: Any, is_depth: bool) -> None:
        if is_depth:
            self._follow_depth_calibration()
        elif not self._depth.published:
            self._depth.match()
        if is_depth or self._depth.published:
            self._pair = self.pairer.add(stamp_of(image), image, is_depth) or self._pair
            self._send_pair()
        elif self.pairer.advances(stamp_of(image), is_depth):
            self._send(Capture(image))

    def _follow_depth_calibration(self) -> None:
        topics = [calibration_topic(self._depth.topic)]
        if self._depth_calibration is None:
            self._depth_calibration = MatchedSubscription(
                self._node, CAMERA_INFO, topics, self._on_depth_info, latched=True
            )
        elif [self._depth_calibration.topic] != topics:
            self._depth_info = None
            self._depth_calibration.follow(topics)

    def _send_pair(self) -> None:
        """The first pair may have to wait for its calibration."""
        if self._pair and self._info:
            self._send(Capture(self._pair.colour, self._pair.depth, self._info, self._depth_info, self._tree))

    def _send(self, capture: Capture) -> None:
        self._pair = None
        self.delivered += 1
        self._deliver(capture)
