"""Every setting and its default, once. Launch files import this in ROS's own Python, so it needs no other package."""

from dataclasses import dataclass, field
from typing import Any

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.support.drivers import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC, DRIVERS

FORECASTER_NAME = "ego_forecast"
CAMERA_FRAME = "camera_link"
OPTICAL_FRAME = "camera_color_optical_frame"
ODOM_FRAME = "ego_odom"
ROBOT_BODY_FRAMES = ("base_link", "base_footprint")  # REP 105 and REP 120 fix these to a robot
NO_MOUNT = "0 0 0 0 0 0 1"  # the identity, as x y z qx qy qz qw

# The ranges that are accepted.
MIN_SIDE_PX = 32
MAX_SIDE_PX = 8192
MIN_FPS = 3  # any slower, and each frame would be stale before the next
MAX_FPS = 300
MIN_PLAYER_RATE = 0.01
MAX_PLAYER_RATE = 100
MAX_SCENE_S = 3600
MAX_LOOK_AHEAD_S = 1.0  # the forecasts' own horizon
MAX_DISTANCE_M = 10
MARKER_SIZES_M = (0.03, 1.0)

DEVICES = ("auto", "cpu", "cuda")
DEFAULT_DEVICE = "auto"
# Where EgoGAN's head motion comes from: its adversarial generator, the same trained by L1 alone, the truth, nowhere.
HEAD_MOTIONS = ("gan", "regressed", "given", "none")
ODOMETRIES = ("features", "open3d")
EXTERNAL_ODOMETRY = "external"  # each frame brings its own head pose
RIGHT_HANDED_AXES = ("optical", "ros", "openxr")
AXES = (*RIGHT_HANDED_AXES, "unity")  # of a head that a headset tracks
AUTO_ROLL = "auto"
ROLLS = (AUTO_ROLL, "upright", "left_side", "upside_down", "right_side")  # the side that the camera lies on

SCENE_SEED = 1
SCENE_DURATION_S = 12.0
MARKER_DICTIONARY = "DICT_APRILTAG_36h11"
MARKER_SIZE_M = 0.15


def check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise EgoForecastError(f"{name} must be one of {', '.join(choices)}, got {value!r}")


def scoped(namespace: str, name: str) -> str:
    """A default topic or frame under a namespace, so that two wearers' never mix."""
    parts = [part for part in f"{namespace}/{name}".split("/") if part]
    relative = "/".join(parts)
    return f"/{relative}" if name.startswith("/") else relative


def odometry_frame(namespace: str, odom_frame: str) -> str:
    """The default is put under the namespace. A name that the user chose is kept, without tf2's optional slash."""
    return scoped(namespace, ODOM_FRAME) if odom_frame == ODOM_FRAME else odom_frame.lstrip("/")


def _check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise EgoForecastError(f"{name} must be {low} to {high}, got {value}")


def _setting(default: object, description: str) -> Any:
    return field(default=default, metadata={"description": description})


@dataclass(frozen=True)
class Transport:
    compressed: bool = _setting(False, "pass JPEG colour and lossless PNG depth, as between machines")


@dataclass(frozen=True)
class RobotSettings:
    """What shapes the outputs that a robot acts on."""

    look_ahead_s: float = _setting(0.5, "how far ahead the palms' poses and the occupied space look, up to 1 s")
    stop_distance_m: float = _setting(0.15, "the speed scale is 0 while the wearer is this near a zone")
    slow_distance_m: float = _setting(0.25, "the speed scale is below 1 while the wearer is this near a zone")
    moveit_topic: str = _setting("", "where to send the wearer as a CollisionObject; MoveIt reads /collision_object")

    def __post_init__(self) -> None:
        _check_range("look_ahead_s", self.look_ahead_s, 0, MAX_LOOK_AHEAD_S)
        _check_range("stop_distance_m", self.stop_distance_m, 0, MAX_DISTANCE_M)
        _check_range("slow_distance_m", self.slow_distance_m, self.stop_distance_m, MAX_DISTANCE_M)


