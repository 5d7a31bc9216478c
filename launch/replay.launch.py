"""Forecast from a bag, a video or an RGB-D folder."""

from launch import LaunchDescription

from ego_forecast_ros.nodes.launching import NodeSpec, describe
from ego_forecast_ros.settings import PlayerSettings


def generate_launch_description() -> LaunchDescription:
    return describe([NodeSpec("player", PlayerSettings, hidden=["scene"])], recorded=True)
