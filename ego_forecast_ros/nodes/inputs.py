"""Subscribe to a camera, and pair its messages for the pipeline to decode."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from ego_forecast_ros.images.depth_unit import DepthUnitError
from ego_forecast_ros.messages.build import ERROR, WARN
from ego_forecast_ros.messages.depth import DepthConverter
from ego_forecast_ros.messages.frames import TRANSPORT_SUFFIXES, base_topic, calibration_topic
from ego_forecast_ros.messages.images import (
    VIDEO_FIX,
    VIDEO_TYPES,
    channel_order_note,
    colour_refusal,
    encoding_of,
    info_for_topic,
    stamp_of,
)
from ego_forecast_ros.messages.stamps import Restamper
from ego_forecast_ros.nodes.base import BaseNode
from ego_forecast_ros.nodes.messages import graph_type_name
from ego_forecast_ros.nodes.problems import Problem
from ego_forecast_ros.nodes.subscription import MatchedSubscription
from ego_forecast_ros.nodes.transport import DISCOVERY_S
from ego_forecast_ros.recordings.pairing import Pair, Pairer
from ego_forecast_ros.settings import ForecasterSettings
from ego_forecast_ros.support.drivers import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC, DRIVERS
from ego_forecast_ros.support.faults import Cause

RAW_IMAGE = "sensor_msgs/Image"
COMPRESSED_IMAGE = "sensor_msgs/CompressedImage"
CAMERA_INFO = "sensor_msgs/CameraInfo"


class Capture(NamedTuple):
    """One frame's messages. All but the colour image are None while nothing publishes depth."""

    arrived_s: float  # by `time.monotonic`
    colour: Any
    depth: Any = None
    camera_info: Any = None
    depth_info: Any = None


