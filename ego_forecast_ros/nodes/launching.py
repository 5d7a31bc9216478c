"""The parts that the launch files share. Each setting becomes a launch argument with the same default."""

from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch import Condition, LaunchDescription
from launch.actions import DeclareLaunchArgument, Shutdown
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from ego_forecast_ros.nodes.transport import use_transport_profile
from ego_forecast_ros.settings import ForecasterSettings, RecorderSettings

PACKAGE = "ego_forecast"
INPUT_TOPICS = ("color_topic", "depth_topic", "camera_info_topic")
SIM_TIME = ParameterValue(LaunchConfiguration("use_sim_time"), value_type=bool)


def node(
    executable: str, settings: Any, hide: Collection[str] = (), defaults: dict[str, Any] | None = None, **options: Any
) -> list[Any]:
    """A node, and a launch argument for each setting that is not hidden. The whole launch ends when the node does."""
    values, arguments = {"use_sim_time": SIM_TIME} | (defaults or {}), []
    for field in fields(settings):
        if field.name not in hide:
            default, about = values.get(field.name, field.default), field.metadata["description"]
            arguments.append(DeclareLaunchArgument(field.name, default_value=str(default), description=about))
            values[field.name] = ParameterValue(LaunchConfiguration(field.name), value_type=type(default))
    options |= {"parameters": [values], "output": "screen", "on_exit": Shutdown()}
    return [*arguments, Node(package=PACKAGE, executable=f"ego_{executable}", **options)]


def describe(source: list[Any], hide: Collection[str] = ()) -> LaunchDescription:
    """The forecaster, an optional recorder and RViz, and a source of frames."""
    use_transport_profile()
    rviz_config = Path(get_package_share_directory(PACKAGE), "launch", "ego_forecast.rviz")
    return LaunchDescription(
        [
            DeclareLaunchArgument("rviz", default_value="false", description="open RViz"),
            DeclareLaunchArgument("use_sim_time", default_value="false", description="follow /clock"),
            Node(
                package="rviz2",
                executable="rviz2",
                arguments=[
                    "-d",
                    str(rviz_config),
                    "-f",
                    LaunchConfiguration("odom_frame", default=ForecasterSettings.odom_frame),
                ],
                parameters=[{"use_sim_time": SIM_TIME}],
                condition=IfCondition(LaunchConfiguration("rviz")),
            ),
            *node("recorder", RecorderSettings, condition=differs("video", RecorderSettings.video)),
            *node("forecaster", ForecasterSettings, hide),
            *source,
        ]
    )


def differs(argument: str, value: str) -> Condition:
    return Condition(predicate=lambda context: context.launch_configurations[argument] != value)
