"""Forecast from a bag, a video or an RGB-D folder."""

from launch import LaunchDescription

from ego_forecast_ros.nodes.launching import describe, node
from ego_forecast_ros.settings import PlayerSettings


def generate_launch_description() -> LaunchDescription:
    return describe(node("player", PlayerSettings, hide=["scene"]), recorded=True)