class CameraInputs:
    """Runs in the executor's thread, and passes each capture to `deliver`."""

    def __init__(
        self, node: BaseNode, resources: ExitStack, settings: ForecasterSettings, deliver: Callable[[Capture], None]
    ) -> None:
        self._node = node
        self._resources = resources
        self._deliver = deliver
        self._started_s = time.monotonic()
        self._pairer: Pairer[Any] = Pairer()
        self._restamper = Restamper("arrival", self._note)
        self._depth_converter = DepthConverter(self._note)
        self._colour_encoding = ""
        self._refusal: Problem | None = None  # the latest since the last report
        self._waiting_pair: Pair[Any] | None = None
        self._paired_s = 0.0  # when it came
        self._camera_info = None
        self._depth_info = None
        self._delivered = 0
        self._checked_counts = self.counts()

        colour_presets, depth_presets = DRIVERS[settings.driver]
        colour_topics = self._candidates(settings.color_topic, COLOR_TOPIC, colour_presets)
        depth_topics = self._candidates(settings.depth_topic, DEPTH_TOPIC, depth_presets)
        info_topics = [settings.camera_info_topic]
        if settings.camera_info_topic == CAMERA_INFO_TOPIC:
            info_topics = [*map(calibration_topic, colour_topics), node.scoped(CAMERA_INFO_TOPIC)]

        colour_suffix, depth_suffix = TRANSPORT_SUFFIXES
        self._colour = self._subscribe_to_images(colour_topics, colour_suffix, settings.compressed, self._on_colour)
        self._depth = self._subscribe_to_images(depth_topics, depth_suffix, settings.compressed, self._on_depth)
        self._calibration = self._subscribe_to_calibration(info_topics, self._on_camera_info)
        self._depth_calibration: MatchedSubscription | None = None  # its topic depends on which depth topic is found

    def counts(self) -> dict[str, int]:
        colours, depths = self._pairer.received
        return {
            "frames_received": colours,
            "frames_unpaired": colours - self._delivered,
            "depth_received": depths,
            "depth_unpaired": depths - self._pairer.paired,
            "images_late": self._pairer.late,
            "rewinds": self._pairer.rewinds,
        }

    def take_problem(self) -> Problem | None:
        """Name the input that has been missing since the last call, and the setting that fixes it."""
        self._poll_calibrations()  # in case no image has come since they did
        counts = self.counts()
        added = {name: count - self._checked_counts[name] for name, count in counts.items()}
        self._checked_counts = counts
        problem = self._refusal or self._missing_input(added)
        self._refusal = None
        if problem and time.monotonic() - self._started_s < DISCOVERY_S:
            return problem._replace(logged=False)
        return problem

    def _on_colour(self, image: Any) -> None:
        self._check_encoding(image)
        self._restamp(image, is_depth=False)
        if not self._depth.published:
            self._depth.match()  # a driver that has just started must not lose its first frames' depth
        if self._depth.published:
            self._pair(image, is_depth=False)
        elif self._pairer.advances(stamp_of(image), is_depth=False):
            self._send(Capture(time.monotonic(), image))

    def _on_depth(self, image: Any) -> None:
        self._follow_depth_calibration()
        self._restamp(image, is_depth=True)
        self._pair(image, is_depth=True)

    def _on_camera_info(self, info: Any) -> None:
        self._camera_info = info
        self._send_waiting_pair()

    def _on_depth_info(self, info: Any) -> None:
        self._depth_info = info

    def _note(self, text: str) -> None:
        self._node.get_logger().warning(text)

    def _check_encoding(self, colour: Any) -> None:
        """The pipeline rejects an unusable image too, but does not know its topic."""
        refusal = colour_refusal(colour, self._colour.topic)
        if refusal:
            self._refusal = Problem(ERROR, "encoding", refusal)
        if encoding_of(colour) != self._colour_encoding:
            self._colour_encoding = encoding_of(colour)
            note = channel_order_note(colour, self._colour.topic)
            if note:
                self._note(note)

    def _restamp(self, image: Any, is_depth: bool) -> None:
        self._restamper.restamp(image, is_depth, self._node.get_clock().now().nanoseconds)

    def _poll_calibrations(self) -> None:
        if self._depth_calibration:
            self._depth_calibration.poll()
        self._calibration.poll()

    def _pair(self, image: Any, is_depth: bool) -> None:
        self._poll_calibrations()
        pair = self._pairer.add(stamp_of(image), image, is_depth)
        if pair:
            self._waiting_pair = pair
            self._paired_s = time.monotonic()
            self._send_waiting_pair()

    def _send_waiting_pair(self) -> None:
        """The first pair may have to wait for its calibration."""
        pair = self._waiting_pair
        if not (pair and self._camera_info):
            return
        try:
            depth = self._depth_converter.convert(pair.depth, self._depth.topic)
        except DepthUnitError as error:
            self._waiting_pair = None
            self._refusal = Problem(ERROR, "depth unit", str(error))
            return
        camera_info = info_for_topic(self._camera_info, self._colour.topic)
        depth_info = info_for_topic(self._depth_info, self._depth.topic)
        self._send(Capture(self._paired_s, pair.colour, depth, camera_info, depth_info))

    def _send(self, capture: Capture) -> None:
        self._waiting_pair = None
        self._delivered += 1
        self._deliver(capture)

    def _candidates(self, given: str, default: str, presets: Sequence[str]) -> list[str]:
        """The topic that the user named, or else the driver's, under the node's namespace."""
        return [given] if given != default else [self._node.scoped(topic) for topic in presets]

    def _subscribe_to_images(
        self, topics: list[str], suffix: str, only_compressed: bool, callback: Callable[[Any], None]
    ) -> MatchedSubscription:
        compressed_topics = [topic if _is_compressed(topic) else topic + suffix for topic in topics]
        topics = compressed_topics if only_compressed else topics + compressed_topics
        kinds = (COMPRESSED_IMAGE, RAW_IMAGE) if _is_compressed(topics[0]) else (RAW_IMAGE, COMPRESSED_IMAGE)
        return MatchedSubscription(self._node, self._resources, kinds, topics, callback)

    def _subscribe_to_calibration(self, topics: list[str], callback: Callable[[Any], None]) -> MatchedSubscription:
        """It is read when an image comes, which saves waking the executor for it."""
        return MatchedSubscription(
            self._node, self._resources, [CAMERA_INFO], topics, callback, latched=True, polled=True
        )

    def _follow_depth_calibration(self) -> None:
        topic = calibration_topic(self._depth.topic)
        if self._depth_calibration is None:
            self._depth_calibration = self._subscribe_to_calibration([topic], self._on_depth_info)
        elif self._depth_calibration.topic != topic:
            self._depth_info = None
            self._depth_calibration.follow([topic])

    def _missing_input(self, added: dict[str, int]) -> Problem | None:
        """`added` is how much each count has grown since the last report."""
        colours = added["frames_received"]
        if not colours:
            published = self._published_image_topics()
            driver = None if self._colour.published else self._driver_of(published)
            setting = f"driver:={driver}" if driver else "color_topic:="
            parts = [f"waiting for {self._colour.topic}", _advice(setting, published), *self._video_refusals()]
            return Problem(ERROR, Cause.STALE.value, "; ".join(parts))
        if not added["depth_received"]:
            advice = _advice("depth_topic:=", self._published_image_topics())
            message = f"waiting for {self._depth.topic}, with no 3D forecasts until then; {advice}"
            return Problem(WARN, Cause.NO_DEPTH.value, message)
        if not self._camera_info:
            message = f"waiting for {self._calibration.topic}; if it is the wrong topic, set camera_info_topic:="
            return Problem(ERROR, "no calibration", message)
        if added["frames_unpaired"] < colours:
            return None
        if added["images_late"] >= min(colours, added["depth_received"]):
            return Problem(ERROR, "unpaired", "the stamps do not advance; restart the camera or its driver")
        return Problem(ERROR, "unpaired", self._pairer.mismatch())

    def _video_refusals(self) -> list[str]:
        return [
            f"{topic} is video ({kind}); {VIDEO_FIX}"
            for topic, kinds in self._node.get_topic_names_and_types()
            for kind in kinds
            if kind.endswith(VIDEO_TYPES) and self._node.count_publishers(topic)
        ]

    def _published_image_topics(self) -> list[str]:
        """Those of other nodes."""
        own_prefix = self._node.get_fully_qualified_name() + "/"
        image_kinds = {graph_type_name(RAW_IMAGE), graph_type_name(COMPRESSED_IMAGE)}
        return [
            topic
            for topic, kinds in self._node.get_topic_names_and_types()
            if image_kinds.intersection(kinds)
            and not topic.startswith(own_prefix)
            and self._node.count_publishers(topic)
        ]

    def _driver_of(self, published: list[str]) -> str | None:
        for driver, (colour_topics, _) in DRIVERS.items():
            if any(self._node.scoped(topic) in published for topic in colour_topics):
                return driver
        return None


def _is_compressed(topic: str) -> bool:
    return topic != base_topic(topic)


def _advice(setting: str, published: list[str]) -> str:
    return f"if it is the wrong topic, set {setting} (image topics: {', '.join(published) or 'none'})"