@dataclass(frozen=True)
class ForecasterSettings(RobotSettings, Transport):
    driver: str = _setting(next(iter(DRIVERS)), f"whose topic names to use: {', '.join(DRIVERS)}")
    color_topic: str = _setting(COLOR_TOPIC, "colour images")
    depth_topic: str = _setting(DEPTH_TOPIC, "depth images")
    camera_info_topic: str = _setting(CAMERA_INFO_TOPIC, "the colour camera's calibration")
    target_frame: str = _setting("", "the TF frame of the outputs; without pose_topic or marker, TF places the head")
    fixed_frame: str = _setting("", "a TF frame that stands still; by default `odom` above the camera, or the root")
    odom_frame: str = _setting(ODOM_FRAME, "a name for the odometry's own frame, which nothing else may use")
    publish_tf: bool = _setting(True, "put the palms on TF, and connect odom_frame to the camera there")
    device: str = _setting(DEFAULT_DEVICE, " or ".join(DEVICES))
    models: str = _setting("", "a trained folder, or an authors' USST .pth, to use in place of shipped weights")
    odometry: str = _setting(ODOMETRIES[0], " or ".join(ODOMETRIES))
    pose_topic: str = _setting("", "head poses to use in place of odometry: Odometry or Pose[WithCovariance]Stamped")
    mount: str = _setting(NO_MOUNT, "x y z qx qy qz qw of the optical frame, in the frame that pose_topic tracks")
    left_palm: str = _setting("", "in place of a camera, a headset's left palm: a TF frame, or a pose /topic")
    right_palm: str = _setting("", "the same for the right palm")
    head_frame: str = _setting("", "the TF frame of that headset's head, unless pose_topic gives it")
    axes: str = _setting("", f"that head's axes: {', '.join(RIGHT_HANDED_AXES)}")
    roll: str = _setting(AUTO_ROLL, f"how the camera is mounted, as seen from behind it: {', '.join(ROLLS)}")
    marker: str = _setting("", "a YAML file that places a printed marker in the robot's frame")
    zones: str = _setting("", "a YAML file of boxes, spheres and capsules to watch")
    adapt: bool = _setting(True, "learn the wearer from each forecast's outcome")
    profile: str = _setting("", "an .npz of what was learned: loaded at the start, saved as it learns")
    autostart: bool = _setting(True, "configure and activate without a lifecycle manager")
    check_clock: bool = _setting(True, "warn when the camera's stamps disagree with this machine's clock")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("driver", self.driver, tuple(DRIVERS))
        check_choice("odometry", self.odometry, ODOMETRIES)
        check_choice("roll", self.roll, ROLLS)
        if self.pose_topic and self.marker:
            raise EgoForecastError("set either pose_topic or marker, not both")
        if self.mount != NO_MOUNT and not self.pose_topic:
            raise EgoForecastError("mount has no effect without pose_topic")
        if not self.odom_frame.strip("/"):
            raise EgoForecastError("odom_frame must not be empty")
        if self.odom_frame.rpartition("/")[2] in ROBOT_BODY_FRAMES and not self.pose_topic:
            raise EgoForecastError(
                f"odom_frame only names the frame where the camera starts, and {self.odom_frame!r} is a robot's; "
                "to forecast in a robot's frame, set target_frame:=, marker:= or pose_topic:="
            )
        self._check_tracked_hands()

    @property
    def has_tracked_hands(self) -> bool:
        """Whether a headset's poses take the camera's place."""
        return bool(self.left_palm or self.right_palm)

    def _check_tracked_hands(self) -> None:
        if not self.has_tracked_hands:
            if self.head_frame or self.axes:
                raise EgoForecastError("head_frame and axes have no effect without left_palm or right_palm")
            return
        check_choice("axes", self.axes, RIGHT_HANDED_AXES)
        if bool(self.head_frame) == bool(self.pose_topic):
            raise EgoForecastError("tracked palms need the head too: set either head_frame or pose_topic")
        if self.head_frame and (self.marker or self.target_frame.lstrip("/") in ("", self.odom_frame)):
            raise EgoForecastError("head_frame needs target_frame, a TF frame to forecast in, and no marker")
        if self.left_palm == self.right_palm:
            raise EgoForecastError("left_palm and right_palm must differ")


@dataclass(frozen=True)
class CameraSettings(Transport):
    serial: str = _setting("", "which RealSense to open; empty takes the first")
    width: int = _setting(640, "pixels")
    height: int = _setting(480, "pixels")
    fps: int = _setting(30, "frames per second")
    playback: str = _setting("", "a RealSense SDK recording to play in place of a camera")

    def __post_init__(self) -> None:
        _check_range("width", self.width, MIN_SIDE_PX, MAX_SIDE_PX)
        _check_range("height", self.height, MIN_SIDE_PX, MAX_SIDE_PX)
        _check_range("fps", self.fps, MIN_FPS, MAX_FPS)


@dataclass(frozen=True)
class BagTopics:
    color_topic: str = _setting("", "the bag's colour topic, if it has several")
    depth_topic: str = _setting("", "the bag's depth topic, if it has several")
    camera_info_topic: str = _setting("", "the bag's calibration topic, if it has several")


@dataclass(frozen=True)
class PlayerSettings(Transport, BagTopics):
    recording: str = _setting("", "a bag, a video or an RGB-D folder")
    scene: bool = _setting(False, "play the built-in rendered scene instead")
    rate: float = _setting(1.0, "speed, as a multiple of the recording's own")
    loop: bool = _setting(False, "start again at the end")

    def __post_init__(self) -> None:
        _check_range("rate", self.rate, MIN_PLAYER_RATE, MAX_PLAYER_RATE)
        if bool(self.recording) == self.scene:
            raise EgoForecastError("set either recording:=PATH or scene:=true")


@dataclass(frozen=True)
class RecorderSettings:
    video: str = _setting("", "a new .mp4 file to write the overlay to")
    show: bool = _setting(False, "show the overlay in a browser")

    def __post_init__(self) -> None:
        only_shows = self.show and not self.video
        if not only_shows and not self.video.endswith(".mp4"):
            raise EgoForecastError(f"video must name an .mp4 file, got {self.video!r}")
