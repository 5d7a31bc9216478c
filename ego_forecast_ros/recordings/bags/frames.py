"""Read frames from a ROS 1 or ROS 2 bag, without ROS."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.tree import FrameTree
from ego_forecast_ros.head.locator import Locator
from ego_forecast_ros.messages.depth import DepthConverter
from ego_forecast_ros.messages.frames import calibration_topic, decode_frame
from ego_forecast_ros.messages.images import frame_of, info_for_topic, stamp_of
from ego_forecast_ros.messages.stamps import Restamper
from ego_forecast_ros.recordings.bags.locating import placed_without_tf
from ego_forecast_ros.recordings.bags.reader import Log, open_log
from ego_forecast_ros.recordings.bags.robot import RobotReplay
from ego_forecast_ros.recordings.bags.storage import storage_files
from ego_forecast_ros.recordings.bags.topics import choose_topics, is_camera_image
from ego_forecast_ros.recordings.pairing import Pairer
from ego_forecast_ros.recordings.realsense import read_realsense
from ego_forecast_ros.recordings.report import Report
from ego_forecast_ros.settings import OPTICAL_FRAME, BagTopics, CameraSettings

# Only the RealSense SDK writes this topic. Its recordings keep depth units and extrinsics in messages of its own.
REALSENSE_SDK_TOPIC = "/file_version"
STAMPS_EXAMINED = 10  # at the start of each topic, to tell whether its driver stamps at all

DecodeArguments = tuple[Any, ...]  # of `decode_frame`: the colour message comes first


def read_bag(
    path: Path, topics: BagTopics, report: Report, start_ns: int = 0, locator: Locator | None = None
) -> Iterator[Frame]:
    """Frames less than `start_ns` after the first are skipped without being decoded.

    A `locator` is given the bag's TF and poses, and places each frame.
    """
    with open_log(path, report) as log:
        if REALSENSE_SDK_TOPIC not in log.types:
            robot = RobotReplay(log, locator)
            yield from robot.placed(_read_frames(log, robot, choose_topics(log, topics, report), report, start_ns))
            return
    yield from placed_without_tf(read_realsense(CameraSettings(playback=str(storage_files(path)[0]))), locator)


def has_camera(log: Log) -> bool:
    return any(is_camera_image(topic, type_name) for topic, type_name in log.types.items())


def _read_frames(
    log: Log, robot: RobotReplay, topics: BagTopics, report: Report, start_ns: int
) -> Iterator[tuple[Frame, str]]:
    """Yield each frame with the name of its optical frame."""
    pairer: Pairer[Any] = Pairer()
    read_messages = _rgbd_messages if topics.depth_topic else _colour_messages
    depth_converter = DepthConverter(report.note)

    def decode(colour: Any, depth: Any = None, *calibration: Any) -> Frame:
        if depth is not None:
            depth = depth_converter.convert(depth, topics.depth_topic)
        return decode_frame(colour, depth, *calibration)

    first_ns = None
    for arguments in read_messages(log, robot, topics, pairer, _restamper(log, topics, report)):
        if first_ns is not None and 0 <= stamp_of(arguments[0]) - first_ns < start_ns:
            continue
        for frame in report.attempt(decode, *arguments):
            if first_ns is None:
                first_ns = frame.stamp_ns
            yield frame, frame_of(arguments[0]) or OPTICAL_FRAME
    pairer.finish(report)


def _restamper(log: Log, topics: BagTopics, report: Report) -> Restamper:
    restamper = Restamper("recording", report.note)
    for topic in (topics.color_topic, topics.depth_topic):
        stamps_ns = [stamp_of(logged.message) for logged in islice(log.messages(topic), STAMPS_EXAMINED)]
        if len(stamps_ns) > 1 and len(set(stamps_ns)) == 1:
            restamper.assume_unstamped()
    return restamper


def _colour_messages(
    _log: Log, robot: RobotReplay, topics: BagTopics, pairer: Pairer[Any], restamper: Restamper
) -> Iterator[DecodeArguments]:
    for _, logged_ns, message in robot.messages(topics.color_topic):
        restamper.restamp(message, is_depth=False, arrived_ns=logged_ns)
        if pairer.advances(stamp_of(message), is_depth=False):
            yield (message,)


def _rgbd_messages(
    log: Log, robot: RobotReplay, topics: BagTopics, pairer: Pairer[Any], restamper: Restamper
) -> Iterator[DecodeArguments]:
    """Yield each pair of images with the latest calibrations, or the first ones if none has come yet."""
    depth_info_topic = calibration_topic(topics.depth_topic)
    infos = {topic: log.first(topic) for topic in (topics.camera_info_topic, depth_info_topic)}
    tree = _static_transforms(log)
    for topic, logged_ns, message in robot.messages(topics.color_topic, topics.depth_topic, *infos):
        if topic in infos:
            infos[topic] = message
            continue
        is_depth = topic == topics.depth_topic
        restamper.restamp(message, is_depth, logged_ns)
        pair = pairer.add(stamp_of(message), message, is_depth)
        if pair:
            camera_info = info_for_topic(infos[topics.camera_info_topic], topics.color_topic)
            depth_info = info_for_topic(infos[depth_info_topic], topics.depth_topic)
            yield pair.colour, pair.depth, camera_info, depth_info, tree


def _static_transforms(log: Log) -> FrameTree:
    tree = FrameTree()
    topics = [topic for topic in log.types if topic.endswith("tf_static")]
    for logged in log.messages(*topics):
        tree.add_message(logged.message)
    return tree
