"""Forecast from a RealSense, or from another driver's topics."""

from launch import LaunchDescription

from ego_forecast_ros.nodes.launching import NodeSpec, Values, describe
from ego_forecast_ros.settings import CameraSettings, ForecasterSettings, check_choice

SWITCH = ("auto", "start our camera node: true, false, or auto, which does unless driver, color_topic or a palm is set")


def camera_is_wanted(values: Values) -> bool:
    switch = values["launch"]["camera"].lower()
    check_choice("camera", switch, ("auto", "true", "false"))
    if switch != "auto":
        return switch == "true"
    has_default_driver = values["forecaster"]["driver"] == ForecasterSettings.driver
    has_default_topic = values["forecaster"]["color_topic"] == ForecasterSettings.color_topic
    has_tracked_hands = values["forecaster"]["left_palm"] or values["forecaster"]["right_palm"]
    return has_default_driver and has_default_topic and not has_tracked_hands


def generate_launch_description() -> LaunchDescription:
    camera = NodeSpec("camera", CameraSettings, is_wanted=camera_is_wanted, may_respawn=True)
    return describe([camera], options={"camera": SWITCH})
