"""Choose a bag's colour, depth and calibration topics."""

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.images.raw import COLOUR_ENCODINGS
from ego_forecast_ros.messages.frames import base_topic, calibration_topic
from ego_forecast_ros.messages.images import frame_of, is_compressed, is_depth
from ego_forecast_ros.recordings.bags.reader import Log
from ego_forecast_ros.settings import BagTopics

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
CAMERA_INFO_TYPE = "sensor_msgs/msg/CameraInfo"
OWN_IMAGES = ("/overlay", *(f"/masks/{name}/image" for name in ("current", "short", "middle", "long")))
MAX_LISTED_TOPICS = 8  # in an error message


def is_camera_image(topic: str, type_name: str) -> bool:
    return type_name in IMAGE_TYPES and not _is_own_output(topic)


def choose_topics(log: Log, requested: BagTopics) -> BagTopics:
    """Fill in what the user has not named, preferring raw streams that are in the colour image's frame."""
    colours, depths, infos = _classify(log)
    from_cameras = [topic for topic in _best_transports(colours) if not _is_own_output(topic)]
    colour = _pick("color_topic", requested.color_topic, list(colours), from_cameras)
    if not depths and not requested.depth_topic:
        return BagTopics(colour)

    depth_streams = _best_transports(depths)
    registered = [topic for topic in depth_streams if depths[topic] == colours[colour]]
    depth = _pick("depth_topic", requested.depth_topic, list(depths), registered or depth_streams)

    if calibration_topic(colour) in infos:
        matching = [calibration_topic(colour)]
    else:
        matching = [topic for topic, frame_id in infos.items() if frame_id == colours[colour]]
    camera_info = _pick("camera_info_topic", requested.camera_info_topic, list(infos), matching)
    return BagTopics(colour, depth, camera_info)


def _classify(log: Log) -> tuple[dict[str, str], dict[str, str], dict[str, str]]:
    """Return the colour, depth and calibration topics, each with its TF frame, judged by their first messages."""
    colours = {}
    depths = {}
    infos = {}
    candidates = [topic for topic, type_name in log.types.items() if type_name in (*IMAGE_TYPES, CAMERA_INFO_TYPE)]
    for topic, _, message in log.first_messages(candidates):
        if log.types[topic] == CAMERA_INFO_TYPE:
            infos[topic] = frame_of(message)
        elif is_depth(message):
            depths[topic] = frame_of(message)
        elif is_compressed(message) or message.encoding in COLOUR_ENCODINGS:
            colours[topic] = frame_of(message)
    return colours, depths, infos


def _is_own_output(topic: str) -> bool:
    return base_topic(topic).endswith(OWN_IMAGES)


def _best_transports(topics: dict[str, str]) -> list[str]:
    """One topic for each stream: raw before `compressedDepth` before `compressed`."""

    def rank(topic: str) -> tuple[bool, bool]:
        return topic != base_topic(topic), topic.endswith("/compressed")

    best: dict[str, str] = {}
    for topic in sorted(topics, key=rank):
        best.setdefault(base_topic(topic), topic)
    return list(best.values())


def _pick(setting: str, requested: str, candidates: list[str], preferred: list[str]) -> str:
    """Return the requested topic, or else the only preferred one. Otherwise raise, listing the flags to use."""
    if not candidates:
        raise EgoForecastError(f"the bag has no topic that can serve as {setting}")
    if requested in candidates:
        return requested
    choices = preferred or candidates
    if not requested and len(choices) == 1:
        return choices[0]

    flag = "--" + setting.replace("_", "-")
    flags = " or ".join(f"{flag} {topic}" for topic in sorted(candidates)[:MAX_LISTED_TOPICS])
    if len(candidates) > MAX_LISTED_TOPICS:
        flags += f" or one of {len(candidates) - MAX_LISTED_TOPICS} more"
    problem = f"{requested} cannot serve as" if requested else "the bag has several candidates for"
    raise EgoForecastError(f"{problem} {setting}; use {flags} (in ROS, {setting}:=...)")
