"""Choose a bag's colour, depth and calibration topics."""

from dataclasses import dataclass, field
from typing import Any

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.images.raw import DEPTH_ENCODINGS
from ego_forecast_ros.messages.frames import base_topic, calibration_topic
from ego_forecast_ros.messages.images import (
    VIDEO_FIX,
    VIDEO_TYPES,
    channel_order_note,
    colour_refusal,
    encoding_of,
    frame_of,
    is_depth,
)
from ego_forecast_ros.recordings.bags.reader import Log
from ego_forecast_ros.recordings.report import Report
from ego_forecast_ros.settings import BagTopics

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
CAMERA_INFO_TYPE = "sensor_msgs/msg/CameraInfo"
OWN_IMAGES = ("/overlay", *(f"/masks/{name}/image" for name in ("current", "short", "middle", "long")))
MAX_LISTED_TOPICS = 8  # in an error message


@dataclass
class _Survey:
    """A bag's camera topics, judged by their first messages. The first three give each topic's TF frame."""

    colours: dict[str, str] = field(default_factory=dict)
    depths: dict[str, str] = field(default_factory=dict)
    infos: dict[str, str] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)  # why each other image or video topic cannot be used
    order_notes: dict[str, str] = field(default_factory=dict)  # for colour whose channel order is assumed


def is_camera_image(topic: str, type_name: str) -> bool:
    return type_name in IMAGE_TYPES and not _is_own_output(topic)


def choose_topics(log: Log, requested: BagTopics, report: Report) -> BagTopics:
    """Fill in what the user has not named, preferring raw streams that are in the colour image's frame."""
    survey = _survey(log)
    colour = _choose_colour(survey, requested.color_topic)
    if colour in survey.order_notes:
        report.note(survey.order_notes[colour])
    if requested.depth_topic in survey.refusals:
        raise EgoForecastError(survey.refusals[requested.depth_topic])
    if not survey.depths and not requested.depth_topic:
        for topic, refusal in survey.refusals.items():
            if _is_named_depth(topic):
                report.note(f"only colour is read, because {refusal}")
        return BagTopics(colour)

    colour_frame = survey.colours[colour]
    depth_streams = _best_transports(survey.depths)
    registered = [topic for topic in depth_streams if survey.depths[topic] == colour_frame]
    depth = _pick("depth_topic", requested.depth_topic, list(survey.depths), registered or depth_streams)

    if calibration_topic(colour) in survey.infos:
        matching = [calibration_topic(colour)]
    else:
        matching = [topic for topic, frame_id in survey.infos.items() if frame_id == colour_frame]
    camera_info = _pick("camera_info_topic", requested.camera_info_topic, list(survey.infos), matching)
    return BagTopics(colour, depth, camera_info)


def _choose_colour(survey: _Survey, requested: str) -> str:
    if requested in survey.refusals:
        raise EgoForecastError(survey.refusals[requested])
    from_cameras = [topic for topic in _best_transports(survey.colours) if not _is_own_output(topic)]
    if survey.refusals and not from_cameras and not requested:
        reasons = ". ".join(list(survey.refusals.values())[:MAX_LISTED_TOPICS])
        raise EgoForecastError(f"the bag has no topic that can serve as color_topic: {reasons}")
    with_stated_order = [topic for topic in from_cameras if topic not in survey.order_notes]
    return _pick("color_topic", requested, list(survey.colours), with_stated_order or from_cameras)


def _survey(log: Log) -> _Survey:
    survey = _Survey()
    candidates = [topic for topic, type_name in log.types.items() if type_name in (*IMAGE_TYPES, CAMERA_INFO_TYPE)]
    for topic, _, message in log.first_messages(candidates):
        if log.types[topic] == CAMERA_INFO_TYPE:
            survey.infos[topic] = frame_of(message)
        elif is_depth(message):
            survey.depths[topic] = frame_of(message)
        else:
            _add_other_image(survey, topic, message)
    for topic, type_name in log.types.items():
        if type_name.endswith(VIDEO_TYPES):
            survey.refusals[topic] = f"{topic} is video ({type_name}); {VIDEO_FIX}"
    return survey


def _add_other_image(survey: _Survey, topic: str, image: Any) -> None:
    refusal = colour_refusal(image, topic)
    if refusal is None:
        survey.colours[topic] = frame_of(image)
        note = channel_order_note(image, topic)
        if note:
            survey.order_notes[topic] = note
    elif _is_named_depth(topic):
        survey.refusals[topic] = f"{topic} is {encoding_of(image)!r}; depth must be one of {', '.join(DEPTH_ENCODINGS)}"
    elif not _is_own_output(topic):
        survey.refusals[topic] = refusal


def _is_named_depth(topic: str) -> bool:
    return "depth" in topic.lower()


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
