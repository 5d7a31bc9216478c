"""One frame's forecasts and facts, from the pipeline itself or from a bag of its output topics."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import Intrinsics, normalise_px
from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.masks.head_motion import resize_maps
from ego_forecast_ros.messages.cloud import covariances_of, points_from_cloud, positions_of
from ego_forecast_ros.messages.images import decode_colour, decode_intrinsics, frame_of, stamp_of
from ego_forecast_ros.messages.outputs import FUTURE_MASK_NAMES
from ego_forecast_ros.messages.poses import decode_pose
from ego_forecast_ros.networks.shapes import GRID_SIZE
from ego_forecast_ros.recordings.bags.reader import Log
from ego_forecast_ros.result import Result
from ego_forecast_ros.support.timing import FUTURE_STEPS, MAX_GAP_S, NS_PER_S
from ego_forecast_ros.trajectories.types import TrackState

PICTURE_WIDTH_PX = 320
DROPPED = "dropped"
SETTLING_MESSAGES = 90  # of trajectories; a slow model's masks arrive within them
MAX_DROPPED_S = 60  # a longer silence is a pause in the recording


def _unknown(*shape: int) -> Any:
    return lambda: np.full(shape, np.nan)


@dataclass(eq=False)
class Moment:
    """Paths hold the palm now and then its 30 steps. Image points are in shares of the image, from its centre."""

    stamp_ns: int
    reasons: tuple[str, ...] = (DROPPED,) * 2  # each hand's state, as a label
    paths_m: np.ndarray = field(default_factory=_unknown(2, 1 + FUTURE_STEPS, 3))
    covariances_m2: np.ndarray = field(default_factory=_unknown(2, FUTURE_STEPS, 3, 3))
    paths_in_image: np.ndarray = field(default_factory=_unknown(2, 1 + FUTURE_STEPS, 2))
    world: str = ""
    world_T_camera: np.ndarray | None = None
    masks: np.ndarray | None = None  # (2, 48, 64): each hand's share of each cell
    future_masks: np.ndarray = field(default_factory=_unknown(3, *GRID_SIZE[::-1]))  # of either hand
    picture: np.ndarray | None = None
    lens: Intrinsics | None = None  # of the picture
    stages_ms: dict[str, float] = field(default_factory=dict)
    # What outcomes are read from, where that is not the above.
    true_palms_m: np.ndarray | None = None
    true_masks: np.ndarray | None = None

    def set_picture(self, rgb: np.ndarray, lens: Intrinsics | None) -> None:
        size = PICTURE_WIDTH_PX, max(round(PICTURE_WIDTH_PX * len(rgb) / rgb.shape[1]), 1)
        self.picture, self.lens = shrink(rgb, size), lens and lens.resized((rgb.shape[1], len(rgb)), size)


def moment_of(frame: Frame, result: Result) -> Moment:
    ahead = result.trajectories
    palms_m = np.where(np.isnan(ahead.positions_m[:, 0]), np.nan, result.palms_m)  # as on the topic
    moment = Moment(
        frame.stamp_ns,
        tuple(state.label for state in ahead.states),
        np.concatenate([palms_m[:, None], ahead.positions_m], 1),
        ahead.covariances_m2,
        normalise_px(np.concatenate([result.palms_px[:, None], result.future_palms_px], 1), frame.size),
        world_T_camera=result.world_T_camera,
        masks=on_grid(result.hand_mask),
        future_masks=resize_maps(result.future_masks.sum(1), GRID_SIZE),
        stages_ms=result.stages_ms,
    )
    moment.set_picture(frame.rgb, frame.intrinsics)
    return moment


def on_grid(labels: np.ndarray) -> np.ndarray:
    """From labels at any size to each hand's share (2, 48, 64) of each cell."""
    fine = cv2.resize(labels, (4 * GRID_SIZE[0], 4 * GRID_SIZE[1]), interpolation=cv2.INTER_NEAREST_EXACT)
    return np.array([shrink((fine == label).astype(np.float32), GRID_SIZE) for label in (1, 2)])


