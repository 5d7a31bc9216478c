"""Forecast from the built-in rendered scene, looping until Ctrl-C."""

from launch import LaunchDescription

from ego_forecast_ros.nodes.launching import CAMERA_SETTINGS, describe, node
from ego_forecast_ros.settings import PlayerSettings


def generate_launch_description() -> LaunchDescription:
    player = node(
        "player", PlayerSettings, hide=["scene", "recording", *CAMERA_SETTINGS], defaults={"scene": True, "loop": True}
    )
    return describe(player, recorded=True)
