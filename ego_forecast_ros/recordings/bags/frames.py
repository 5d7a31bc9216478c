"""Read frames from a ROS 1 or ROS 2 bag, without ROS."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.tree import FrameTree
from ego_forecast_ros.images.raw import COLOUR_ENCODINGS
from ego_forecast_ros.messages.frames import base_topic, calibration_topic, decode_frame
from ego_forecast_ros.messages.images import frame_of, is_depth, stamp_of
from ego_forecast_ros.recordings.bags.reader import Log, open_log
from ego_forecast_ros.recordings.bags.storage import storage_files
from ego_forecast_ros.recordings.pairing import Pairer
from ego_forecast_ros.recordings.realsense import read_realsense
from ego_forecast_ros.recordings.report import Report
from ego_forecast_ros.settings import BagTopics, CameraSettings

IMAGE, COMPRESSED, CAMERA_INFO = (f"sensor_msgs/msg/{name}" for name in ("Image", "CompressedImage", "CameraInfo"))
OWN_OUTPUTS = ("/overlay", *(f"/masks/{name}/image" for name in ("current", "short", "middle", "long")))


def read_bag(path: Path, topics: BagTopics, report: Report, start_ns: int = 0) -> Iterator[Frame]:
    """Frames less than `start_ns` after the first are passed over without being decoded."""
    with open_log(path, report) as log:
        if "/file_version" not in log.kinds:
            yield from _read_frames(log, _choose_topics(log, topics), report, start_ns)
            return
    # The SDK's own layout, whose depth units and extrinsics are in messages of its own.
    yield from read_realsense(CameraSettings(playback=str(storage_files(path)[0])))


def has_camera(log: Log) -> bool:
    return any(kind in (IMAGE, COMPRESSED) and not base_topic(t).endswith(OWN_OUTPUTS) for t, kind in log.kinds.items())


def _read_frames(log: Log, topics: BagTopics, report: Report, start_ns: int) -> Iterator[Frame]:
    pairer: Pairer[Any] = Pairer()
    tree, first_ns = FrameTree(), None
    calibrations = (topics.camera_info_topic, calibration_topic(topics.depth_topic)) if topics.depth_topic else ()
    infos = {topic: log.first(topic) for topic in calibrations if topic in log.kinds}
    for logged in log.messages(*(topic for topic in log.kinds if calibrations and topic.endswith("tf_static"))):
        tree.add_message(logged.message)
    for topic, _, message in log.messages(topics.color_topic, topics.depth_topic, *infos):
        if topic in infos:
            infos[topic] = message
            continue
        if not topics.depth_topic:
            parts = [message] if pairer.advances(stamp_of(message), is_depth=False) else []
        else:
            pair = pairer.add(stamp_of(message), message, topic == topics.depth_topic)
            parts = [pair.colour, pair.depth, *map(infos.get, calibrations), tree] if pair else []
        if parts and (first_ns is None or not 0 <= stamp_of(parts[0]) - first_ns < start_ns):
            for frame in report.attempt(decode_frame, *parts):
                first_ns = frame.stamp_ns if first_ns is None else first_ns
                yield frame
    pairer.finish(report)


def _choose_topics(log: Log, named: BagTopics) -> BagTopics:
    """Tell the streams apart by their first messages, preferring raw ones that share the colour image's frame."""
    colours, depths, infos = {}, {}, {}
    for topic, kind in log.kinds.items():
        if kind in (IMAGE, COMPRESSED, CAMERA_INFO):
            first = log.first(topic)
            if kind == CAMERA_INFO:
                infos[topic] = frame_of(first)
            elif is_depth(first):
                depths[topic] = frame_of(first)
            elif kind == COMPRESSED or first.encoding in COLOUR_ENCODINGS:
                colours[topic] = frame_of(first)
    from_cameras = [topic for topic in _originals(colours) if not base_topic(topic).endswith(OWN_OUTPUTS)]
    colour = _pick("color_topic", named.color_topic, list(colours), from_cameras)
    if not depths and not named.depth_topic:
        return BagTopics(colour)
    registered = [topic for topic in _originals(depths) if depths[topic] == colours[colour]]
    sibling = calibration_topic(colour)
    matching = [sibling] if sibling in infos else [t for t, frame_id in infos.items() if frame_id == colours[colour]]
    return BagTopics(
        colour,
        _pick("depth_topic", named.depth_topic, list(depths), registered or _originals(depths)),
        _pick("camera_info_topic", named.camera_info_topic, list(infos), matching),
    )


def _originals(topics: dict[str, str]) -> list[str]:
    """One topic for each stream: raw before `compressedDepth` before `compressed`."""
    best: dict[str, str] = {}
    for topic in sorted(topics, key=lambda topic: (topic != base_topic(topic), topic.endswith("/compressed"))):
        best.setdefault(base_topic(topic), topic)
    return list(best.values())


def _pick(setting: str, named: str, candidates: list[str], preferred: list[str]) -> str:
    choices = [topic for topic in candidates if topic == named] if named else preferred or candidates
    if len(choices) == 1:
        return choices[0]
    if not candidates:
        raise EgoForecastError(f"the bag has no topic that can serve as {setting}")
    flags = " or ".join(f"--{setting.replace('_', '-')} {topic}" for topic in candidates)
    problem = f"{named} cannot serve as {setting}" if named else f"the bag has several candidates for {setting}"
    raise EgoForecastError(f"{problem}; use {flags} (in ROS, {setting}:=...)")