def output_prefixes(log: Log) -> list[str]:
    """The forecaster nodes whose `trajectories` a bag holds."""
    clouds = (topic for topic, kind in log.kinds.items() if kind == "sensor_msgs/msg/PointCloud2")
    return [topic.removesuffix("trajectories") for topic in clouds if topic.endswith("/trajectories")]


def recorded_moments(log: Log, prefix: str) -> Iterator[Moment]:
    """Frames that the node never answered appear as moments without a forecast."""
    periods_ns: list[int] = []
    previous_ns = None
    for moment in _gather(log, prefix):
        gap_ns = 0 if previous_ns is None else moment.stamp_ns - previous_ns
        if 0 < gap_ns < MAX_DROPPED_S * NS_PER_S:
            period_ns = median(periods_ns or [gap_ns])
            periods_ns = [*periods_ns[-30:], min(gap_ns, round(MAX_GAP_S * NS_PER_S))]
            frames = round(gap_ns / max(period_ns, NS_PER_S / 300))
            yield from (
                Moment(moment.stamp_ns - gap_ns * n // frames, world=moment.world) for n in range(frames - 1, 0, -1)
            )
        previous_ns = moment.stamp_ns
        yield moment


def _gather(log: Log, prefix: str) -> Iterable[Moment]:
    current, names = (
        prefix + "masks/current/",
        ("trajectories", "odom", *(f"masks/{n}/image" for n in FUTURE_MASK_NAMES)),
    )
    info = log.first(current + "camera_info") if current + "camera_info" in log.kinds else None
    pending: dict[int, dict[str, Any]] = {}
    for topic, logged_ns, message in log.messages(current + "image", *(prefix + name for name in names)):
        parts = pending.setdefault(stamp_of(message), {})
        parts[topic.removeprefix(prefix)] = message
        if topic == prefix + "trajectories":
            parts["logged_ns"] = logged_ns
        if len(pending) > SETTLING_MESSAGES:
            yield from _from_messages(pending.pop(next(iter(pending))), info)
    for parts in pending.values():
        yield from _from_messages(parts, info)


def _from_messages(parts: dict[str, Any], info: Any) -> Iterator[Moment]:
    if "trajectories" not in parts:
        return
    cloud = parts["trajectories"]
    points = points_from_cloud(cloud)
    if TrackState.STALE in points["state"]:
        return
    reasons = tuple(TrackState(state).label for state in points["state"][:, 0])
    moment = Moment(
        stamp_of(cloud), reasons, positions_of(points), covariances_of(points[:, 1:]), world=frame_of(cloud)
    )
    if 0 < (latency_ms := (parts["logged_ns"] - moment.stamp_ns) / 1e6) < 10_000:  # else the clocks differ
        moment.stages_ms = {"image to recorder": latency_ms}
    if (odom := parts.get("odom")) and frame_of(odom) == moment.world and (camera := decode_pose(odom)):
        moment.world_T_camera = camera.pose
    if image := parts.get("masks/current/image"):
        rgb, size = decode_colour(image), (image.width, image.height)
        moment.masks = on_grid(rgb[..., 2] // 255 + rgb[..., 0] // 255 * 2)
        moment.paths_in_image = normalise_px(np.stack([points["u"], points["v"]], -1), size)
        try:
            moment.set_picture(rgb // 3, info and decode_intrinsics(info, size))
        except EgoForecastError:  # it ran on colour alone
            moment.set_picture(rgb // 3, None)
    for horizon, name in enumerate(FUTURE_MASK_NAMES):
        if image := parts.get(f"masks/{name}/image"):
            moment.future_masks[horizon] = resize_maps(decode_colour(image)[..., ::2].sum(2) / 255, GRID_SIZE)
    yield moment
