"""Forecast from a RealSense, or from another driver's topics."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument

from ego_forecast_ros.nodes.launching import Arguments, describe, node
from ego_forecast_ros.settings import CameraSettings, ForecasterSettings


def camera_is_wanted(arguments: Arguments) -> bool:
    if arguments["camera"] != "auto":
        return arguments["camera"] == "true"
    has_default_driver = arguments["driver"] == ForecasterSettings.driver
    has_default_topic = arguments["color_topic"] == ForecasterSettings.color_topic
    return has_default_driver and has_default_topic


def generate_launch_description() -> LaunchDescription:
    switch = DeclareLaunchArgument(
        "camera",
        default_value="auto",
        choices=["auto", "true", "false"],
        description="start our camera node; auto does unless driver or color_topic is set",
    )
    camera = node("camera", CameraSettings, wanted=camera_is_wanted)
    return describe([switch, *camera])
