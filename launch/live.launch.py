"""Forecast from a RealSense, or from another driver's topics."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument

from ego_forecast_ros.nodes.launching import Given, describe, node
from ego_forecast_ros.settings import CameraSettings, ForecasterSettings


def camera_wanted(given: Given) -> bool:
    untouched = all(given[name] == getattr(ForecasterSettings, name) for name in ("color_topic", "driver"))
    return untouched if given["camera"] == "auto" else given["camera"] == "true"


def generate_launch_description() -> LaunchDescription:
    about = "start our camera node; auto does unless driver or color_topic is set"
    switch = DeclareLaunchArgument("camera", default_value="auto", choices=["auto", "true", "false"], description=about)
    return describe([switch, *node("camera", CameraSettings, wanted=camera_wanted)])
