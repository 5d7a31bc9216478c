"""Forecast from a RealSense, or from another driver's topics."""

from launch import Condition, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument

from ego_forecast_ros.nodes.launching import describe, node
from ego_forecast_ros.settings import COLOR_TOPIC, CameraSettings


def camera_wanted(context: LaunchContext) -> bool:
    given = context.launch_configurations
    return given["color_topic"] == COLOR_TOPIC if given["camera"] == "auto" else given["camera"] == "true"


def generate_launch_description() -> LaunchDescription:
    about = "start our camera node; auto does unless color_topic is set"
    switch = DeclareLaunchArgument("camera", default_value="auto", choices=["auto", "true", "false"], description=about)
    return describe([switch, *node("camera", CameraSettings, condition=Condition(predicate=camera_wanted))])
