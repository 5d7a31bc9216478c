"""Turn results into messages. All but `trajectories` and `zones` are built only while they are wanted."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import cv2
import numpy as np

from ego_forecast_ros.drawing.overlay import draw_overlay, draw_stale
from ego_forecast_ros.errors import NoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.head.marker import Marker
from ego_forecast_ros.images.sampling import to_bytes
from ego_forecast_ros.messages import build
from ego_forecast_ros.messages.client import interpolate_hand
from ego_forecast_ros.messages.cloud import SHAPE, pack_points
from ego_forecast_ros.messages.markers import Drawer
from ego_forecast_ros.messages.occupancy import OCCUPANCY, Obstacles
from ego_forecast_ros.messages.palms import palm_pose, palm_velocity
from ego_forecast_ros.messages.points import scene_points
from ego_forecast_ros.messages.sink import Sink
from ego_forecast_ros.messages.zones import zones_message
from ego_forecast_ros.result import Result, Tracking
from ego_forecast_ros.settings import RobotSettings
from ego_forecast_ros.support.timing import NS_PER_S, Throttle
from ego_forecast_ros.trajectories.types import HAND_NAMES, TrackState, Trajectories
from ego_forecast_ros.workspace.speed import SpeedScale
from ego_forecast_ros.workspace.zones import Workspace, ZoneReport

FUTURE_MASK_NAMES = ("short", "middle", "long")
MASK_NAMES = ("current", *FUTURE_MASK_NAMES)
PALM_TOPICS = {"pose": palm_pose, "velocity": palm_velocity}
# Each topic, relative to the node's name, and its message type.
KINDS = {
    "trajectories": "sensor_msgs/PointCloud2",
    "odom": "nav_msgs/Odometry",
    "markers": "visualization_msgs/MarkerArray",
    "points": "sensor_msgs/PointCloud2",
    "overlay": "sensor_msgs/Image",
    "zones": "diagnostic_msgs/DiagnosticArray",
    "speed_scale": "std_msgs/Float64",
    OCCUPANCY: "sensor_msgs/PointCloud2",
    **{f"{hand}/pose": "geometry_msgs/PoseWithCovarianceStamped" for hand in HAND_NAMES},
    **{f"{hand}/velocity": "geometry_msgs/TwistStamped" for hand in HAND_NAMES},
    **{f"{hand}/path": "nav_msgs/Path" for hand in HAND_NAMES},
    **{f"masks/{name}/image": "sensor_msgs/Image" for name in MASK_NAMES},
    **{f"masks/{name}/camera_info": "sensor_msgs/CameraInfo" for name in MASK_NAMES},
}
DRAWING_TOPICS = ("markers", "points")
FUTURE_MASK_TOPICS = (
    "overlay",
    *(f"masks/{name}/image" for name in FUTURE_MASK_NAMES),
    *(f"masks/{name}/camera_info" for name in FUTURE_MASK_NAMES),
)
POINTS_PERIOD_NS = NS_PER_S // 11  # a little under 0.1 s, so that every third frame at 30 Hz passes despite jitter

# A colour map from a mask's labels to RGB.
LABEL_COLOURS = np.zeros((256, 1, 3), np.uint8)
LABEL_COLOURS[1] = (0, 0, 255)  # left is blue
LABEL_COLOURS[2] = (255, 255, 0)  # right is yellow
HAND_OF_CHANNEL = [1, 1, 0]  # the same colours: the right hand in red and green, the left in blue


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
    """Tracking, obstacles, masks, drawings and the overlay may each be sent from a thread of their own."""

    def __init__(
        self,
        messages: build.Messages,
        sink: Sink,
        workspace: Workspace | None = None,
        settings: RobotSettings | None = None,
        namespace: str = "",
    ) -> None:
        self._messages = messages
        self._sink = sink
        self._settings = settings or RobotSettings()
        self._obstacles = Obstacles(messages, sink, self._settings.look_ahead_s, namespace)
        self._last_overlay: np.ndarray | None = None
        self.watch(workspace)

    def watch(self, workspace: Workspace | None) -> None:
        """Take other zones. The speed scale starts again from 0."""
        self._workspace = workspace
        self._obstacles.watch(workspace)
        self._speed = SpeedScale(self._settings)
        self.forget_drawings()

    def send_tracking(self, place: Place, frame: Frame | None, tracking: Tracking) -> None:
        """Send the first half of a step, the most urgent topics first. Tracked hands have no frame."""
        palms_px = np.concatenate([tracking.palms_px[:, None], tracking.future_palms_px], axis=1)
        points = pack_points(tracking.trajectories, tracking.palms_m, palms_px)
        self._send_trajectories(place, points)
        self._send_zones(place, tracking.zones)
        if not tracking.trajectories.faults:
            self._send_palms(place, points)
        self._send_paths(place, tracking.trajectories)
        if tracking.odometry and self._sink.wanted("odom"):
            header = self._messages.header(place.stamp_ns, place.odom)
            self._sink.send("odom", self._messages.odometry(header, place.optical, tracking.odometry))
        if frame:
            self._send_mask("current", place, frame, tracking.hand_mask, _paint_labels)

    def send_obstacles(self, place: Place, tracking: Tracking | None) -> None:
        """Send the wearer to Nav2 and MoveIt. Without `tracking`, the wearer is lost."""
        if tracking:
            self._obstacles.send(self._world_header(place), tracking)
        else:
            self._obstacles.send_lost()

    def send_masks(self, place: Place, frame: Frame, result: Result) -> None:
        for name, probabilities in zip(FUTURE_MASK_NAMES, result.future_masks, strict=True):
            model_has_horizon = not np.isnan(probabilities.flat[0])
            if model_has_horizon:
                self._send_mask(name, place, frame, probabilities, _paint_probabilities)

    def send_drawings(self, place: Place, frame: Frame | None, tracking: Tracking | None) -> None:
        """Send RViz's markers and points. Without `tracking`, they say that the input is stale."""
        if self._sink.wanted("markers"):
            self._sink.send("markers", self._drawer.draw(self._world_header(place), tracking))
        pose = tracking.world_T_camera if tracking else None
        points_are_due = pose is None or self._points_throttle.allows(place.stamp_ns)
        if points_are_due and self._sink.wanted("points"):
            self._sink.send("points", self._messages.cloud(self._world_header(place), scene_points(frame, pose)))

    def forget_drawings(self) -> None:
        """Forget the trails and the camera's last place, as when the world's frame moves."""
        self._drawer = Drawer(self._messages, self._workspace)
        self._points_throttle = Throttle(POINTS_PERIOD_NS)

    def send_overlay(self, place: Place, frame: Frame, result: Result) -> None:
        self._last_overlay = draw_overlay(frame, result)
        self._send_image("overlay", place, self._last_overlay)

    def send_blank_overlay(self, place: Place) -> None:
        """Replace the last overlay, if there is one, with a blank that says that the input is stale."""
        if self._last_overlay is not None:
            self._send_image("overlay", place, draw_stale(self._last_overlay))
            self._last_overlay = None

    def send_stale_trajectories(self, place: Place) -> None:
        """Replace the last forecast with a message that says that there is none."""
        stale = Trajectories((TrackState.STALE, TrackState.STALE))
        no_palms_m = np.full((len(HAND_NAMES), 3), np.nan)
        no_palms_px = np.full((*SHAPE, 2), np.nan)
        self._send_trajectories(place, pack_points(stale, no_palms_m, no_palms_px))
        self._send_paths(place, stale)

    def send_unknown_zones(self, place: Place) -> None:
        self._send_zones(place, ZoneReport.unknown(len(self._workspace.zones)) if self._workspace else None)

    def _send_trajectories(self, place: Place, points: np.ndarray) -> None:
        self._sink.send("trajectories", self._messages.cloud(self._world_header(place), points))

    def _send_palms(self, place: Place, points: np.ndarray) -> None:
        """A palm without a forecast so far ahead is silent, because a controller would act on a NaN."""
        for hand, hand_points in zip(HAND_NAMES, points, strict=True):
            wanted = [name for name in PALM_TOPICS if self._sink.wanted(f"{hand}/{name}")]
            if not wanted:
                continue
            with suppress(NoForecastError):
                palm = interpolate_hand(hand_points, self._settings.look_ahead_s, place.world)
                for name in wanted:
                    message = PALM_TOPICS[name](self._messages, self._world_header(place), palm)
                    self._sink.send(f"{hand}/{name}", message)

    def _send_paths(self, place: Place, trajectories: Trajectories) -> None:
        for hand, positions_m in zip(HAND_NAMES, trajectories.positions_m, strict=True):
            topic = f"{hand}/path"
            if self._sink.wanted(topic):
                path = self._messages.path(self._world_header(place), positions_m, trajectories.offsets_s)
                self._sink.send(topic, path)

    def _send_zones(self, place: Place, report: ZoneReport | None) -> None:
        scale = self._speed.step(place.stamp_ns, report)
        if self._sink.wanted("speed_scale"):
            self._sink.send("speed_scale", self._messages.number(scale))
        if self._workspace and report:
            self._sink.send("zones", zones_message(self._messages, self._world_header(place), self._workspace, report))

    def _send_mask(
        self, name: str, place: Place, frame: Frame, mask: np.ndarray, paint: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        image_topic = f"masks/{name}/image"
        if self._sink.wanted(image_topic):
            self._send_image(image_topic, place, paint(mask))

        info_topic = f"masks/{name}/camera_info"
        if self._sink.wanted(info_topic):
            size = (mask.shape[-1], mask.shape[-2])
            intrinsics = frame.intrinsics.resized(frame.size, size) if frame.intrinsics else None
            self._sink.send(info_topic, self._messages.camera_info(self._optical_header(place), intrinsics, size))

    def _send_image(self, topic: str, place: Place, rgb: np.ndarray) -> None:
        self._sink.send(topic, self._messages.image(self._optical_header(place), rgb))

    def _world_header(self, place: Place) -> Any:
        return self._messages.header(place.stamp_ns, place.world)

    def _optical_header(self, place: Place) -> Any:
        return self._messages.header(place.stamp_ns, place.optical)


def _paint_labels(labels: np.ndarray) -> np.ndarray:
    return cv2.applyColorMap(labels, LABEL_COLOURS)


def _paint_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """From (2, h, w), left hand then right, to RGB."""
    return to_bytes(probabilities)[HAND_OF_CHANNEL].transpose(1, 2, 0)
