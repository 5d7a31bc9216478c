"""Forecast from the built-in rendered scene, looping until Ctrl-C."""

from launch import LaunchDescription

from ego_forecast_ros.nodes.launching import CAMERA_SETTINGS, NodeSpec, describe
from ego_forecast_ros.settings import PlayerSettings


def generate_launch_description() -> LaunchDescription:
    hidden = ["scene", "recording", *CAMERA_SETTINGS]
    return describe([NodeSpec("player", PlayerSettings, hidden, {"scene": True, "loop": True})], recorded=True)
