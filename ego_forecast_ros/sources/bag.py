"""Read frames from a ROS 1 or ROS 2 bag, without ROS."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.settings import BagTopics, CameraSettings
from ego_forecast_ros.sources.images import COLOUR_ENCODINGS, DEPTH_ENCODINGS, decode_frame, stamp_of
from ego_forecast_ros.sources.pairing import Pairer
from ego_forecast_ros.sources.realsense import read_realsense

IMAGE, COMPRESSED, CAMERA_INFO = (f"sensor_msgs/msg/{name}" for name in ("Image", "CompressedImage", "CameraInfo"))
log = logging.getLogger(__name__)


def read_bag(path: Path, topics: BagTopics) -> Iterator[Frame]:
    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_JAZZY)) as reader:
            if "/file_version" not in reader.topics:
                yield from _read_frames(reader, _choose_topics(reader, topics), str(path))
                return
    except EgoForecastError:
        raise
    except Exception as error:  # damage surfaces as the error of whichever decoder meets it
        raise EgoForecastError(f"cannot read the bag {path}: {error}") from error
    yield from read_realsense(
        CameraSettings(playback=str(path))
    )  # the SDK's own layout, whose depth only the SDK can align


def _read_frames(reader: AnyReader, topics: BagTopics, name: str) -> Iterator[Frame]:
    pairer: Pairer[Any] = Pairer()
    info = next(_messages(reader, topics.camera_info_topic))[1] if topics.depth_topic else None
    for topic, message in _messages(reader, topics.color_topic, topics.depth_topic, topics.camera_info_topic):
        if topic == topics.camera_info_topic:
            info = message
        elif not topics.depth_topic:
            if pairer.advances(stamp_of(message), is_depth=False):
                yield decode_frame(message)
        elif pair := pairer.add(stamp_of(message), message, topic == topics.depth_topic):
            yield decode_frame(pair.colour, pair.depth, info)
    if topics.depth_topic:
        pairer.report(name)


def _messages(reader: AnyReader, *topics: str) -> Iterator[tuple[str, Any]]:
    for connection, _, data in reader.messages([c for c in reader.connections if c.topic in topics]):
        yield connection.topic, reader.deserialize(data, connection.msgtype)


def _choose_topics(reader: AnyReader, named: BagTopics) -> BagTopics:
    """Tell the streams apart by their first messages, preferring those that share the colour image's frame."""
    colours, depths, infos, packed_depths = {}, {}, {}, []
    for topic, about in reader.topics.items():
        if about.msgtype in (IMAGE, COMPRESSED, CAMERA_INFO) and about.msgcount:
            first = next(_messages(reader, topic))[1]
            if about.msgtype == CAMERA_INFO:
                infos[topic] = first.header.frame_id
            elif about.msgtype == COMPRESSED and any(word in first.format for word in ("Depth", *DEPTH_ENCODINGS)):
                packed_depths.append(topic)
            elif about.msgtype == COMPRESSED or first.encoding in COLOUR_ENCODINGS:
                colours[topic] = first.header.frame_id
            elif first.encoding in DEPTH_ENCODINGS:
                depths[topic] = first.header.frame_id
    originals = [topic for topic in colours if topic.removesuffix("/compressed") not in colours.keys() - {topic}]
    colour = _pick("color_topic", named.color_topic, list(colours), originals)
    if not depths and not named.depth_topic:
        if packed_depths:
            log.warning("compressed depth is not read (%s); forecasting from colour alone", ", ".join(packed_depths))
        return BagTopics(colour)
    registered = [topic for topic, frame_id in depths.items() if frame_id == colours[colour]]
    sibling = colour.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"
    matching = [sibling] if sibling in infos else [t for t, frame_id in infos.items() if frame_id == colours[colour]]
    return BagTopics(
        colour,
        _pick("depth_topic", named.depth_topic, list(depths), registered),
        _pick("camera_info_topic", named.camera_info_topic, list(infos), matching),
    )


def _pick(setting: str, named: str, candidates: list[str], preferred: list[str]) -> str:
    choices = [topic for topic in candidates if topic == named] if named else preferred or candidates
    if len(choices) == 1:
        return choices[0]
    if not candidates:
        raise EgoForecastError(f"the bag has no topic that can serve as {setting}")
    flags = " or ".join(f"--{setting.replace('_', '-')} {topic}" for topic in candidates)
    problem = f"{named} cannot serve as {setting}" if named else f"the bag has several candidates for {setting}"
    raise EgoForecastError(f"{problem}; use {flags} (in ROS, {setting}:=...)")
