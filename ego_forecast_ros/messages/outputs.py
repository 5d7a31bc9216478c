"""Turn results into messages. All but `trajectories` are built only while they are wanted."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np

from ego_forecast_ros.drawing.overlay import draw_overlay, draw_stale
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.head.marker import Marker
from ego_forecast_ros.images.sampling import to_bytes
from ego_forecast_ros.messages import build
from ego_forecast_ros.messages.cloud import SHAPE, pack_points
from ego_forecast_ros.messages.markers import Drawer
from ego_forecast_ros.messages.points import scene_points
from ego_forecast_ros.messages.zones import zones_message
from ego_forecast_ros.result import Result, Tracking
from ego_forecast_ros.support.timing import NS_PER_S, Throttle
from ego_forecast_ros.trajectories.types import HAND_NAMES, TrackState, Trajectories
from ego_forecast_ros.workspace.zones import Workspace, ZoneReport

FUTURE_MASK_NAMES = ("short", "middle", "long")
KINDS = {
    "trajectories": "sensor_msgs/PointCloud2",
    "odom": "nav_msgs/Odometry",
    "markers": "visualization_msgs/MarkerArray",
    "points": "sensor_msgs/PointCloud2",
    "overlay": "sensor_msgs/Image",
    "zones": "diagnostic_msgs/DiagnosticArray",
    **{f"{hand}/path": "nav_msgs/Path" for hand in HAND_NAMES},
    **{f"masks/{name}/image": "sensor_msgs/Image" for name in ("current", *FUTURE_MASK_NAMES)},
    **{f"masks/{name}/camera_info": "sensor_msgs/CameraInfo" for name in ("current", *FUTURE_MASK_NAMES)},
}
NEED_FUTURE_MASKS = (
    "overlay",
    *(f"masks/{name}/{part}" for name in FUTURE_MASK_NAMES for part in ("image", "camera_info")),
)
LABEL_COLOURS = np.zeros((256, 1, 3), np.uint8)
LABEL_COLOURS[1:3, 0] = (0, 0, 255), (255, 255, 0)
POINTS_PERIOD_NS = NS_PER_S // 11


class Sink(Protocol):
    def wanted(self, topic: str) -> bool: ...

    def send(self, topic: str, message: Any) -> None: ...


class Place(NamedTuple):
    """When a result is from, and the names of its frames."""

    stamp_ns: int
    world: str
    odom: str
    optical: str

    @staticmethod
    def of(tracking: Tracking, marker: Marker | None, odom: str, optical: str) -> "Place":
        """Nothing bears the robot's frame until a marker has anchored it."""
        world = marker.frame if marker and tracking.world_T_camera is not None else odom
        return Place(tracking.stamp_ns, world, odom, optical)


class Outputs:
    """The tracking, the masks, the drawings and the overlay may each be sent from a thread of their own."""

    def __init__(self, messages: build.Messages, sink: Sink, workspace: Workspace | None = None) -> None:
        self._messages, self._sink = messages, sink
        self._workspace = workspace
        self._drawer = Drawer(messages, workspace.zones if workspace else [])
        self._points_due = Throttle(POINTS_PERIOD_NS)
        self._overlay: np.ndarray | None = None

    def send_tracking(self, place: Place, frame: Frame, tracking: Tracking) -> None:
        pixels = np.concatenate([tracking.palms_px[:, None], tracking.future_palms_px], 1)
        self._send_forecast(place, tracking.trajectories, tracking.palms_m, pixels)
        self._send_zones(place, tracking.zones)
        if odometry := tracking.odometry:
            head = partial(self._messages.header, place.stamp_ns, place.odom)
            self._offer("odom", lambda: self._messages.odometry(head(), place.optical, odometry))
        self._send_mask("current", place, frame, tracking.hand_mask, _paint_labels)

    def send_masks(self, place: Place, frame: Frame, result: Result) -> None:
        for name, probabilities in zip(FUTURE_MASK_NAMES, result.future_masks, strict=True):
            if not np.isnan(probabilities.flat[0]):  # a model may lack a horizon
                self._send_mask(name, place, frame, probabilities, _paint_probabilities)

    def send_drawings(self, place: Place, frame: Frame | None, tracking: Tracking | None) -> None:
        """Without a frame, replace them with the word that the input is stale."""
        head = self._messages.header(place.stamp_ns, place.world)
        self._offer("markers", lambda: self._drawer.draw(head, tracking))
        pose = tracking.world_T_camera if tracking else None
        if pose is None or self._points_due.allows(place.stamp_ns):
            self._offer("points", lambda: self._messages.cloud(head, scene_points(frame, pose)))

    def send_overlay(self, place: Place, frame: Frame | None, result: Result | None) -> None:
        """Without a frame, blank the overlay and say that it is stale."""
        last = self._overlay
        self._overlay = draw_overlay(frame, result) if frame and result else None
        picture = self._overlay if frame or last is None else draw_stale(last)
        if picture is not None:
            self._offer(
                "overlay", lambda: self._messages.image(self._messages.header(place.stamp_ns, place.optical), picture)
            )

    def withdraw(self, place: Place) -> None:
        """Replace the last forecast with the word that there is none."""
        stale = Trajectories((TrackState.STALE,) * 2)
        self._send_forecast(place, stale, np.full((2, 3), np.nan), np.full((*SHAPE, 2), np.nan))

    def send_unknown_zones(self, place: Place) -> None:
        self._send_zones(place, ZoneReport.unknown(len(self._workspace.zones)) if self._workspace else None)

    def _send_forecast(self, place: Place, ahead: Trajectories, palms_m: np.ndarray, pixels: np.ndarray) -> None:
        head = self._messages.header(place.stamp_ns, place.world)
        self._sink.send("trajectories", self._messages.cloud(head, pack_points(ahead, palms_m, pixels)))
        for hand, positions_m in zip(HAND_NAMES, ahead.positions_m, strict=True):
            self._offer(f"{hand}/path", partial(self._messages.path, head, positions_m, ahead.offsets_s))

    def _send_zones(self, place: Place, report: ZoneReport | None) -> None:
        if self._workspace and report:
            header = self._messages.header(place.stamp_ns, place.world)
            self._sink.send("zones", zones_message(self._messages, header, self._workspace, report))

    def _send_mask(
        self, name: str, place: Place, frame: Frame, mask: np.ndarray, paint: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        messages, size = self._messages, (mask.shape[-1], mask.shape[-2])
        head = partial(messages.header, place.stamp_ns, place.optical)
        self._offer(f"masks/{name}/image", lambda: messages.image(head(), paint(mask)))
        self._offer(
            f"masks/{name}/camera_info",
            lambda: messages.camera_info(head(), frame.intrinsics and frame.intrinsics.resized(frame.size, size), size),
        )

    def _offer(self, topic: str, make: Callable[[], Any]) -> None:
        if self._sink.wanted(topic):
            self._sink.send(topic, make())


def _paint_labels(labels: np.ndarray) -> np.ndarray:
    return cv2.applyColorMap(labels, LABEL_COLOURS)


def _paint_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """The left hand in the blue channel; the right in red and green, which shows as yellow."""
    return to_bytes(probabilities)[[1, 1, 0]].transpose(1, 2, 0)
