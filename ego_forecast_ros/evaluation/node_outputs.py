"""Read a live run back from a bag of the forecaster node's output topics."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.frame_record import HAND_LABELS, STALE, FrameRecord, masks_on_grid
from ego_forecast_ros.geometry.camera import Intrinsics, normalise_px
from ego_forecast_ros.masks.head_motion import resize_maps
from ego_forecast_ros.messages.cloud import covariances_of, points_from_cloud, positions_of
from ego_forecast_ros.messages.images import decode_colour, decode_intrinsics, frame_of, stamp_of
from ego_forecast_ros.messages.outputs import FUTURE_MASK_NAMES
from ego_forecast_ros.messages.poses import decode_pose
from ego_forecast_ros.networks.shapes import GRID_SIZE
from ego_forecast_ros.recordings.bags.reader import Log
from ego_forecast_ros.support.timing import MAX_GAP_S, NS_PER_S, is_contiguous
from ego_forecast_ros.trajectories.types import TrackState

# Topics, relative to the node.
TRAJECTORIES = "trajectories"
ODOMETRY = "odom"
CURRENT_MASK = "masks/current/image"
CURRENT_MASK_INFO = "masks/current/camera_info"
FUTURE_MASKS = tuple(f"masks/{name}/image" for name in FUTURE_MASK_NAMES)

HAND_CHANNELS = (2, 0)  # a mask image shows the left hand in blue and the right in red
MASK_DIMMING = 3  # the current mask stands in for the camera's picture, dimmed so that paths show on it
MAX_PENDING_STAMPS = 90  # a slow model's masks arrive within this many frames of their trajectories
MAX_DROPPED_NS = 60 * NS_PER_S  # a longer silence is a pause in the recording
RECENT_PERIODS = 31  # the camera's period is the median of this many
MIN_PERIOD_NS = NS_PER_S / 300  # bounds how many dropped frames a gap can stand for
MAX_LATENCY_MS = 10_000  # beyond this, the camera's clock is not the recorder's


@dataclass
class _FrameMessages:
    """The messages that carry one frame's stamp."""

    by_topic: dict[str, Any] = field(default_factory=dict)
    logged_ns: int = 0  # when the recorder received the trajectories


def node_prefixes(log: Log) -> list[str]:
    """The topic prefix of each forecaster node whose trajectories a bag holds."""
    clouds = [topic for topic, kind in log.types.items() if kind == "sensor_msgs/msg/PointCloud2"]
    return [topic.removesuffix(TRAJECTORIES) for topic in clouds if topic.endswith(f"/{TRAJECTORIES}")]


def read_node_outputs(log: Log, prefix: str) -> Iterator[FrameRecord]:
    """Frames that the node never answered appear as records without a forecast."""
    info_topic = prefix + CURRENT_MASK_INFO
    camera_info = log.first(info_topic) if info_topic in log.types else None
    groups = (group for group in _group_by_stamp(log, prefix) if TRAJECTORIES in group.by_topic)
    records = (_decode(group, camera_info) for group in groups)
    yield from _with_dropped_frames(_without_withdrawals(records))


def _group_by_stamp(log: Log, prefix: str) -> Iterator[_FrameMessages]:
    names = (CURRENT_MASK, TRAJECTORIES, ODOMETRY, *FUTURE_MASKS)
    pending: dict[int, _FrameMessages] = {}
    for topic, logged_ns, message in log.messages(*(prefix + name for name in names)):
        name = topic.removeprefix(prefix)
        group = pending.setdefault(stamp_of(message), _FrameMessages())
        group.by_topic[name] = message
        if name == TRAJECTORIES:
            group.logged_ns = logged_ns
        if len(pending) > MAX_PENDING_STAMPS:
            oldest_ns = next(iter(pending))
            yield pending.pop(oldest_ns)
    yield from pending.values()


def _without_withdrawals(records: Iterable[FrameRecord]) -> Iterator[FrameRecord]:
    """A node that gets no frames sends one stale message, which is no frame. Repeated images give a stream of them."""
    previous_stale_ns = None
    for record in records:
        is_stale = STALE in record.states
        if not is_stale or is_contiguous(previous_stale_ns, record.stamp_ns):
            yield record
        previous_stale_ns = record.stamp_ns if is_stale else None


def _with_dropped_frames(records: Iterable[FrameRecord]) -> Iterator[FrameRecord]:
    """Fill each gap with empty records, at the camera's recent rate."""
    periods_ns: deque[int] = deque(maxlen=RECENT_PERIODS)
    previous_ns = None
    for record in records:
        gap_ns = 0 if previous_ns is None else record.stamp_ns - previous_ns
        if 0 < gap_ns < MAX_DROPPED_NS:
            period_ns = max(median(periods_ns or [gap_ns]), MIN_PERIOD_NS)
            periods_ns.append(min(gap_ns, round(MAX_GAP_S * NS_PER_S)))
            periods = round(gap_ns / period_ns)
            for age in range(periods - 1, 0, -1):
                yield FrameRecord(record.stamp_ns - gap_ns * age // periods, world_frame=record.world_frame)
        previous_ns = record.stamp_ns
        yield record


def _decode(group: _FrameMessages, camera_info: Any) -> FrameRecord:
    messages = group.by_topic
    cloud = messages[TRAJECTORIES]
    points = points_from_cloud(cloud)
    record = FrameRecord(
        stamp_ns=stamp_of(cloud),
        states=tuple(TrackState(state).label for state in points["state"][:, 0]),
        paths_m=positions_of(points),
        covariances_m2=covariances_of(points[:, 1:]),
        world_frame=frame_of(cloud),
    )
    latency_ms = (group.logged_ns - record.stamp_ns) / 1e6
    if 0 < latency_ms < MAX_LATENCY_MS:
        record.stages_ms = {"image to recorder": latency_ms}
    if STALE in record.states:
        return record
    if ODOMETRY in messages and frame_of(messages[ODOMETRY]) == record.world_frame:
        camera = decode_pose(messages[ODOMETRY])
        record.world_T_camera = camera.pose if camera else None
    if CURRENT_MASK in messages:
        rgb = decode_colour(messages[CURRENT_MASK])
        size = rgb.shape[1], rgb.shape[0]
        record.masks = masks_on_grid(_hand_labels(rgb))
        record.paths_in_image = normalise_px(np.stack([points["u"], points["v"]], -1), size)
        record.set_picture(rgb // MASK_DIMMING, _intrinsics(camera_info, size))
    for horizon, topic in enumerate(FUTURE_MASKS):
        if topic in messages:
            either_hand = decode_colour(messages[topic])[..., HAND_CHANNELS].sum(2) / 255
            record.future_masks[horizon] = resize_maps(either_hand, GRID_SIZE)
    return record


def _hand_labels(rgb: np.ndarray) -> np.ndarray:
    labels = np.zeros(rgb.shape[:2], np.uint8)
    for label, channel in zip(HAND_LABELS, HAND_CHANNELS, strict=True):
        labels[rgb[..., channel] == 255] = label
    return labels


def _intrinsics(camera_info: Any, size: tuple[int, int]) -> Intrinsics | None:
    if camera_info is None:
        return None
    try:
        return decode_intrinsics(camera_info, size)
    except EgoForecastError:  # the node ran on colour alone, without a calibration
        return None
