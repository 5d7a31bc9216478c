"""Every setting and its default, once. Launch files import this in ROS's own Python, so it needs no other package."""

from dataclasses import dataclass, field
from typing import Any

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.support.drivers import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC, DRIVERS

CAMERA_FRAME, OPTICAL_FRAME = "camera_link", "camera_color_optical_frame"
ODOM_FRAME = "ego_odom"
MIN_SIDE_PX, MAX_SIDE_PX = 32, 8192
NO_MOUNT = "0 0 0 0 0 0 1"

FORECASTER_NAME = "ego_forecast"
DEVICES = ("auto", "cpu", "cuda")
DEFAULT_DEVICE = "auto"
# Where EgoGAN's head motion comes from: its adversarial generator, the same trained by L1 alone, the truth, nowhere.
HEAD_MOTIONS = ("gan", "regressed", "given", "none")
SCENE_SEED, SCENE_DURATION_S, MAX_SCENE_S = 1, 12.0, 3600
ODOMETRIES = ("features", "open3d")
EXTERNAL_ODOMETRY = "external"  # each frame brings its own head pose
MARKER_DICTIONARY, MARKER_SIZE_M = "DICT_APRILTAG_36h11", 0.15
MARKER_SIZES_M = (0.03, 1.0)


def check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise EgoForecastError(f"{name} must be one of {', '.join(choices)}, got {value!r}")


def scoped(namespace: str, name: str) -> str:
    """A default topic or frame under a namespace, so that two wearers' never mix."""
    return "/" * name.startswith("/") + "/".join(part for part in f"{namespace}/{name}".split("/") if part)


def _setting(default: object, description: str) -> Any:
    return field(default=default, metadata={"description": description})


@dataclass(frozen=True)
class Transport:
    compressed: bool = _setting(False, "pass JPEG colour and lossless PNG depth, as between machines")


@dataclass(frozen=True)
class ForecasterSettings(Transport):
    driver: str = _setting(next(iter(DRIVERS)), f"whose topic names to use: {', '.join(DRIVERS)}")
    color_topic: str = _setting(COLOR_TOPIC, "colour images")
    depth_topic: str = _setting(DEPTH_TOPIC, "depth images")
    camera_info_topic: str = _setting(CAMERA_INFO_TOPIC, "the colour camera's calibration")
    odom_frame: str = _setting(ODOM_FRAME, "the odometry's frame, which forecasts are in by default")
    publish_tf: bool = _setting(True, "connect odom_frame to the camera in TF")
    device: str = _setting(DEFAULT_DEVICE, " or ".join(DEVICES))
    models: str = _setting("", "a trained folder, or an authors' USST .pth, to use in place of shipped weights")
    odometry: str = _setting(ODOMETRIES[0], " or ".join(ODOMETRIES))
    pose_topic: str = _setting("", "head poses, as Odometry or PoseStamped, to use in place of odometry")
    mount: str = _setting(NO_MOUNT, "x y z qx qy qz qw of the optical frame, in the frame that pose_topic tracks")
    marker: str = _setting("", "a YAML file that places a printed marker in the robot's frame")
    zones: str = _setting("", "a YAML file of boxes and spheres to watch")
    adapt: bool = _setting(True, "learn the wearer from each forecast's outcome")
    profile: str = _setting("", "an .npz of what was learned: loaded at the start, saved at the end")
    autostart: bool = _setting(True, "configure and activate without a lifecycle manager")
    check_clock: bool = _setting(True, "warn when the camera's stamps disagree with this machine's clock")

    def __post_init__(self) -> None:
        check_choice("driver", self.driver, tuple(DRIVERS))
        check_choice("odometry", self.odometry, ODOMETRIES)
        if self.pose_topic and self.marker:
            raise EgoForecastError("set either pose_topic or marker, not both")
        if self.mount != NO_MOUNT and not self.pose_topic:
            raise EgoForecastError("mount has no effect without pose_topic")


@dataclass(frozen=True)
class CameraSettings(Transport):
    serial: str = _setting("", "which RealSense to open; empty takes the first")
    width: int = _setting(640, "pixels")
    height: int = _setting(480, "pixels")
    fps: int = _setting(30, "frames per second")
    playback: str = _setting("", "a RealSense SDK recording to play in place of a camera")

    def __post_init__(self) -> None:
        for name, low, high in (
            ("width", MIN_SIDE_PX, MAX_SIDE_PX),
            ("height", MIN_SIDE_PX, MAX_SIDE_PX),
            ("fps", 3, 300),
        ):
            if not low <= getattr(self, name) <= high:
                raise EgoForecastError(f"{name} must be {low} to {high}, got {getattr(self, name)}")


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
        if not 0.01 <= self.rate <= 100:
            raise EgoForecastError(f"rate must be 0.01 to 100, got {self.rate}")
        if bool(self.recording) == self.scene:
            raise EgoForecastError("set either recording:=PATH or scene:=true")


@dataclass(frozen=True)
class RecorderSettings:
    video: str = _setting("", "a new .mp4 file to write the overlay to")
    show: bool = _setting(False, "show the overlay in a browser")

    def __post_init__(self) -> None:
        if not self.video.endswith(".mp4") and (self.video or not self.show):
            raise EgoForecastError(f"video must name an .mp4 file, got {self.video!r}")
