"""Every setting and its default, once. Launch files import this in ROS's own Python, so it needs no other package."""

from dataclasses import dataclass, field
from typing import Any

from ego_forecast_ros.errors import EgoForecastError

# As realsense2_camera names them.
COLOR_TOPIC = "/camera/camera/color/image_raw"
DEPTH_TOPIC = "/camera/camera/aligned_depth_to_color/image_raw"
CAMERA_INFO_TOPIC = "/camera/camera/color/camera_info"
CAMERA_FRAME, OPTICAL_FRAME = "camera_link", "camera_color_optical_frame"

FORECASTER_NAME = "ego_forecast"
DEVICES = ("auto", "cpu", "cuda")
DEFAULT_DEVICE = "auto"
# Where EgoGAN's head motion comes from: its adversarial generator, the same trained by L1 alone, the truth, nowhere.
HEAD_MOTIONS = ("gan", "regressed", "given", "none")
SCENE_SEED, SCENE_DURATION_S = 1, 12.0


def _setting(default: object, description: str) -> Any:
    return field(default=default, metadata={"description": description})


@dataclass(frozen=True)
class ForecasterSettings:
    color_topic: str = _setting(COLOR_TOPIC, "colour images")
    depth_topic: str = _setting(DEPTH_TOPIC, "depth images, registered to colour")
    camera_info_topic: str = _setting(CAMERA_INFO_TOPIC, "the colour camera's calibration")
    odom_frame: str = _setting("ego_odom", "the frame that forecasts are in")
    publish_tf: bool = _setting(True, "connect odom_frame to the camera in TF")
    device: str = _setting(DEFAULT_DEVICE, " or ".join(DEVICES))
    models: str = _setting("", "a trained folder, or an authors' USST .pth, to use in place of shipped weights")


@dataclass(frozen=True)
class CameraSettings:
    serial: str = _setting("", "which RealSense to open; empty takes the first")
    width: int = _setting(640, "pixels")
    height: int = _setting(480, "pixels")
    fps: int = _setting(30, "frames per second")
    playback: str = _setting("", "a RealSense SDK recording to play in place of a camera")

    def __post_init__(self) -> None:
        if min(self.width, self.height, self.fps) <= 0:
            raise EgoForecastError(
                f"width, height and fps must be above 0, got {self.width}, {self.height}, {self.fps}"
            )


@dataclass(frozen=True)
class BagTopics:
    color_topic: str = _setting("", "the bag's colour topic, if it has several")
    depth_topic: str = _setting("", "the bag's depth topic, if it has several")
    camera_info_topic: str = _setting("", "the bag's calibration topic, if it has several")


@dataclass(frozen=True)
class PlayerSettings(BagTopics):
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

    def __post_init__(self) -> None:
        if not self.video.endswith(".mp4"):
            raise EgoForecastError(f"video must name an .mp4 file, got {self.video!r}")
